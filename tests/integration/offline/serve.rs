use std::io::Read;
use std::time::{Duration, Instant};

use base64::Engine;
use serde_json::{Value, json};

use crate::support::https::{Endpoint, Server, resident_kibibytes};
use crate::support::objects::{Spoil, deployment, pod, review};
use crate::support::run::dry_run;
use crate::support::{Folder, eventually, program, sh};

#[test]
fn it_validates_and_mutates_as_dry_run_does() {
    let server = Server::start("--config docs/examples/safeguards.yaml");
    let object =
        deployment("web").bare().image("nginx").with_container(json!({"env": [{"name": "A", "value": "hunter2"}]}));
    let predicted =
        dry_run(object.to_string(), "-o json -n shop --config docs/examples/safeguards.yaml").results().remove(0);
    let mutated = server.endpoint.review("/mutate", review(&object));
    let patch = base64::prelude::BASE64_STANDARD.decode(mutated["patch"].as_str().unwrap()).unwrap();
    assert_eq!(
        (serde_json::from_slice::<Value>(&patch).unwrap(), &mutated["uid"]),
        (predicted["patch"].clone(), &json!("uid-1"))
    );

    let denied = server.endpoint.review("/validate", review(&pod("a").image("nginx")));
    let message = "[latest-tag] Please specify an explicit, versioned image tag such as '1.0' for container main.";
    assert_eq!(
        (&denied["allowed"], &denied["status"]["code"], &denied["status"]["message"]),
        (&json!(false), &json!(403), &json!(message))
    );
    server.endpoint.review("/validate", review(&object));
    for path in ["/healthz", "/readyz"] {
        assert_eq!(server.endpoint.get(path).0, 200);
    }
    assert!(
        server.endpoint.get("/metrics").1.contains("safeguards_findings_total{rule=\"latest-tag\",action=\"deny\"} 2")
    );
    eventually("two denials in the log", || server.folder.read("log").matches("\"denied\"").count() == 2);
    let line: Value = serde_json::from_str(server.folder.read("log").lines().nth(1).unwrap()).unwrap();
    assert_eq!(
        (&line["user"], &line["rules"], &line["namespace"]),
        (&json!("alice"), &json!("latest-tag"), &json!("shop"))
    );
    assert!(!server.folder.read("log").contains("hunter2"));
}

