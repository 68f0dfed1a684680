//! The `kubewarden-wapc` mode.

use anyhow::{bail, ensure};
use kubewarden::MemberOutcome;
use wasmtime::{Instance, InstancePre, Linker, Module};

use super::payloads::{read_settings_validation, read_validation, validation_request};
use super::sandbox::{Guest, Memory, Sandbox, Store, log};
use super::{Protocol, wasi};

const IMPORTS: &str = "wapc";

/// The messages of one call, in both directions.
#[derive(Default)]
pub struct Exchange {
    operation: &'static str,
    request: Vec<u8>,
    /// The module's answer, or its error.
    response: Vec<u8>,
    host_response: Vec<u8>,
    host_error: Vec<u8>,
}

type Message = fn(&Exchange) -> &[u8];

pub struct Wapc(InstancePre<Sandbox>);

impl Wapc {
    pub fn new(module: &Module, store: &mut Store) -> anyhow::Result<Self> {
        let mut linker = wasi::linker(module)?;
        define(&mut linker)?;
        let wapc = Self(linker.instantiate_pre(module)?);
        let version = wapc.call(store, "protocol_version", Vec::new())?;
        ensure!(version == br#""v1""#, "it speaks the protocol {:.20}, and not v1", String::from_utf8_lossy(&version));
        Ok(wapc)
    }

    fn call(&self, store: &mut Store, operation: &'static str, request: Vec<u8>) -> anyhow::Result<Vec<u8>> {
        let instance: Instance = self.0.instantiate(&mut *store)?;
        for name in ["_initialize", "_start", "wapc_init"] {
            if let Ok(start) = instance.get_typed_func::<(), ()>(&mut *store, name) {
                start.call(&mut *store, ()).or_else(wasi::forgive_clean_exit)?;
            }
        }
        let lengths = (operation.len() as u32, request.len() as u32);
        store.data_mut().exchange = Exchange { operation, request, ..Exchange::default() };
        let call = instance.get_typed_func::<(u32, u32), u32>(&mut *store, "__guest_call")?;
        let has_answered = call.call(&mut *store, lengths)? == 1;
        let response = std::mem::take(&mut store.data_mut().exchange.response);
        if !has_answered {
            bail!("its {operation} failed: {:.1000}", String::from_utf8_lossy(&response));
        }
        Ok(response)
    }
}

impl Protocol for Wapc {
    fn validate(&self, store: &mut Store, request: &str, settings: &str) -> anyhow::Result<MemberOutcome> {
        read_validation(&self.call(store, "validate", validation_request(request, settings))?)
    }

    fn validate_settings(&self, store: &mut Store, settings: &str) -> anyhow::Result<()> {
        read_settings_validation(&self.call(store, "validate_settings", settings.into())?)
    }
}

fn define(linker: &mut Linker<Sandbox>) -> wasmtime::Result<()> {
    linker.func_wrap(IMPORTS, "__guest_request", |mut guest: Guest, operation: u32, request: u32| {
        let (mut memory, Sandbox { exchange, .. }) = Memory::of(&mut guest)?;
        memory.write(operation, exchange.operation.as_bytes()).and(memory.write(request, &exchange.request))
    })?;
    for name in ["__guest_response", "__guest_error"] {
        linker.func_wrap(IMPORTS, name, |mut guest: Guest, address: u32, length: u32| {
            let (memory, Sandbox { exchange, .. }) = Memory::of(&mut guest)?;
            exchange.response.clear();
            memory.append_to(&mut exchange.response, address, length)
        })?;
    }
    let host_call = |mut guest: Guest, a: u32, b: u32, c: u32, d: u32, e: u32, f: u32, g: u32, h: u32| {
        let (memory, sandbox) = Memory::of(&mut guest)?;
        let answer = memory.host_call(sandbox, [a, b, c, d, e, f, g, h])?;
        let is_answered = answer.is_ok();
        (sandbox.exchange.host_response, sandbox.exchange.host_error) =
            answer.map_or_else(|error| (Vec::new(), error.into()), |response| (response, Vec::new()));
        Ok(u32::from(is_answered))
    };
    linker.func_wrap(IMPORTS, "__host_call", host_call)?;
    let messages: [(&str, Message); 2] =
        [("__host_response", |it| &it.host_response), ("__host_error", |it| &it.host_error)];
    for (name, message) in messages {
        linker.func_wrap(IMPORTS, &format!("{name}_len"), move |guest: Guest| {
            message(&guest.data().exchange).len() as u32
        })?;
        linker.func_wrap(IMPORTS, name, move |mut guest: Guest, address: u32| {
            let (mut memory, sandbox) = Memory::of(&mut guest)?;
            memory.write(address, message(&sandbox.exchange))
        })?;
    }
    linker.func_wrap(IMPORTS, "__console_log", |mut guest: Guest, address: u32, length: u32| {
        Memory::of(&mut guest)?.0.at(address, length).map(log)
    })?;
    Ok(())
}
