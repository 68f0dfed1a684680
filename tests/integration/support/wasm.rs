//! WebAssembly modules for tests.

use std::path::PathBuf;

use serde_json::json;

use super::{Folder, program, repository, variable};

/// Appends the section that `kwctl annotate` writes.
pub fn annotated(mut wasm: Vec<u8>, mode: &str) -> Vec<u8> {
    let (name, metadata) =
        ("io.kubewarden.metadata", json!({"protocolVersion": "v1", "executionMode": mode}).to_string());
    wasm.extend([0, (1 + name.len() + metadata.len()) as u8, name.len() as u8]);
    wasm.extend([name, &metadata].concat().bytes());
    wasm
}

/// `wapc` or `wasi`, from `tests/modules/build`.
pub fn built(name: &str) -> Vec<u8> {
    let folder = variable("SAFEGUARDS_TEST_MODULES");
    let wasm = std::fs::read(PathBuf::from(folder).join(format!("{name}.wasm"))).unwrap();
    annotated(wasm, if name == "wapc" { "kubewarden-wapc" } else { "wasi" })
}

/// As `opa build` leaves it.
pub fn compile_rego(source: &str, entry_point: &str) -> Vec<u8> {
    program("opa");
    let folder = Folder::new();
    folder.write("policy.rego", source);
    folder.sh(&format!("opa build -t wasm -e {entry_point} policy.rego && tar -xzf bundle.tar.gz")).ok();
    std::fs::read(folder.path().join("policy.wasm")).unwrap()
}

/// `opa` or `gatekeeper`.
pub fn rego(mode: &str) -> Vec<u8> {
    let source = std::fs::read_to_string(repository().join(format!("tests/modules/{mode}.rego"))).unwrap();
    annotated(compile_rego(&source, if mode == "opa" { "names/main" } else { "labels/violation" }), mode)
}

/// Each with what its failure says.
pub const MISBEHAVIOURS: [(&str, &str, &str); 3] = [
    ("loops", "(loop br 0)", "it ran out of time"),
    (
        "hoards",
        "(loop (memory.fill (i32.shl (memory.grow (i32.const 16)) (i32.const 16)) (i32.const 1) (i32.const 0x100000)) br 0)",
        "MiB of memory",
    ),
    ("traps", "unreachable", "unreachable"),
];

/// A waPC module that loads well and runs `instructions` when it is asked to validate.
pub fn misbehaving(instructions: &str) -> Vec<u8> {
    let text = format!(
        r#"(module
          (import "wapc" "__guest_response" (func $respond (param i32 i32)))
          (memory (export "memory") 1)
          (data (i32.const 0) "\"v1\"{{\"valid\":true}}")
          (func (export "__guest_call") (param $operation_length i32) (param i32) (result i32)
            (if (i32.eq (local.get $operation_length) (i32.const 16)) (then (call $respond (i32.const 0) (i32.const 4))))
            (if (i32.eq (local.get $operation_length) (i32.const 17)) (then (call $respond (i32.const 4) (i32.const 14))))
            (if (i32.eq (local.get $operation_length) (i32.const 8)) (then {instructions}))
            (i32.const 1)))"#
    );
    annotated(wat::parse_str(text).unwrap(), "kubewarden-wapc")
}
