//! Calls a module that `opa build -t wasm` made, through OPA's WebAssembly ABI, version 1.2 or later.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value;
use wasmtime::{
    AsContextMut, Extern, ExternType, Instance, Linker, Memory, Module, Result, TypedFunc, Val, format_err,
};

use super::builtins::{self, Builtin};
use crate::WasmError;
use crate::sandbox::{Guest, Sandbox, Store, log};

/// An address in the module's memory.
type GuestAddress = u32;
/// The parameters of `opa_eval`, as `evaluate` names them.
type EvalParameters = (u32, u32, GuestAddress, GuestAddress, u32, GuestAddress, u32);
/// The built-ins that a module calls, by the numbers that it gave them.
type Builtins = Arc<HashMap<i32, Builtin>>;

/// The address that stands for Rego's "undefined".
const UNDEFINED: GuestAddress = 0;
const RESERVED: u32 = 0;
const FIRST_ENTRY_POINT: i32 = 0;
const JSON_FORMAT: u32 = 0;

// The exports that turn a value into text: JSON, or Rego's syntax.
const DUMP_AS_JSON: &str = "opa_json_dump";
const DUMP_AS_REGO: &str = "opa_value_dump";

pub(super) struct RegoModule {
    module: Module,
    linker: Linker<Sandbox>,
    builtins: Builtins,
    /// The name of the first entry point, which is the one that runs.
    pub entry_point: String,
}

/// A running module. The sandbox holds a copy, so that built-ins can call back into it.
#[derive(Clone)]
pub(crate) struct RegoInstance {
    instance: Instance,
    memory: Memory,
    builtins: Builtins,
}

impl RegoModule {
    pub(super) fn new(module: &Module, store: &mut Store) -> Result<Self, WasmError> {
        if module.get_export("opa_eval").is_none() {
            return Err(WasmError::NotBuiltByOpa);
        }
        let mut rego = Self {
            module: module.clone(),
            linker: linker(module)?,
            builtins: Builtins::default(),
            entry_point: String::new(),
        };
        // Only a running instance can say which built-ins and entry points the module has.
        let instance = rego.instantiate(store)?;
        let mut builtins = HashMap::new();
        for (name, number) in instance.numbered_names(store, "builtins")? {
            let Some(builtin) = builtins::find(&name) else { return Err(WasmError::UnsupportedBuiltin(name)) };
            builtins.insert(number, builtin);
        }
        rego.builtins = Arc::new(builtins);
        let entry_points = instance.numbered_names(store, "entrypoints")?;
        let Some((name, _)) = entry_points.into_iter().find(|(_, number)| *number == FIRST_ENTRY_POINT) else {
            return Err(WasmError::NoEntryPoint);
        };
        rego.entry_point = name;
        Ok(rego)
    }

    /// A Rego module imports its memory, so each instance is linked to a new one.
    fn instantiate(&self, store: &mut Store) -> Result<RegoInstance> {
        let memory_type = self.module.imports().find_map(|import| import.ty().memory().cloned());
        let memory = Memory::new(&mut *store, memory_type.ok_or_else(|| format_err!("it imports no memory"))?)?;
        let imports = self.module.imports().map(|import| match import.ty() {
            ExternType::Memory(_) => Ok(memory.into()),
            _ => self.linker.get(&mut *store, import.module(), import.name()),
        });
        let imports: Vec<Extern> = imports.collect::<Result<_>>()?;
        let instance = Instance::new(&mut *store, &self.module, &imports)?;
        let instance = RegoInstance { instance, memory, builtins: self.builtins.clone() };
        store.data_mut().rego = Some(instance.clone());
        Ok(instance)
    }

    pub(super) fn evaluate(&self, store: &mut Store, input: &str, data: &str) -> Result<Value, WasmError> {
        let rego = self.instantiate(store)?;
        let data = rego.parse_json(&mut *store, data)?;
        let input_address = rego.copy_in(&mut *store, input)?;
        let free_heap = rego.call_getter(store, "opa_heap_ptr_get")?;
        let opa_eval: TypedFunc<EvalParameters, GuestAddress> =
            rego.instance.get_typed_func(&mut *store, "opa_eval")?;
        let parameters =
            (RESERVED, FIRST_ENTRY_POINT as u32, data, input_address, input.len() as u32, free_heap, JSON_FORMAT);
        let result = opa_eval.call(&mut *store, parameters)?;
        Ok(serde_json::from_slice(&rego.c_string_at(store, result)?)?)
    }
}

impl RegoInstance {
    fn of(guest: &Guest) -> Result<Self> {
        guest.data().rego.clone().ok_or_else(|| format_err!("it called out before it was started"))
    }

    fn call_getter(&self, store: &mut Store, export: &str) -> Result<GuestAddress> {
        self.instance.get_typed_func::<(), GuestAddress>(&mut *store, export)?.call(store, ())
    }

