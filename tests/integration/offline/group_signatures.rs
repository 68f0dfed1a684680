//! Signatures that real cosign made, in a real registry.

use registry::sha256;
use serde_json::{Value, json};

use crate::support::groups::{alone, group, group_finding, native, signed};
use crate::support::http::HttpServer;
use crate::support::https::Server;
use crate::support::objects::{Spoil, list, pod, review};
use crate::support::registry::{FORMATS, OFFLINE, Registry};
use crate::support::run::{dry_run, piped};
use crate::support::sigstore::Sigstore;
use crate::support::{Folder, Run, sh};

fn judge(group: &Value, image: &str, flags: &str) -> Run {
    dry_run(list([group.clone(), pod("web").image(image)]).to_string(), &format!("--level Warn -o json {flags}"))
}

#[track_caller]
fn verifies(entry: Value, image: &str, flags: &str) -> bool {
    let run = judge(&alone("signed", signed(entry)), image, flags);
    assert!(run.code < 2, "{run}");
    group_finding(&run.results()[1]).is_none()
}

#[test]
#[ignore = "needs a registry and cosign"]
fn a_key_verifies_only_what_it_signed() {
    let registry = Registry::start("127.0.0.1");
    let (alice, bob) = (registry.key("alice"), registry.key("bob"));
    for (format, flags) in FORMATS {
        let [image, unsigned, attested] =
            ["signed", "unsigned", "attested"].map(|it| registry.push_image(&format!("{format}/{it}")));
        registry.sign(&image, "alice", &format!("{flags} -a stage=production"));
        registry.folder.write("predicate.json", "{}");
        registry
            .cosign(&format!(
                "attest {OFFLINE} {flags} --key alice.key --type custom --predicate predicate.json {attested}"
            ))
            .ok();
        let by_digest = format!("{image}@{}", registry.crane(&format!("digest {image}")));
        for (entry, image, expected) in [
            (json!({"pubKeys": [alice]}), &image, true),
            (json!({"pubKeys": [alice]}), &by_digest, true),
            (json!({"pubKeys": [alice], "annotations": {"stage": "production"}}), &image, true),
            (json!({"pubKeys": [alice], "annotations": {"stage": "test"}}), &image, false),
            (json!({"pubKeys": [alice, bob]}), &image, false),
            (json!({"pubKeys": [alice]}), &unsigned, false),
            (json!({"pubKeys": [alice]}), &attested, false),
            (json!({"pubKeys": [alice]}), &image.replace("latest", "absent"), false),
        ] {
            assert_eq!(verifies(entry.clone(), image, ""), expected, "{format}: {image} {entry}");
        }
        // Pinning the digest is the default, and a mutation.
        let pinning = alone(
            "signed",
            native("verify-image-signatures", json!({"signatures": [{"image": "*", "pubKeys": [alice]}]})),
        );
        judge(&pinning, &image, "").exits(1).says("mutation is not allowed inside of policy group");
        judge(&pinning, &by_digest, "").ok();
    }
    let elsewhere =
        native("verify-image-signatures", json!({"signatures": [{"image": "other.example/*", "pubKeys": [alice]}]}));
    judge(&alone("signed", elsewhere), &registry.push_image("unmatched"), "").ok();
    assert_eq!(registry.requests("unmatched"), 0);
}

#[test]
#[ignore = "needs a registry and cosign"]
fn a_private_registry_takes_the_docker_config_and_a_ca() {
    let open = Registry::start("127.0.0.1");
    let (key, image, private) = (open.key("alice"), open.push_image("team/app"), open.behind_password("127.0.0.1"));
    open.sign(&image, "alice", "");
    let configure = |registry: Value| {
        let spec = json!({"level": "Warn", "registries": [registry]});
        private.folder.write(
            "c.json",
            json!({"apiVersion": "kubectl-safeguards.dev/v1", "kind": "DeploymentSafeguards", "spec": spec})
                .to_string(),
        )
    };
    let run = |registry: Value| {
        let input = list([alone("signed", signed(json!({"pubKeys": [key]}))), pod("web").image("shop.example/app")])
            .to_string();
        piped(
            &format!(
                "DOCKER_CONFIG={} kubectl-safeguards dry-run -f - --config {}",
                private.folder.path().display(),
                configure(registry)
            ),
            input,
        )
    };
    let mirrored = json!({"host": "shop.example", "mirror": format!("{}/team", private.host), "ca": private.folder.read("ca.crt")});
    run(mirrored.clone()).exits(2).says("401 Unauthorized. If it is private");
    private
        .folder
        .write("config.json", json!({"auths": {&private.host: {"auth": "YWxpY2U6aHVudGVyMg=="}}}).to_string());
    run(mirrored.clone()).ok();
    run(mirrored.with(json!({"ca": null}))).exits(2).never_says("hunter2");
}

