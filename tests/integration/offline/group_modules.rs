//! WebAssembly members, in `dry-run`.

use serde_json::{Value, json};

use crate::support::groups::{GroupSpoil, alone, group, objection_in};
use crate::support::objects::{Spoil, list, namespace, pod, service};
use crate::support::registry::Registry;
use crate::support::run::{dry_run, piped};
use crate::support::wasm::{self, MISBEHAVIOURS, annotated, misbehaving};
use crate::support::{Folder, Run};

fn file(folder: &Folder, name: &str, wasm: Vec<u8>) -> Value {
    json!({"module": format!("file://{}", folder.write(name, wasm))})
}

fn doing(module: &Value, action: &str, argument: &str) -> Value {
    module.clone().with(json!({"timeoutEvalSeconds": 10, "settings": {"action": action, "argument": argument}}))
}

fn reading(member: Value, kind: &str) -> Value {
    member.with(json!({"contextAwareResources": [{"apiVersion": "v1", "kind": kind}]}))
}

/// The Pod is judged after a Service `web`, a ConfigMap and two Namespaces.
fn judge(member: Value, pod: Value) -> Run {
    let config_map =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "known"}, "data": {"a": "b"}});
    let objects = [
        service("web", "web"),
        config_map,
        namespace("a", ""),
        namespace("b", "warn=baseline"),
        alone("a", member),
        pod,
    ];
    dry_run(list(objects).to_string(), "--level Warn -o json")
}

#[track_caller]
fn objection(member: Value, pod: Value) -> String {
    objection_in(judge(member, pod))
}

