//! `serve --policies`

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::support::groups::{alone, labelled, native};
use crate::support::http::HttpServer;
use crate::support::https::Server;
use crate::support::objects::{Spoil, pod, review};
use crate::support::wasm::{self, misbehaving};
use crate::support::{Folder, Random, eventually};

#[test]
fn the_example_serves_a_policy_and_a_monitored_group() {
    let server = Server::start("--policies docs/examples/groups/policies.yml");
    let ask = |name: &str, object: Value| server.endpoint.review(&format!("/validate/{name}"), review(&object));
    assert_eq!(ask("no-privileged", pod("a")), json!({"uid": "uid-1", "allowed": true}));
    let status = ask("no-privileged", pod("a").privileged())["status"].take();
    assert_eq!((&status["code"], &status["message"]), (&json!(400), &json!("Privileged container is not allowed")));
    assert_eq!(ask("pinned-or-owned", pod("a").image("nginx"))["allowed"], true);
    eventually("the log line", || server.folder.read("log").contains("would be denied"));
    assert!(
        server
            .endpoint
            .get("/metrics")
            .1
            .contains(r#"safeguards_group_reviews_total{group="pinned-or-owned",outcome="monitored"} 1"#)
    );
    assert_eq!(server.endpoint.post("/validate/absent", review(&pod("a")).to_string()).0, 404);
    assert_eq!(server.endpoint.post("/validate/no-privileged", "{}").0, 400);
    assert_eq!(server.endpoint.review("/validate", review(&pod("a").image("nginx")))["allowed"], false);
}

#[test]
#[ignore = "needs the test modules"]
fn a_single_policy_may_mutate_and_a_group_answers_with_causes() {
    let folder = Folder::new();
    let module = format!("file://{}", folder.write("m.wasm", wasm::built("wapc")));
    let mutating = json!({"module": module, "settings": {"action": "mutate", "argument": "changed"}});
    let members = json!({"team": labelled("team"), "mutates": mutating, "traps": {"module": format!("file://{}", folder.write("t.wasm", misbehaving("unreachable")))}});
    let grouped = |expression: &str| json!({"policies": members, "expression": expression, "message": "no"});
    let policies = json!({
        "allowed": mutating.clone().with(json!({"allowedToMutate": true})), "forbidden": mutating,
        "both": grouped("team() || mutates()"), "negated": grouped("!traps()"), "settled": grouped("traps() || !team()"),
        "lenient": grouped("traps()").with(json!({"failurePolicy": "Ignore"})),
    });
    let server =
        Server::start(&format!("--log-level debug --policies {}", folder.write("policies.yml", policies.to_string())));
    let ask = |name: &str| server.endpoint.review(&format!("/validate/{name}"), review(&pod("a")));
    let patch: Value =
        serde_json::from_slice(&BASE64_STANDARD.decode(ask("allowed")["patch"].as_str().unwrap()).unwrap()).unwrap();
    assert_eq!(patch, json!([{"op": "replace", "path": "/metadata/labels/app", "value": "changed"}]));
    assert!(ask("forbidden")["status"]["message"].as_str().unwrap().contains("allowedToMutate"));
    let [missing, mutation] =
        ["The following mandatory labels are missing: team", "mutation is not allowed inside of policy group"];
    let causes = json!([{"field": "spec.policies.team", "message": missing}, {"field": "spec.policies.mutates", "message": mutation}]);
    assert_eq!(
        ask("both")["status"],
        json!({"code": 400, "message": format!("no (team: {missing}; mutates: {mutation})"), "details": {"causes": causes}})
    );
    assert_eq!((&ask("negated")["status"]["code"], &ask("settled")["allowed"]), (&json!(500), &json!(true)));
    assert_eq!((&ask("lenient")["allowed"], &ask("lenient")["status"]["code"]), (&json!(false), &json!(500)));
    let too_deep =
        review(&pod("a")).to_string().replace(r#""spec":"#, &format!(r#""pad":{},"spec":"#, "[".repeat(500)));
    assert_eq!(server.endpoint.review("/validate/lenient", too_deep)["allowed"], false);
    for line in [r#""member":"team","result":"rejected""#, "hello from the SDK"] {
        eventually(line, || server.folder.read("log").contains(line));
    }
}

#[test]
fn a_mistake_stops_the_server_at_its_start() {
    let server = Server::start("");
    for (policies, expected) in [
        (
            "a:\n  policies: {b: {module: 'builtin://probes'}}\n  message: m\n  expression: c()",
            "p.yml:4:3: a.expression: calls \"c\"",
        ),
        ("a:\n  module: builtin://probes\n  policyMode: watch", "p.yml:3:3: a.policyMode: must be protect or monitor"),
        (
            "a:\n  module: ghcr.io/kubewarden/policies/trusted-repos:v1\n  settings: {tags: {reject: latest}}",
            "a.settings.tags.reject: invalid type",
        ),
        ("a: {module: 'builtin://probes', setings: {}}", r#"p.yml:1:33: a.setings: there is no field "setings""#),
        ("a: {module: 'file://absent.wasm'}", "the policy a cannot be loaded"),
        ("a: {module: 'builtin://probes'}\na: {module: 'builtin://probes'}", "p.yml:2:1: the key \"a\" is repeated"),
        ("", "it holds no policy"),
    ] {
        server.folder.write("p.yml", policies);
        server
            .folder
            .safeguards("serve --listen 127.0.0.1:0 --tls-cert tls.crt --tls-key tls.key --policies p.yml")
            .exits(2)
            .says(expected);
    }
}

#[test]
fn an_otlp_receiver_gets_a_span_for_each_member_that_ran() {
    let (folder, receiver) = (Folder::new(), HttpServer::start("127.0.0.1", |_| Some(("200 OK".into(), Vec::new()))));
    let members =
        json!({"first": labelled("team"), "second": native("pod-privileged", json!({})), "unasked": labelled("app")});
    let policies = folder.write("p.yml", json!({"g": {"policies": members, "expression": "first() || first() || second() || unasked()", "message": "no"}}).to_string());
    let variables = format!(
        "OTEL_EXPORTER_OTLP_ENDPOINT=http://{} OTEL_EXPORTER_OTLP_PROTOCOL=http/json OTEL_BSP_SCHEDULE_DELAY=100",
        receiver.address
    );
    let server = Server::start_with(&variables, &format!("--policies {policies}"));
    let (body, trace) = (review(&pod("a")).to_string(), "0af7651916cd43dd8448eb211c80319c");
    let mut connection = server.endpoint.connect();
    let head = format!(
        "POST /validate/g HTTP/1.1\r\nHost: a\r\ntraceparent: 00-{trace}-b7ad6b7169203331-01\r\nContent-Length: {}\r\n\r\n",
        body.len()
    );
    connection.write((head + &body).as_bytes());
    assert_eq!(connection.receive().0, 200);
    let spans = || -> Vec<Value> {
        let batches =
            receiver.requests().into_iter().map(|request| serde_json::from_slice::<Value>(&request.body).unwrap());
        batches
            .flat_map(|batch| batch["resourceSpans"][0]["scopeSpans"][0]["spans"].as_array().unwrap().clone())
            .collect()
    };
    eventually("the group's span", || spans().iter().any(|span| span["name"] == "group/g"));
    let describe = |span: &Value| {
        let result = span["attributes"].as_array().unwrap().iter().find(|it| it["key"] == "policy.result").unwrap();
        assert_eq!(span["traceId"], trace);
        format!("{} {}", span["name"].as_str().unwrap(), result["value"]["stringValue"].as_str().unwrap())
    };
    assert_eq!(
        spans().iter().map(describe).collect::<Vec<String>>(),
        ["first rejected", "second accepted", "group/g accepted"]
    );
    assert_eq!(receiver.requests()[0].path, "/v1/traces");
}

#[test]
fn spans_go_over_grpc_too() {
    use http_body_util::BodyExt;
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let (address, (sender, received)) = (listener.local_addr().unwrap(), std::sync::mpsc::channel());
    runtime.spawn(async move {
        let service = hyper::service::service_fn(move |request: hyper::Request<hyper::body::Incoming>| {
            let (sender, path) = (sender.clone(), request.uri().path().to_owned());
            async move {
                _ = sender.send((path, request.collect().await?.to_bytes()));
                Ok::<_, hyper::Error>(hyper::Response::new(String::new()))
            }
        });
        let stream = hyper_util::rt::TokioIo::new(listener.accept().await.unwrap().0);
        hyper::server::conn::http2::Builder::new(hyper_util::rt::TokioExecutor::new())
            .serve_connection(stream, service)
            .await
    });
    let variables = format!(
        "OTEL_EXPORTER_OTLP_ENDPOINT=http://{address} OTEL_EXPORTER_OTLP_PROTOCOL=grpc OTEL_BSP_SCHEDULE_DELAY=100"
    );
    let server = Server::start_with(&variables, "--policies docs/examples/groups/policies.yml");
    server.endpoint.review("/validate/pinned-or-owned", review(&pod("a")));
    let (path, body) = received.recv_timeout(std::time::Duration::from_secs(60)).unwrap();
    assert!(path.ends_with("TraceService/Export") && String::from_utf8_lossy(&body).contains("builtin://latest-tag"));
}

#[test]
fn a_repeated_name_and_a_huge_timeout_are_errors() {
    let folder = Folder::new();
    let issued = cluster::certificate::issue("localhost", std::time::Duration::from_secs(3600)).unwrap();
    folder.write("tls.crt", issued.certificate);
    folder.write("tls.key", issued.key);
    let serve = |content: String| {
        let file = folder.write("policies.yaml", content);
        folder.sh(&format!("timeout 60 kubectl-safeguards serve --listen 127.0.0.1:0 --tls-cert tls.crt --tls-key tls.key --policies {file}")).exits(2)
    };
    let team = alone("team", labelled("team"));
    serve(format!("{team}\n{team}\n")).says("there is already a policy group named team");
    let slow = labelled("team").with(json!({"timeoutSeconds": u64::MAX >> 1}));
    serve(json!({"team": slow}).to_string()).says("team.timeoutSeconds: must be from 1 to 30");
}

#[test]
fn a_slow_native_member_holds_up_no_other_review() {
    let slow = native("safe-annotations", json!({"constrained_annotations": {"x": "[ab]*a[ab]{300}c"}}));
    let folder = Folder::new();
    let server =
        Server::start(&format!("--policies {}", folder.write("policies.yml", json!({"slow": slow}).to_string())));
    let mut random = Random(1);
    let text: String = (0..250_000).map(|_| if random.below(2) == 0 { 'a' } else { 'b' }).collect();
    let body = review(&pod("a").with(json!({"metadata": {"annotations": {"x": text}}}))).to_string();
    // There are more of these than threads that answer reviews.
    let mut waiting: Vec<_> = (0..12).map(|_| server.endpoint.connect()).collect();
    for connection in &mut waiting {
        connection.send("POST /validate/slow", body.len(), body.as_bytes());
    }
    for _ in 0..5 {
        assert_eq!(server.endpoint.review("/validate", review(&pod("a").image("nginx")))["allowed"], false);
    }
    let metrics = server.endpoint.get("/metrics").1;
    assert!(metrics.contains(r#"safeguards_group_reviews_total{group="slow",outcome="denied"} 0"#), "{metrics}");
}