#[test]
#[ignore = "needs a registry and cosign"]
fn no_spelling_of_an_image_escapes_its_glob_or_its_mirror() {
    let registry = Registry::start("127.0.0.1");
    let key = registry.key("alice");
    ["team/app", "library/app"].iter().for_each(|name| _ = registry.push_image(name));
    let digest = registry.crane(&format!("digest {}/team/app", registry.host));
    let mirrors = ["shop.example", "index.docker.io"].map(|host| json!({"host": host, "mirror": registry.host}));
    let spec = json!({"level": "Warn", "registries": mirrors});
    let configuration =
        json!({"apiVersion": "kubectl-safeguards.dev/v1", "kind": "DeploymentSafeguards", "spec": spec});
    let flags = format!("--config {}", registry.folder.write("c.json", configuration.to_string()));
    let judge = |glob: &str, image: &str| {
        let settings = json!({"signatures": [{"image": glob, "pubKeys": [key]}]});
        judge(&alone("signed", native("verify-image-signatures", settings)), image, &flags)
    };
    for (glob, image) in [
        ("shop.example/*", "shop.example:443/team/app"),
        ("shop.example:443/*", "shop.example/team/app"),
        ("Shop.Example/*", "shop.example/team/app"),
        ("shop.example/team/app:*", "shop.example/team/app"),
        ("index.docker.io/team/*", "team/app"),
        ("team/*", "registry-1.docker.io/team/app"),
        ("app*", "docker.io/library/app"),
        ("docker.io/app*", "app"),
        ("docker.io/library/*", "registry-1.docker.io/app"),
        ("app", "app:latest"),
        ("team/app:latest", &format!("team/app:latest@{digest}")),
        ("team/app:*", &format!("team/app@{digest}")),
    ] {
        judge(glob, image).exits(1).says("missing signatures: it has none");
    }
    judge("team/*", "shop.example/team/app").ok();
    judge("team/app:v*", "team/app").ok();
}