#[test]
#[ignore = "needs a registry and cosign, the test modules"]
fn a_module_on_kubewardens_sdk_makes_every_host_call() {
    let (folder, registry) = (Folder::new(), Registry::start("127.0.0.1"));
    let module = file(&folder, "m.wasm", wasm::built("wapc"));
    let (key, signed, unsigned) =
        (registry.key("alice"), registry.push_image("signed"), registry.push_image("unsigned"));
    registry.sign(&signed, "alice", "");
    let ask = |member: Value| objection(member, pod("web").image(&signed));
    assert_eq!(ask(doing(&module, "forbid-name", "api")), "");
    assert_eq!(ask(doing(&module, "forbid-name", "web")), "the name web is taken");
    assert_eq!(ask(doing(&module, "mutate", "other")), "mutation is not allowed inside of policy group");
    assert_eq!(ask(doing(&module, "mutate", "web")), "");
    assert_eq!(ask(reading(doing(&module, "services", ""), "Service")), r#"["web"]"#);
    assert_eq!(
        ask(reading(doing(&module, "namespaces", "test,!pod-security.kubernetes.io/warn"), "Namespace")),
        "1 namespaces"
    );
    assert_eq!(ask(reading(doing(&module, "config-map", "known"), "ConfigMap")), r#"{"a": "b"}"#);
    judge(reading(doing(&module, "config-map", "absent"), "ConfigMap"), pod("web")).exits(1).says("not found");
    assert_eq!(ask(doing(&module, "digest", "")), registry.crane(&format!("digest {signed}")));
    assert_eq!(ask(doing(&module, "verify", &key)), "");
    assert!(objection(doing(&module, "verify", &key), pod("web").image(&unsigned)).contains("missing signatures"));

    // The module rejects in each of these, which must not read as an answer.
    let closed = format!("{}/app:1", std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap());
    judge(doing(&module, "verify", &key), pod("web").image(&closed)).exits(2).says("it failed: cannot reach 127.0.0.1");
    judge(reading(doing(&module, "services", ""), "ConfigMap"), pod("web")).exits(2).says("it may not read v1 Service");
    judge(doing(&module, "resolve", ""), pod("web"))
        .exits(2)
        .says("kubewarden/net/v1/dns_lookup_host, which is not supported");
    judge(module.clone(), pod("web")).exits(2).says("the module refuses its settings: action is required");

    let secretive = pod("web").with_container(json!({"env": [{"name": "PASSWORD", "value": "hunter2"}]}));
    judge(doing(&module, "echo", ""), secretive).exits(1).says("PASSWORD").never_says("hunter2");
    let counted = dry_run(list([alone("a", doing(&module, "count", "")), pod("a"), pod("b")]).to_string(), "-o table");
    assert_eq!(counted.out.matches("call 1").count(), 2, "{counted}");
}

#[test]
#[ignore = "needs a registry and cosign, the test modules"]
fn a_wasi_program_gets_its_streams_and_nothing_else() {
    let (folder, registry) = (Folder::new(), Registry::start("127.0.0.1"));
    let (module, image) = (file(&folder, "m.wasm", wasm::built("wasi")), registry.push_image("app"));
    assert_eq!(objection(doing(&module, "forbid-name", "api"), pod("web")), "");
    assert_eq!(objection(doing(&module, "forbid-name", "web"), pod("web")), "the name web is taken");
    assert_eq!(objection(doing(&module, "read-file", &folder.write("private", "")), pod("web")), "it has no files");
    assert!(
        objection(doing(&module, "digest", &image), pod("web")).contains(&registry.crane(&format!("digest {image}")))
    );
    judge(doing(&module, "sleep", "").with(json!({"timeoutEvalSeconds": 1})), pod("web"))
        .exits(2)
        .says("it ran out of time");
    judge(doing(&module, "crash", ""), pod("web")).exits(2).says("it exited with status 3");
    judge(module, pod("web")).exits(2).says("action is required");
}

#[test]
#[ignore = "needs opa"]
fn rego_gets_settings_and_objects_where_its_dialect_expects_them() {
    let folder = Folder::new();
    let [opa, gatekeeper] = ["opa", "gatekeeper"].map(wasm::rego);
    let [opa, gatekeeper] = [file(&folder, "opa.wasm", opa), file(&folder, "gatekeeper.wasm", gatekeeper)];
    assert_eq!(
        objection(opa.clone().with(json!({"settings": {"forbidden": "web"}})), pod("web")),
        "the name web is taken"
    );
    assert_eq!(objection(opa.clone(), pod("web")), "");
    assert_eq!(objection(reading(opa, "Service"), pod("web")), "a Service is called web");
    let needing = |labels: Value| gatekeeper.clone().with(json!({"settings": {"labels": labels}}));
    assert_eq!(objection(needing(json!(["app", "team"])), pod("web")), r#"missing labels: {"team"}"#);
    assert_eq!(objection(needing(json!(["app"])), pod("web")), "");
    assert_eq!(objection(reading(needing(json!([])), "Service"), pod("web")), "a Service has this name");

    let rego = |body: &str| wasm::compile_rego(&format!("package p\n{body}"), "p/main");
    let undefined = rego("main := {\"response\": {\"allowed\": true}} if input.request.name == \"other\"");
    judge(file(&folder, "a.wasm", undefined), pod("web")).exits(2).says("its result is not an AdmissionReview");
    let fetching = rego("main := http.send({\"method\": \"GET\", \"url\": input.request.name})");
    judge(file(&folder, "b.wasm", fetching), pod("web"))
        .exits(2)
        .says("the Rego built-in http.send, which is not supported");
}

#[test]
#[ignore = "needs opa"]
fn regos_built_ins_answer_as_opas_own_do() {
    let calls = r#"[
        sprintf("%s|%v|%d|%5d|%-5s|%05d|%.2f|%q|%x|100%%", ["a,\"b", [1, {"k": "v:w"}], 3, 4, "e", 6, 0.5, "q", 255]),
        sprintf("%v %v %v %v", [{"only"}, set(), null, true]), sprintf("%s %s", ["one"]), sprintf("none", []),
        strings.any_prefix_match("abc", ["x", "ab"]), strings.any_suffix_match({"abc"}, "b"), strings.count("banana", "an"),
        base64url.encode_no_pad("a?>b"), hex.encode("hi"), hex.decode("6869"), urlquery.encode("a b&c/~"), urlquery.decode("a+b%26"),
        urlquery.encode_object({"b": ["1", "2"], "a": "x y"}), urlquery.decode_object("a=1&a=2&b=x+y"),
        json.patch({"a": [1]}, [{"op": "add", "path": "/a/-", "value": 2}]), yaml.unmarshal("a: [1, b]"), yaml.is_valid("a: ["),
        yaml.marshal({"a": "b"}), glob.quote_meta("*.a{b}"), regex.split("\\s+", "a  b c"), regex.replace("a-b", "(a)-(b)", "$2-$1"),
        regex.find_n("\\d", "1a2b3", 2), regex.template_match("urn:foo:{[0-9]{2}}", "urn:foo:42", "{", "}"),
        semver.is_valid("v1"), semver.compare("1.2.3-rc1", "1.2.3"), time.parse_rfc3339_ns("2027-01-02T03:04:05+01:00"),
        time.date(1798855445000000000), time.now_ns() > 0, trace("note"),
    ]"#;
    let source = format!("package p\nresults := {calls}\nviolation contains {{\"msg\": json.marshal(results)}}");
    let folder = Folder::new();
    let module = file(&folder, "m.wasm", wasm::compile_rego(&source, "p/violation"));
    folder.write("p.rego", &source);
    let expected = folder.sh("opa eval --format raw --data p.rego data.p.results").ok().json();
    assert_eq!(serde_json::from_str::<Value>(&objection(module, pod("web"))).unwrap(), expected);
}

#[test]
fn a_module_that_misbehaves_or_is_none_is_an_error() {
    let folder = Folder::new();
    let wild_answer = ("points", "(call $respond (i32.const -4) (i32.const 64))", "outside its memory");
    for (name, instructions, expected) in
        MISBEHAVIOURS.into_iter().chain([wild_answer, ("mumbles", "", "its answer cannot be read")])
    {
        let member = file(&folder, name, misbehaving(instructions)).with(json!({"timeoutEvalSeconds": 1}));
        let negated = group("a", "!it()", json!({"it": member})).on("", "services");
        // Were each of these waited for, the test would take minutes.
        let services = (0..200).map(|index| service(&format!("s{index}"), &format!("s{index}")));
        // With little memory, a module reaches its limit well within its second, even on a busy machine.
        let command = "SAFEGUARDS_MEMORY_MIB=64 kubectl-safeguards dry-run -f - -o json";
        let run = piped(command, list(services.chain([negated])).to_string()).exits(2).says(expected);
        assert_eq!(run.json()["summary"]["denied"], 200);
    }
    let loading = |bytes: Vec<u8>| judge(file(&folder, "bad", bytes), pod("web")).exits(2);
    loading(b"package p".into()).says("it is not a WebAssembly module");
    loading(misbehaving("")[..40].into()).says("it is not a WebAssembly module");
    loading(annotated(b"\0asm\x01\0\0\0".into(), "other")).says(r#"its executionMode is \"other\""#);
    loading(b"\0asm\x01\0\0\0".into()).says("it is no policy");
    judge(json!({"module": "file:///dev/zero"}), pod("web")).exits(2).says("it is not a file");
    let large = list([alone("a", file(&folder, "large", vec![0; 3 << 20]))]).to_string();
    piped("SAFEGUARDS_MEMORY_MIB=64 kubectl-safeguards dry-run -f -", large)
        .exits(2)
        .says("larger than the limit of 2.00 MiB");
}

#[test]
#[ignore = "needs a registry and cosign, opa"]
fn a_module_is_downloaded_once_and_kept() {
    let (registry, cache) = (Registry::start("127.0.0.1"), Folder::new());
    let member =
        json!({"module": registry.push_module("labels", &wasm::rego("gatekeeper")), "settings": {"labels": ["team"]}});
    let input = list([alone("one", member.clone()), alone("two", member), pod("web")]).to_string();
    let run = || piped(&format!("XDG_CACHE_HOME={} kubectl-safeguards dry-run -f -", cache.path().display()), &input);
    for _ in 0..2 {
        run().exits(1).says("group/one").says("group/two");
        assert_eq!(registry.requests("/blobs/"), 1);
    }
    cache.sh("for file in kubectl-safeguards/modules/*; do echo spoiled >> $file; done").ok();
    run().exits(1);
    assert_eq!(registry.requests("/blobs/"), 2);

    // Over https://, from a server whose authority the configuration names.
    let (wasm, issued) = (wasm::rego("opa"), registry.behind_password("127.0.0.1"));
    let digest = registry.push_blob("files", "application/wasm", &wasm)["digest"].as_str().unwrap().to_owned();
    let url = format!("https://alice:hunter2@{}/v2/files/blobs/{digest}", issued.host);
    let spec = json!({"registries": [{"host": issued.host, "ca": issued.folder.read("ca.crt")}]});
    let config = cache.write(
        "c.json",
        json!({"apiVersion": "kubectl-safeguards.dev/v1", "kind": "DeploymentSafeguards", "spec": spec}).to_string(),
    );
    let input = list([alone("a", json!({"module": url, "settings": {"forbidden": "web"}})), pod("web")]).to_string();
    dry_run(&input, &format!("--config {config}")).exits(1).says("the name web is taken");
    dry_run(&input, "").exits(2).says("cannot load https://").never_says("hunter2");
}

#[test]
fn a_module_runs_under_a_limit_on_address_space() {
    let folder = Folder::new();
    let objects = list([alone("a", file(&folder, "m.wasm", misbehaving("unreachable"))), pod("web")]);
    // Only a module that was started can reach its trap.
    piped("ulimit -v 4000000; kubectl-safeguards dry-run -", objects.to_string()).exits(2).says("unreachable");
}

#[test]
#[ignore = "needs opa"]
fn a_secret_that_a_module_quotes_is_hidden_though_escaped_or_cut() {
    let source = "package quotes\nviolation contains {\"msg\": input.review.object.stringData.key}";
    let folder = Folder::new();
    let module = annotated(wasm::compile_rego(source, "quotes/violation"), "gatekeeper");
    let group = alone("a", file(&folder, "m.wasm", module)).on("", "secrets");
    for value in ["hunter2\nand a second line".to_owned(), "hunter2".repeat(400)] {
        let secret =
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}, "stringData": {"key": value}});
        dry_run(list([group.clone(), secret]).to_string(), "-o json").exits(1).says("[hidden]").never_says("hunter2");
    }
}
