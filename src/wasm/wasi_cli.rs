//! The `wasi` mode: a program with JSON on stdin and stdout.

use kubewarden::MemberOutcome;
use wasmtime::{InstancePre, Module};

use super::payloads::{read_settings_validation, read_validation, validation_request};
use super::sandbox::{Guest, Memory, Sandbox, Store};
use super::{Protocol, wasi};

pub struct WasiCli(InstancePre<Sandbox>);

impl WasiCli {
    pub fn new(module: &Module) -> anyhow::Result<Self> {
        anyhow::ensure!(module.get_export("_start").is_some(), "it is no policy: it has no _start to run");
        // The answer to a host call, or its error, arrives on stdin.
        let host_call = |mut guest: Guest, a: u32, b: u32, c: u32, d: u32, e: u32, f: u32, g: u32, h: u32| {
            let (memory, sandbox) = Memory::of(&mut guest)?;
            let answer = memory.host_call(sandbox, [a, b, c, d, e, f, g, h])?;
            let has_failed = answer.is_err();
            sandbox.stdin = answer.unwrap_or_else(String::into_bytes).into();
            Ok(u32::from(has_failed))
        };
        let mut linker = wasi::linker(module)?;
        linker.func_wrap("host", "call", host_call)?.func_wrap("kubewarden:javy/host", "call", host_call)?;
        Ok(Self(linker.instantiate_pre(module)?))
    }

    fn run(&self, store: &mut Store, arguments: &'static [&'static str], stdin: Vec<u8>) -> anyhow::Result<Vec<u8>> {
        (store.data_mut().arguments, store.data_mut().stdin) = (arguments, stdin.into());
        let start = self.0.instantiate(&mut *store)?.get_typed_func::<(), ()>(&mut *store, "_start")?;
        start.call(&mut *store, ()).or_else(wasi::forgive_clean_exit)?;
        Ok(std::mem::take(&mut store.data_mut().stdout))
    }
}

impl Protocol for WasiCli {
    fn validate(&self, store: &mut Store, request: &str, settings: &str) -> anyhow::Result<MemberOutcome> {
        read_validation(&self.run(store, &["policy.wasm", "validate"], validation_request(request, settings))?)
    }

    fn validate_settings(&self, store: &mut Store, settings: &str) -> anyhow::Result<()> {
        read_settings_validation(&self.run(store, &["policy.wasm", "validate-settings"], settings.into())?)
    }
}
