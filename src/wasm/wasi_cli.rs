//! The `wasi` mode: a program with JSON on stdin and stdout.

use kubewarden::MemberOutcome;
use wasmtime::{InstancePre, Module};

use crate::host_calls::{self, HostReply};
use crate::module::ExecutionMode;
use crate::payloads::{read_settings_validation, read_validation, validation_request};
use crate::sandbox::{Sandbox, Store};
use crate::{WasmError, wasi};

pub(crate) struct WasiCli(InstancePre<Sandbox>);

impl WasiCli {
    pub(crate) fn new(module: &Module) -> Result<Self, WasmError> {
        if module.get_export("_start").is_none() {
            return Err(WasmError::NoStartFunction);
        }
        let mut linker = wasi::linker(module)?;
        host_calls::define(&mut linker, "host", "call", reply_on_stdin)?;
        host_calls::define(&mut linker, "kubewarden:javy/host", "call", reply_on_stdin)?;
        Ok(Self(linker.instantiate_pre(module)?))
    }

    fn run(&self, store: &mut Store, arguments: &'static [&'static str], stdin: Vec<u8>) -> Result<Vec<u8>, WasmError> {
        store.data_mut().arguments = arguments;
        store.data_mut().stdin = stdin.into();
        let start = self.0.instantiate(&mut *store)?.get_typed_func::<(), ()>(&mut *store, "_start")?;
        start.call(&mut *store, ()).or_else(wasi::ignore_clean_exit)?;
        Ok(std::mem::take(&mut store.data_mut().stdout))
    }
}

impl ExecutionMode for WasiCli {
    fn validate(&self, store: &mut Store, request: &str, settings: &str) -> Result<MemberOutcome, WasmError> {
        read_validation(&self.run(store, &["policy.wasm", "validate"], validation_request(request, settings))?)
    }

    fn validate_settings(&self, store: &mut Store, settings: &str) -> Result<(), WasmError> {
        read_settings_validation(&self.run(store, &["policy.wasm", "validate-settings"], settings.into())?)
    }
}

/// Returns 0 for success and 1 for an error, as an exit status does.
fn reply_on_stdin(sandbox: &mut Sandbox, reply: HostReply) -> u32 {
    match reply {
        HostReply::Success(response) => {
            sandbox.stdin = response.into();
            0
        }
        HostReply::Error(message) => {
            sandbox.stdin = message.into_bytes().into();
            1
        }
    }
}
