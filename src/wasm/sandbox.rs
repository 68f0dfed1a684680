//! All that one call of a module can touch.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use kubewarden::{Caller, Host};
use wasmtime::{Extern, UpdateDeadline, format_err};

use super::limits::Allowance;
use super::{Runtime, host_calls};

/// Twice the largest object, which a mutating module sends back.
pub const MAX_OUTPUT: usize = 8 << 20;

pub type Store = wasmtime::Store<Sandbox>;
pub type Guest<'g> = wasmtime::Caller<'g, Sandbox>;

pub struct Sandbox {
    pub host: Arc<dyn Host>,
    pub caller: Caller,
    /// A question of the module's that got no answer.
    pub unanswered: Option<String>,
    pub arguments: &'static [&'static str],
    pub stdin: VecDeque<u8>,
    pub stdout: Vec<u8>,
    pub exchange: super::wapc::Exchange,
    pub rego: Option<super::rego::Session>,
    allowance: Allowance,
}

impl Sandbox {
    pub fn open(runtime: &Runtime, host: &Arc<dyn Host>, caller: Caller) -> Store {
        let sandbox = Self {
            allowance: Allowance::new(runtime.limits, caller.is_tenant),
            host: host.clone(),
            caller,
            unanswered: None,
            arguments: &["policy.wasm"],
            stdin: VecDeque::new(),
            stdout: Vec::new(),
            exchange: Default::default(),
            rego: None,
        };
        let mut store = Store::new(&runtime.engine, sandbox);
        store.limiter(|sandbox| &mut sandbox.allowance);
        store.set_epoch_deadline(1);
        store.epoch_deadline_callback(|store| store.data().check_time().map(|()| UpdateDeadline::Continue(1)));
        store
    }

    pub fn check_time(&self) -> wasmtime::Result<()> {
        self.caller.check_time().map_err(wasmtime::Error::msg)
    }

    /// Asks the host. A patient one does not count the wait against the module.
    pub fn ask<T>(&mut self, question: impl FnOnce(&dyn Host, &Caller) -> T) -> T {
        let started = Instant::now();
        let answer = question(self.host.as_ref(), &self.caller);
        if self.host.is_patient() {
            self.caller.deadline += started.elapsed();
        }
        answer
    }

    /// `names` is the binding, the namespace and the operation. The error is what the module is told.
    pub fn host_call(&mut self, names: [&[u8]; 3], payload: &[u8]) -> Result<Vec<u8>, String> {
        let names = names.map(String::from_utf8_lossy);
        match self.ask(|host, caller| host_calls::answer(names.each_ref().map(AsRef::as_ref), payload, host, caller)) {
            Ok(answer) => answer,
            Err(reason) => Err(self.unanswered.insert(reason).clone()),
        }
    }
}

/// A module's memory. Every address in it comes from the module, and is checked.
pub struct Memory<'m>(pub &'m mut [u8]);

impl<'m> Memory<'m> {
    pub fn of(guest: &'m mut Guest) -> wasmtime::Result<(Self, &'m mut Sandbox)> {
        let memory = guest.get_export("memory").and_then(Extern::into_memory);
        let (bytes, sandbox) = memory.ok_or_else(|| format_err!("it exports no memory"))?.data_and_store_mut(guest);
        Ok((Self(bytes), sandbox))
    }

    pub fn at(&self, address: u32, length: u32) -> wasmtime::Result<&[u8]> {
        self.0.get(address as usize..address as usize + length as usize).ok_or_else(out_of_bounds)
    }

    pub fn at_mut(&mut self, address: u32, length: usize) -> wasmtime::Result<&mut [u8]> {
        self.0.get_mut(address as usize..address as usize + length).ok_or_else(out_of_bounds)
    }

    pub fn write(&mut self, address: u32, bytes: &[u8]) -> wasmtime::Result<()> {
        self.at_mut(address, bytes.len()).map(|target| target.copy_from_slice(bytes))
    }

    pub fn append_to(&self, output: &mut Vec<u8>, address: u32, length: u32) -> wasmtime::Result<()> {
        if output.len() + length as usize > MAX_OUTPUT {
            return Err(format_err!("its answer is larger than {} MiB", MAX_OUTPUT >> 20));
        }
        self.at(address, length).map(|bytes| output.extend_from_slice(bytes))
    }

    /// `spans` are the address and the length of a binding, a namespace, an operation and a payload.
    pub fn host_call(&self, sandbox: &mut Sandbox, spans: [u32; 8]) -> wasmtime::Result<Result<Vec<u8>, String>> {
        let part = |index: usize| self.at(spans[index * 2], spans[index * 2 + 1]);
        sandbox.check_time()?;
        Ok(sandbox.host_call([part(0)?, part(1)?, part(2)?], part(3)?))
    }
}

fn out_of_bounds() -> wasmtime::Error {
    format_err!("it gave an address outside its memory")
}

pub fn log(text: &[u8]) {
    tracing::debug!(text = %String::from_utf8_lossy(&text[..text.len().min(2048)]).trim_end(), "a module logged");
}
