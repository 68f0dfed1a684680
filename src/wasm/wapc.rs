//! The `kubewarden-wapc` mode. In waPC, the host calls `__guest_call` with two lengths, and the module calls back to
//! fetch the request and to hand over its response.

use kubewarden::MemberOutcome;
use wasmtime::{InstancePre, Linker, Module};

use crate::guest_memory::GuestMemory;
use crate::host_calls::{self, HostReply};
use crate::module::ExecutionMode;
use crate::payloads::{read_settings_validation, read_validation, validation_request};
use crate::sandbox::{Guest, Sandbox, Store, log};
use crate::{WasmError, wasi};

const IMPORT_MODULE: &str = "wapc";
const SUCCESS: u32 = 1;
const FAILURE: u32 = 0;

/// The messages of one call, in both directions.
#[derive(Default)]
pub(crate) struct WapcMessages {
    operation: &'static str,
    request: Vec<u8>,
    /// The module's answer, or its error.
    response: Vec<u8>,
    host_response: Vec<u8>,
    host_error: Vec<u8>,
}

pub(crate) struct Wapc(InstancePre<Sandbox>);

impl Wapc {
    pub(crate) fn new(module: &Module, store: &mut Store) -> Result<Self, WasmError> {
        let mut linker = wasi::linker(module)?;
        define_imports(&mut linker)?;
        let wapc = Self(linker.instantiate_pre(module)?);
        let version = wapc.call(store, "protocol_version", Vec::new())?;
        if version != br#""v1""# {
            return Err(WasmError::UnknownWapcVersion(String::from_utf8_lossy(&version).into()));
        }
        Ok(wapc)
    }

    fn call(&self, store: &mut Store, operation: &'static str, request: Vec<u8>) -> Result<Vec<u8>, WasmError> {
        let instance = self.0.instantiate(&mut *store)?;
        // Which of these a module has depends on its language and its SDK.
        for name in ["_initialize", "_start", "wapc_init"] {
            if let Ok(start) = instance.get_typed_func::<(), ()>(&mut *store, name) {
                start.call(&mut *store, ()).or_else(wasi::ignore_clean_exit)?;
            }
        }
        let lengths = (operation.len() as u32, request.len() as u32);
        store.data_mut().wapc = WapcMessages { operation, request, ..WapcMessages::default() };
        let guest_call = instance.get_typed_func::<(u32, u32), u32>(&mut *store, "__guest_call")?;
        let status = guest_call.call(&mut *store, lengths)?;
        let response = std::mem::take(&mut store.data_mut().wapc.response);
        if status != SUCCESS {
            return Err(WasmError::OperationFailed { operation, message: String::from_utf8_lossy(&response).into() });
        }
        Ok(response)
    }
}

impl ExecutionMode for Wapc {
    fn validate(&self, store: &mut Store, request: &str, settings: &str) -> Result<MemberOutcome, WasmError> {
        read_validation(&self.call(store, "validate", validation_request(request, settings))?)
    }

    fn validate_settings(&self, store: &mut Store, settings: &str) -> Result<(), WasmError> {
        read_settings_validation(&self.call(store, "validate_settings", settings.into())?)
    }
}

fn define_imports(linker: &mut Linker<Sandbox>) -> wasmtime::Result<()> {
    linker.func_wrap(IMPORT_MODULE, "__guest_request", |mut guest: Guest, operation: u32, request: u32| {
        let (mut memory, sandbox) = GuestMemory::with_sandbox(&mut guest)?;
        memory.write(operation, sandbox.wapc.operation.as_bytes())?;
        memory.write(request, &sandbox.wapc.request)
    })?;
    for name in ["__guest_response", "__guest_error"] {
        linker.func_wrap(IMPORT_MODULE, name, |mut guest: Guest, address: u32, length: u32| {
            let (memory, sandbox) = GuestMemory::with_sandbox(&mut guest)?;
            sandbox.wapc.response.clear();
            memory.append_to(&mut sandbox.wapc.response, address, length)
        })?;
    }
    host_calls::define(linker, IMPORT_MODULE, "__host_call", store_reply)?;
    define_getter(linker, "__host_response", |messages| &messages.host_response)?;
    define_getter(linker, "__host_error", |messages| &messages.host_error)?;
    linker.func_wrap(IMPORT_MODULE, "__console_log", |mut guest: Guest, address: u32, length: u32| {
        log(GuestMemory::of(&mut guest)?.slice(address, length)?);
        Ok(())
    })?;
    Ok(())
}

fn store_reply(sandbox: &mut Sandbox, reply: HostReply) -> u32 {
    let messages = &mut sandbox.wapc;
    match reply {
        HostReply::Success(response) => {
            messages.host_response = response;
            messages.host_error.clear();
            SUCCESS
        }
        HostReply::Error(message) => {
            messages.host_response.clear();
            messages.host_error = message.into();
            FAILURE
        }
    }
}

/// Defines `NAME_len`, which gives the length of a message, and `NAME`, which copies it into the module's memory.
fn define_getter(
    linker: &mut Linker<Sandbox>,
    name: &str,
    message: fn(&WapcMessages) -> &[u8],
) -> wasmtime::Result<()> {
    let length = move |guest: Guest| message(&guest.data().wapc).len() as u32;
    linker.func_wrap(IMPORT_MODULE, &format!("{name}_len"), length)?;
    linker.func_wrap(IMPORT_MODULE, name, move |mut guest: Guest, address: u32| {
        let (mut memory, sandbox) = GuestMemory::with_sandbox(&mut guest)?;
        memory.write(address, message(&sandbox.wapc))
    })?;
    Ok(())
}