#[test]
#[ignore = "needs curl"]
fn it_speaks_http2() {
    program("curl");
    let server = Server::start("--level Warn");
    server.folder.write("review.json", review(&pod("a").image("nginx")).to_string());
    let url = format!("https://{}/validate", server.endpoint.address.replace("127.0.0.1", "localhost"));
    let curl = format!(
        "curl -sS --noproxy '*' --http2 --cacert ca.crt -w ' HTTP/%{{http_version}}' --data-binary @review.json {url}"
    );
    server.folder.sh(&curl).ok().says(r#""allowed":true,"warnings":["[latest-tag]"#).says("HTTP/2");
}

#[test]
fn a_malformed_review_is_told_what_is_wrong() {
    let server = Server::start("");
    for (body, cause) in
        [("", "EOF"), ("{", "EOF"), ("[]", "expected an AdmissionReview"), (r#"{"request":{}}"#, "no request.uid")]
    {
        let (status, answer) = server.endpoint.post("/validate", body);
        assert!(status == 400 && answer.contains(cause), "{body}: {answer}");
    }
    assert_eq!((server.endpoint.get("/validate").0, server.endpoint.get("/other").0), (405, 404));
    let mistyped = review(&deployment("web").with(json!({"spec": {"replicas": "3"}})));
    let message =
        "[unreadable] The safeguards cannot read this object: spec.replicas must be a whole number, not a string";
    assert_eq!(server.endpoint.review("/validate", &mistyped)["status"]["message"], message);
    let at_warn = Server::start("--level Warn").endpoint.review("/validate", &mistyped);
    assert_eq!((&at_warn["allowed"], &at_warn["warnings"]), (&json!(true), &json!([message])));
}

#[test]
fn it_finishes_a_request_before_it_stops() {
    let mut server = Server::start("");
    let (mut connection, body) = (server.endpoint.connect(), review(&pod("a")).to_string());
    connection.post("/validate", body.as_bytes());
    connection.send("POST /validate", body.len(), &body.as_bytes()[..10]);
    sh(&format!("kill -TERM {}", server.process.id())).ok();
    eventually("the signal", || server.folder.read("log").contains("stopping"));
    connection.write(&body.as_bytes()[10..]);
    assert!(connection.receive().1.contains(r#""allowed":true"#));
    assert!(server.process.wait().unwrap().success());
}

#[test]
fn it_says_why_it_cannot_start() {
    sh("kubectl-safeguards serve --tls-cert README.md --tls-key README.md").exits(2).says("not in PEM");
    sh("kubectl-safeguards serve --level Warn").exits(2).says("--tls-cert");
    sh("KUBECONFIG=/nonexistent kubectl-safeguards serve").exits(2).says("pass --tls-cert and --tls-key");
}

#[test]
fn it_withstands_hostile_requests() {
    refuses_hostile_requests(&Server::start("").endpoint);
}

/// For a server at Enforce. Good requests go on throughout.
pub fn refuses_hostile_requests(endpoint: &Endpoint) {
    let good = review(&pod("a")).to_string();
    let with = |value: String| good.replace(r#""name":"main""#, &format!(r#""name":"main","x":{value}"#));
    let assert_refused = |(status, answer): (u16, String), cause: &str| {
        assert!(
            status == 200 && answer.contains(r#""uid":"uid-1","allowed":false"#) && answer.contains(cause),
            "{cause}: {answer}"
        );
    };
    let assert_served = || assert_eq!(endpoint.review("/validate", &good)["allowed"], true);

    // More silent connections than it keeps.
    let mut silent: Vec<_> = (0..600).map(|_| std::net::TcpStream::connect(&endpoint.address).unwrap()).collect();
    let (mut slow, started) = (endpoint.connect(), Instant::now());
    slow.send("POST /validate", good.len(), &good.as_bytes()[..300]);
    assert_served();
    assert_refused(slow.receive(), "did not arrive");
    assert!(started.elapsed() < Duration::from_secs(10));

    for (body, cause) in [
        (with(format!("\"{}\"", "a".repeat(33 << 20))), "larger than 32 MiB"),
        (with("[".repeat(100_000) + &"]".repeat(100_000)), "recursion limit"),
        (with(format!("[{}0]", "0,".repeat(3_000_000))), "more than 2000000 values"),
        (good[..good.len() - 20].to_owned(), "EOF"),
    ] {
        assert_refused(endpoint.post("/validate", body), cause);
        assert_served();
    }
    let last = silent.last_mut().unwrap();
    last.set_read_timeout(Some(Duration::from_secs(20))).unwrap();
    assert_eq!(last.read(&mut [0]).unwrap(), 0);
}

pub fn serves_a_long_stream_in_flat_memory(endpoint: &Endpoint, process: u32) {
    let (template, mut connection) =
        (review(&deployment("NAME").bare().image("nginx")).to_string(), endpoint.connect());
    let mut send = |range: std::ops::Range<usize>| {
        for batch in range.step_by(20) {
            for index in batch..batch + 20 {
                let body = template.replace("NAME", &format!("web-{index}"));
                connection.send(
                    if index % 10 == 0 { "POST /validate" } else { "POST /mutate" },
                    body.len(),
                    body.as_bytes(),
                );
            }
            (0..20).for_each(|_| assert_eq!(connection.receive().0, 200));
        }
        resident_kibibytes(process)
    };
    let (early, late) = (send(0..3000), send(3000..16_000));
    assert!(late < early + 2048, "{early} KiB, then {late} KiB");
}

/// An exemption that looked at every container for every finding would outlast the API server's timeout here.
#[test]
fn thousands_of_containers_and_volumes_under_an_exemption_are_judged() {
    let folder = Folder::new();
    let exemption = json!({"rules": ["pss-host-path"], "namespace": "shop", "labels": {"app": "web"},
        "image": "logs.example/agents/*", "reason": "Reads the node's logs."});
    let configuration = json!({"apiVersion": "kubectl-safeguards.dev/v1", "kind": "DeploymentSafeguards",
        "metadata": {"name": "default"}, "spec": {"level": "Enforce", "podSecurityStandardsLevel": "Baseline",
        "rules": {"probes": "Disabled", "resource-requests": "Disabled"}, "exemptions": [exemption]}});
    let server = Server::start(&format!("--config {}", folder.write("safeguards.json", configuration.to_string())));
    let mut containers: Vec<Value> =
        (0..6000).map(|index| json!({"name": format!("c{index}"), "image": "logs.example/agents/a:1"})).collect();
    containers.push(json!({"name": "last", "image": "nginx:latest"}));
    let volumes: Vec<Value> =
        (0..6000).map(|index| json!({"name": format!("v{index}"), "hostPath": {"path": "/"}})).collect();
    let padded = deployment("web").with_pod(json!({"containers": containers, "volumes": volumes}));
    let answer = server.endpoint.review("/validate", review(&padded));
    let message = answer["status"]["message"].as_str().unwrap();
    assert_eq!(answer["status"]["code"], 403);
    assert!(message.starts_with("[latest-tag] ") && message.contains("[pss-host-path] "), "{message:.200}");
    // The time on the processor does not depend on how busy this machine is.
    let seconds = sh(&format!("ps -o times= -p {}", server.process.id())).ok().out;
    assert!(seconds.trim().parse::<u32>().unwrap() < 3, "{seconds} s");
}

#[test]
fn an_answer_is_bounded_and_says_what_it_leaves_out() {
    let server = Server::start("--pss-level Restricted");
    let with_containers = |count: usize| {
        let containers: Vec<Value> = (0..count).map(|index| json!({"name": format!("c{index}")})).collect();
        review(&pod("a").with_pod(json!({"containers": containers}))).to_string()
    };
    for (count, cause) in [(2000, "more left out"), (100_000, "has more than 10000 items")] {
        let (_, answer) = server.endpoint.post("/validate", with_containers(count));
        assert!(answer.contains(r#""allowed":false"#) && answer.contains(cause), "{answer:.300}");
        assert!(answer.len() < 100 << 10, "{} bytes", answer.len());
    }
}