/// The registry that the tests can run has neither tokens nor the referrers API, so a front adds them.
#[test]
#[ignore = "needs a registry and cosign"]
fn tokens_and_the_referrers_api_are_used() {
    let registry = Registry::start("127.0.0.1");
    let (key, image, behind) = (registry.key("alice"), registry.push_image("app"), registry.host.clone());
    registry.sign(&image, "alice", "");
    let front = HttpServer::start("127.0.0.1", move |request| {
        let host = request.head.lines().find_map(|line| line.strip_prefix("host: "))?;
        let path = request.path.replace("referrers/sha256:", "manifests/sha256-");
        Some(if path == "/token?scope=repository%3Aapp%3Apull&service=test" {
            ("200 OK".into(), br#"{"token": "ticket"}"#.into())
        } else if !request.head.contains("authorization: bearer ticket") {
            (
                format!("401 Unauthorized\r\nWWW-Authenticate: Bearer realm=\"http://{host}/token\",service=\"test\""),
                Vec::new(),
            )
        } else {
            let accept = "Accept: application/vnd.oci.image.manifest.v1+json,application/vnd.oci.image.index.v1+json";
            let fetched = sh(&format!("curl -sf -H '{accept}' http://{behind}{path}"));
            let is_found = fetched.code == 0 && !request.path.contains("manifests/sha256-");
            (if is_found { "200 OK" } else { "404 Not Found" }.into(), fetched.out.into())
        })
    });
    assert!(verifies(json!({"pubKeys": [key]}), &format!("{}/app", front.address), ""));
    assert_eq!(front.requests().iter().filter(|request| request.path.starts_with("/token")).count(), 1);
}

#[test]
fn a_registry_that_misbehaves_is_an_error_and_never_unsigned() {
    let key = rcgen::KeyPair::generate().unwrap().public_key_pem();
    let unsigned = group("unsigned", "!it()", json!({"it": signed(json!({"pubKeys": [key]}))}));
    let critical =
        json!({"type": "cosign container image signature", "image": {"docker-manifest-digest": sha256(b"{}")}});
    let payload = json!({"critical": critical, "optional": {"padding": "x".repeat(60_000)}}).to_string().into_bytes();
    let server = HttpServer::start("127.0.0.1", move |request| {
        Some(match request.path.split('/').nth(2)? {
            "endless" => ("200 OK".into(), vec![b' '; 2 << 20]),
            "limited" if !request.path.ends_with("latest") => ("429 Too Many Requests".into(), b"private words".into()),
            name @ ("many" | "bulky") if request.path.ends_with(".sig") => {
                let annotations = json!({"dev.cosignproject.cosign/signature": "AAAA"});
                let layer = json!({"mediaType": "application/vnd.dev.cosign.simplesigning.v1+json", "digest": sha256(&payload), "annotations": annotations});
                (
                    "200 OK".into(),
                    json!({"layers": vec![layer; if name == "many" { 101 } else { 5 }]}).to_string().into(),
                )
            }
            "bulky" if request.path.contains("/blobs/") => ("200 OK".into(), payload.clone()),
            _ => ("200 OK".into(), b"{}".into()),
        })
    });
    let forged = format!("forged@sha256:{}", "0".repeat(64));
    for (name, expected) in [
        ("endless", "larger than the limit"),
        ("limited", "429"),
        ("many", "more than 100 signatures"),
        ("bulky", "more than 512 KiB"),
        (&forged, "does not have the digest"),
    ] {
        let run = judge(&unsigned, &format!("{}/{name}", server.address), "")
            .exits(2)
            .says(expected)
            .never_says("private words");
        assert_eq!(run.results()[1]["verdict"], "denied");
    }
}

#[test]
#[ignore = "needs a registry and cosign"]
fn keyless_signatures_are_checked_against_the_trust_root() {
    let (registry, sigstore, stranger, folder) =
        (Registry::start("127.0.0.1"), Sigstore::new(), Sigstore::new(), Folder::new());
    let root = folder.write("root.json", sigstore.trusted_root());
    let (trusting, github) = (format!("--trust-root {root}"), "https://token.actions.githubusercontent.com");
    let workflow = "https://github.com/shop/ci/.github/workflows/sign.yml@refs/heads/main";
    let signer = sigstore.identity(github, workflow, "shop/web");
    let exact = json!({"keyless": [{"issuer": github, "subject": workflow}]});
    let certified = |needs_log: bool| json!({"certificates": [signer.certificate.pem()], "certificateChain": [sigstore.authority.pem()], "requireRekorBundle": needs_log});
    for (format, flags) in FORMATS {
        let image = sigstore.signed_image(&registry, format, &signer, format, 1);
        let identity = format!("--certificate-oidc-issuer {github} --certificate-identity {workflow}");
        // cosign agrees that the material is what Sigstore would issue.
        registry.cosign(&format!("verify --allow-http-registry {flags} --trusted-root {root} {identity} {image}")).ok();
        for (entry, expected) in [
            (exact.clone(), true),
            (json!({"keyless": [{"issuer": "https://other.example", "subject": workflow}]}), false),
            (json!({"keyless": [{"issuer": github, "subject": "someone@example.com"}]}), false),
            (json!({"keylessPrefix": [{"issuer": github, "urlPrefix": "https://github.com/shop"}]}), true),
            (json!({"keylessPrefix": [{"issuer": github, "url_prefix": "https://github.com/sho"}]}), false),
            (json!({"githubActions": {"owner": "shop"}}), true),
            (json!({"githubActions": {"owner": "shop", "repo": "web"}}), true),
            (json!({"githubActions": {"owner": "shop", "repo": "ci"}}), false),
            (json!({"githubActions": {"owner": "other"}}), false),
            (certified(true), true),
        ] {
            assert_eq!(verifies(entry.clone(), &image, &trusting), expected, "{format}: {entry}");
        }
        assert!(!verifies(exact.clone(), &image, ""), "Sigstore's public root does not know this authority");
        let late = sigstore.signed_image(&registry, &format!("{format}-late"), &signer, format, 30);
        let unlogged = stranger.signed_image(&registry, &format!("{format}-unlogged"), &signer, format, 1);
        let foreign = sigstore.signed_image(
            &registry,
            &format!("{format}-foreign"),
            &stranger.identity(github, workflow, "shop/web"),
            format,
            1,
        );
        for image in [&late, &unlogged, &foreign] {
            assert!(
                !verifies(exact.clone(), image, &trusting) && !verifies(certified(true), image, &trusting),
                "{image}"
            );
        }
        assert!(verifies(certified(false), &unlogged, "") && !verifies(certified(false), &foreign, ""));
    }
    let wrong_chain = certified(false).with(json!({"certificateChain": [stranger.authority.pem()]}));
    judge(&alone("a", signed(wrong_chain)), "a:1", "").exits(2).says("certificates[0]: is not issued for code signing");
    judge(&alone("a", signed(exact)), "a:1", "--trust-root Cargo.toml")
        .exits(2)
        .says("not a Sigstore trusted_root.json");
}

/// The sender chooses the image, and so can choose a registry that makes the member fail.
#[test]
fn a_registry_that_refuses_to_answer_admits_nothing_whatever_the_failure_policy() {
    let registry = HttpServer::start("127.0.0.1", |_| Some(("401 Unauthorized".into(), Vec::new())));
    let (folder, image) = (Folder::new(), format!("{}/unsigned:1", registry.address));
    let signer = signed(json!({"githubActions": {"owner": "team"}}));
    let spec = json!({"level": "Warn", "registries": [{"host": registry.address, "insecure": true}]});
    let configuration =
        json!({"apiVersion": "kubectl-safeguards.dev/v1", "kind": "DeploymentSafeguards", "spec": spec});
    let flags = format!("--config {}", folder.write("safeguards.json", configuration.to_string()));
    let lenient = alone("signed", signer).with(json!({"spec": {"failurePolicy": "Ignore"}}));

    let predicted = judge(&lenient, &image, &flags).exits(2).results().remove(1);
    assert_eq!(predicted["verdict"], "denied");
    let server = Server::start(&format!("{flags} --policies {}", folder.write("group.json", lenient.to_string())));
    let answer = server.endpoint.review("/validate/signed", review(&pod("web").image(&image)));
    assert_eq!((&answer["allowed"], &answer["status"]["code"]), (&json!(false), &json!(500)), "{answer}");
    assert!(registry.requests().len() >= 2);
}
