use crate::support::Folder;
use crate::support::run::dry_run;

const HEAD: &str = "apiVersion: example.com/v1\nkind: Thing\nmetadata: {name: a}\n";

#[test]
fn alias_bombs_are_refused_and_ordinary_aliases_are_not() {
    let levels: String =
        (1..30).map(|level| format!("a{level}: &a{level} [{}]\n", format!("*a{}, ", level - 1).repeat(9))).collect();
    dry_run(format!("{HEAD}a0: &a0 x\n{levels}"), "").exits(2).says("aliases expand this document");
    let flat = |count: usize| format!("{HEAD}a: &a {}\nb: [{}]\n", "x".repeat(4000), "*a,".repeat(count));
    dry_run(flat(2000), "").exits(2).says("aliases expand this document");
    dry_run(flat(100), "").ok();
    dry_run(format!("{HEAD}a: &a [*a]\n"), "").exits(2).says("contains itself");
}

#[test]
fn deep_nesting_is_refused_in_every_syntax() {
    let flow = |depth: usize| "[".repeat(depth) + &"]".repeat(depth);
    let through_aliases: String = (1..200).map(|level| format!("a{level}: &a{level} [*a{}]\n", level - 1)).collect();
    for input in [
        format!("{HEAD}a: {}", flow(200)),
        format!("{HEAD}a: {}", flow(1_000_000)),
        format!("{HEAD}a:\n{}x", "- ".repeat(100_000)),
        format!("{HEAD}a0: &a0 x\n{through_aliases}"),
        format!(r#"{{"apiVersion": "v1", "kind": "Thing", "a": {}}}"#, flow(1_000_000)),
    ] {
        dry_run(input, "").exits(2).says("nested more than 127 levels deep");
    }
    for format in ["json", "manifests"] {
        dry_run(format!("{HEAD}a: {}", flow(126)), &format!("-o {format}")).ok();
    }
}

#[test]
fn oversized_input_is_refused() {
    let folder = Folder::new();
    folder.sh("truncate -s 1G huge.yaml && kubectl-safeguards dry-run huge.yaml").exits(2).says("larger than 100 MiB");
    folder.safeguards("dry-run - < /dev/zero").exits(2).says("larger than 100 MiB");
    dry_run(format!("{HEAD}a: {}", "x".repeat(65 << 20)), "").exits(2).says("this document is larger than 64 MiB");
}