    /// Calls an export that returns an object from names to numbers.
    fn numbered_names(&self, store: &mut Store, export: &str) -> Result<HashMap<String, i32>, WasmError> {
        let value = self.call_getter(store, export)?;
        Ok(serde_json::from_slice(&self.dump(store, DUMP_AS_JSON, value)?)?)
    }

    fn copy_in(&self, mut store: impl AsContextMut, text: &str) -> Result<GuestAddress> {
        let allocate = self.instance.get_typed_func::<u32, GuestAddress>(&mut store, "opa_malloc")?;
        let address = allocate.call(&mut store, text.len() as u32)?;
        self.memory.write(&mut store, address as usize, text.as_bytes())?;
        Ok(address)
    }

    /// Turns JSON into a value in the module's memory.
    fn parse_json(&self, mut store: impl AsContextMut, json: &str) -> Result<GuestAddress> {
        let address = self.copy_in(&mut store, json)?;
        let parse = self.instance.get_typed_func::<(GuestAddress, u32), GuestAddress>(&mut store, "opa_json_parse")?;
        parse.call(&mut store, (address, json.len() as u32))
    }

    fn dump(&self, mut store: impl AsContextMut, export: &str, value: GuestAddress) -> Result<Vec<u8>> {
        let dump = self.instance.get_typed_func::<GuestAddress, GuestAddress>(&mut store, export)?;
        let address = dump.call(&mut store, value)?;
        self.c_string_at(store, address)
    }

    fn c_string_at(&self, store: impl AsContextMut, address: GuestAddress) -> Result<Vec<u8>> {
        let rest = self.memory.data(&store).get(address as usize..).unwrap_or_default();
        Ok(std::ffi::CStr::from_bytes_until_nul(rest)?.to_bytes().into())
    }

    fn dump_arguments(&self, guest: &mut Guest, export: &str, arguments: &[Val]) -> Result<Vec<String>> {
        let mut texts = Vec::new();
        for address in arguments.iter().filter_map(Val::i32) {
            texts.push(String::from_utf8(self.dump(&mut *guest, export, address as GuestAddress)?)?);
        }
        Ok(texts)
    }

    fn arguments_as_json(&self, guest: &mut Guest, arguments: &[Val]) -> Result<Value> {
        let texts = self.dump_arguments(guest, DUMP_AS_JSON, arguments)?;
        let values = texts.iter().map(|json| serde_json::from_str(json));
        Ok(Value::Array(values.collect::<serde_json::Result<_>>()?))
    }
}

fn linker(module: &Module) -> Result<Linker<Sandbox>> {
    let mut linker = Linker::new(module.engine());
    linker.func_wrap("env", "opa_abort", |mut guest: Guest, message: GuestAddress| -> Result<()> {
        let message = RegoInstance::of(&guest)?.c_string_at(&mut guest, message)?;
        Err(format_err!("it aborted: {:.1000}", String::from_utf8_lossy(&message)))
    })?;
    linker.func_wrap("env", "opa_println", |mut guest: Guest, text: GuestAddress| {
        log(&RegoInstance::of(&guest)?.c_string_at(&mut guest, text)?);
        Ok(())
    })?;
    // There is one import for each number of arguments: `opa_builtin0`, `opa_builtin1` and so on.
    for import in module.imports().filter(|import| import.name().starts_with("opa_builtin")) {
        let Some(signature) = import.ty().func().cloned() else { continue };
        linker.func_new("env", import.name(), signature, call_builtin)?;
    }
    Ok(linker)
}

/// The parameters are the built-in's number, a context that nothing uses, and its arguments.
fn call_builtin(mut guest: Guest, parameters: &[Val], results: &mut [Val]) -> Result<()> {
    guest.data().limits.check_time()?;
    let rego = RegoInstance::of(&guest)?;
    let number = parameters.first().and_then(Val::i32);
    let Some(builtin) = number.and_then(|number| rego.builtins.get(&number)) else {
        return Err(format_err!("it called a built-in that it did not declare"));
    };
    let arguments = parameters.get(2..).unwrap_or_default();
    let result = match builtin {
        Builtin::OnJson(function) => function(&rego.arguments_as_json(&mut guest, arguments)?),
        Builtin::OnTerms(function) => function(&rego.dump_arguments(&mut guest, DUMP_AS_REGO, arguments)?),
        Builtin::Regex(function) => function(&rego.arguments_as_json(&mut guest, arguments)?, &guest.data().limits)?,
    };
    let address = match result {
        Some(value) => rego.parse_json(&mut guest, &value.to_string())?,
        // As in OPA, a built-in that is given bad arguments is undefined.
        None => UNDEFINED,
    };
    results.fill((address as i32).into());
    Ok(())
}
