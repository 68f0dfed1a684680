//! OPA's WebAssembly ABI, from version 1.2.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context as _, anyhow};
use serde_json::Value;
use wasmtime::{
    AsContextMut, Extern, ExternType, Instance, Linker, Memory, Module, Result, TypedFunc, Val, format_err,
};

use super::builtins::{self, Builtin};
use crate::sandbox::{Guest, Sandbox, Store, log};

/// An address in the module's memory. As a value, 0 is "undefined".
type Address = u32;
/// A reserved zero, the entry point, the data, the input and its length, the free heap, and 0 for JSON.
type Evaluation = (u32, u32, Address, Address, u32, Address, u32);
type Builtins = Arc<HashMap<i32, Builtin>>;

pub struct Abi {
    module: Module,
    linker: Linker<Sandbox>,
    builtins: Builtins,
}

/// One instance, as the built-in functions need it.
#[derive(Clone)]
pub struct Session {
    instance: Instance,
    memory: Memory,
    builtins: Builtins,
}

impl Abi {
    /// Also returns the name of the first entry point, which is the one that runs.
    pub fn new(module: &Module, store: &mut Store) -> anyhow::Result<(Self, String)> {
        module.get_export("opa_eval").context("it was not built by `opa build -t wasm`, version 0.31 or later")?;
        let mut abi = Self { module: module.clone(), linker: linker(module)?, builtins: Builtins::default() };
        let session = abi.start(store)?;
        let mut numbers_of = |export: &str| -> anyhow::Result<HashMap<String, i32>> {
            let value = session.instance.get_typed_func::<(), Address>(&mut *store, export)?.call(&mut *store, ())?;
            Ok(serde_json::from_slice(&session.dump(&mut *store, "opa_json_dump", value)?)?)
        };
        let find = |(name, number): (String, i32)| match builtins::find(&name) {
            Some(builtin) => Ok((number, builtin)),
            None => Err(anyhow!("it calls the Rego built-in {name}, which is not supported")),
        };
        abi.builtins = Arc::new(numbers_of("builtins")?.into_iter().map(find).collect::<anyhow::Result<_>>()?);
        let first = numbers_of("entrypoints")?.into_iter().find(|(_, number)| *number == 0);
        Ok((abi, first.context("it has no entry point")?.0))
    }

    fn start(&self, store: &mut Store) -> Result<Session> {
        let kind = self.module.imports().find_map(|import| import.ty().memory().cloned());
        let memory = Memory::new(&mut *store, kind.ok_or_else(|| format_err!("it imports no memory"))?)?;
        let imports = self.module.imports().map(|import| match import.ty() {
            ExternType::Memory(_) => Ok(memory.into()),
            _ => self.linker.get(&mut *store, import.module(), import.name()),
        });
        let imports: Vec<Extern> = imports.collect::<Result<_>>()?;
        let instance = Instance::new(&mut *store, &self.module, &imports)?;
        Ok(store.data_mut().rego.insert(Session { instance, memory, builtins: self.builtins.clone() }).clone())
    }

    pub fn evaluate(&self, store: &mut Store, input: &str, data: &str) -> anyhow::Result<Value> {
        let session = self.start(store)?;
        let (data, input_address) = (session.parse(&mut *store, data)?, session.copy_in(&mut *store, input)?);
        let heap =
            session.instance.get_typed_func::<(), Address>(&mut *store, "opa_heap_ptr_get")?.call(&mut *store, ())?;
        let evaluate: TypedFunc<Evaluation, Address> = session.instance.get_typed_func(&mut *store, "opa_eval")?;
        let result = evaluate.call(&mut *store, (0, 0, data, input_address, input.len() as u32, heap, 0))?;
        Ok(serde_json::from_slice(&session.text_at(store, result)?)?)
    }
}

impl Session {
    fn of(guest: &Guest) -> Result<Self> {
        guest.data().rego.clone().ok_or_else(|| format_err!("it called out before it was started"))
    }

    fn copy_in(&self, mut store: impl AsContextMut, text: &str) -> Result<Address> {
        let allocate = self.instance.get_typed_func::<u32, Address>(&mut store, "opa_malloc")?;
        let address = allocate.call(&mut store, text.len() as u32)?;
        self.memory.write(&mut store, address as usize, text.as_bytes())?;
        Ok(address)
    }

    fn parse(&self, mut store: impl AsContextMut, json: &str) -> Result<Address> {
        let address = self.copy_in(&mut store, json)?;
        let parse = self.instance.get_typed_func::<(Address, u32), Address>(&mut store, "opa_json_parse")?;
        parse.call(&mut store, (address, json.len() as u32))
    }

    fn dump(&self, mut store: impl AsContextMut, export: &str, value: Address) -> Result<Vec<u8>> {
        let address = self.instance.get_typed_func::<Address, Address>(&mut store, export)?.call(&mut store, value)?;
        self.text_at(store, address)
    }

    fn text_at(&self, store: impl AsContextMut, address: Address) -> Result<Vec<u8>> {
        let rest = self.memory.data(&store).get(address as usize..).unwrap_or_default();
        Ok(std::ffi::CStr::from_bytes_until_nul(rest)?.to_bytes().into())
    }
}

fn linker(module: &Module) -> Result<Linker<Sandbox>> {
    let mut linker = Linker::new(module.engine());
    linker.func_wrap("env", "opa_abort", |mut guest: Guest, message: Address| -> Result<()> {
        let message = Session::of(&guest)?.text_at(&mut guest, message)?;
        Err(format_err!("it aborted: {:.1000}", String::from_utf8_lossy(&message)))
    })?;
    linker.func_wrap("env", "opa_println", |mut guest: Guest, text: Address| {
        Session::of(&guest)?.text_at(&mut guest, text).map(|text| log(&text))
    })?;
    for import in module.imports().filter(|import| import.name().starts_with("opa_builtin")) {
        let Some(signature) = import.ty().func().cloned() else { continue };
        linker.func_new("env", import.name(), signature, call_builtin)?;
    }
    Ok(linker)
}

/// The parameters are the built-in's number, a context that nothing uses, and its arguments.
fn call_builtin(mut guest: Guest, parameters: &[Val], results: &mut [Val]) -> Result<()> {
    guest.data().check_time()?;
    let session = Session::of(&guest)?;
    let mut numbers = parameters.iter().filter_map(Val::i32);
    let builtin = numbers.next().and_then(|number| session.builtins.get(&number));
    let builtin = builtin.ok_or_else(|| format_err!("it called a built-in that it did not declare"))?;
    let mut arguments = |export: &str| -> Result<Vec<String>> {
        let dump = |value: i32| Ok(String::from_utf8(session.dump(&mut guest, export, value as Address)?)?);
        numbers.clone().skip(1).map(dump).collect()
    };
    let mut as_json = || -> Result<Value> {
        let values = arguments("opa_json_dump")?.into_iter().map(|json| serde_json::from_str(&json));
        Ok(Value::Array(values.collect::<serde_json::Result<_>>()?))
    };
    let result = match builtin {
        Builtin::OnJson(function) => function(&as_json()?),
        Builtin::Bounded(function) => function(&as_json()?, &guest.data().caller).map_err(wasmtime::Error::msg)?,
        Builtin::OnTerms(function) => function(&arguments("opa_value_dump")?),
    };
    // As in OPA, a built-in that is given bad arguments is undefined.
    let address = result.map_or(Ok(0), |value| session.parse(&mut guest, &value.to_string()))?;
    results.fill((address as i32).into());
    Ok(())
}
