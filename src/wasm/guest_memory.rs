//! Access to a module's memory. Every address comes from the module, so each is checked.

use wasmtime::{Extern, Result, format_err};

use crate::sandbox::{Guest, MAX_OUTPUT_BYTES, Sandbox};

pub(crate) struct GuestMemory<'m>(&'m mut [u8]);

impl<'m> GuestMemory<'m> {
    pub(crate) fn of(guest: &'m mut Guest) -> Result<Self> {
        let (memory, _) = Self::with_sandbox(guest)?;
        Ok(memory)
    }

    /// Borrows the memory and the sandbox together, to copy from one to the other.
    pub(crate) fn with_sandbox(guest: &'m mut Guest) -> Result<(Self, &'m mut Sandbox)> {
        let memory = guest.get_export("memory").and_then(Extern::into_memory);
        let memory = memory.ok_or_else(|| format_err!("it exports no memory"))?;
        let (bytes, sandbox) = memory.data_and_store_mut(guest);
        Ok((Self(bytes), sandbox))
    }

    pub(crate) fn slice(&self, address: u32, length: u32) -> Result<&[u8]> {
        self.0.get(address as usize..address as usize + length as usize).ok_or_else(out_of_bounds)
    }

    pub(crate) fn slice_mut(&mut self, address: u32, length: usize) -> Result<&mut [u8]> {
        self.0.get_mut(address as usize..address as usize + length).ok_or_else(out_of_bounds)
    }

    pub(crate) fn write(&mut self, address: u32, bytes: &[u8]) -> Result<()> {
        self.slice_mut(address, bytes.len())?.copy_from_slice(bytes);
        Ok(())
    }

    pub(crate) fn append_to(&self, output: &mut Vec<u8>, address: u32, length: u32) -> Result<()> {
        if output.len() + length as usize > MAX_OUTPUT_BYTES {
            return Err(format_err!("its answer is larger than {} MiB", MAX_OUTPUT_BYTES >> 20));
        }
        output.extend_from_slice(self.slice(address, length)?);
        Ok(())
    }
}

fn out_of_bounds() -> wasmtime::Error {
    format_err!("it gave an address outside its memory")
}
