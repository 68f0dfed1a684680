use cluster::registration::{self, Phase, Registration, Webhook, Writer};
use cluster::{ApiError, Cluster, DeploymentSafeguards, IgnoreStatus, items, text};
use serde_json::{Value, json};

use super::api_server::ApiServer;
use crate::controller::groups::{GroupController, Registrar};
use crate::webhook::State;

async fn replica(cluster: &Cluster) -> bool {
    registration::reconcile(cluster, Writer::Server { is_reachable: true }).await.unwrap()
}

async fn cli(cluster: &Cluster) -> bool {
    registration::reconcile(cluster, Writer::Cli).await.unwrap()
}

/// A cluster whose registrations are at generation 1.
async fn registered(spec: Value) -> ApiServer {
    let server = ApiServer::with_spec(spec).await;
    assert!(replica(&server.client()).await);
    server
}

/// The generation of the configuration that each version of a registration was made from. A deletion is `None`.
fn generations(server: &ApiServer, phase: Phase) -> Vec<Option<i64>> {
    let generation = |registration: &Value| {
        let path = text(&registration["webhooks"][0]["clientConfig"]["service"]["path"]);
        path.rsplit('/').nth(1)?.parse().ok()
    };
    server.history(&phase.address()).iter().map(generation).collect()
}

/// The guard on AKS's label always does, so it does not count.
fn fails_closed(registration: &Value) -> bool {
    let is_guard = |webhook: &Value| text(&webhook["name"]).starts_with("namespaces.");
    items(&registration["webhooks"]).iter().any(|webhook| webhook["failurePolicy"] == "Fail" && !is_guard(webhook))
}

#[tokio::test]
async fn a_slow_replica_neither_overwrites_nor_deletes_a_newer_registration() {
    for stale_spec in [json!({"level": "Warn"}), json!({"level": "Enforce", "suspended": true})] {
        for held in 0.. {
            let server = registered(json!({"level": "Enforce"})).await;
            server.set_spec(stale_spec.clone());
            let quick_replica = async |cluster: &Cluster| {
                server.set_spec(json!({"level": "Enforce"}));
                replica(cluster).await
            };
            if server.interleave(held, replica, quick_replica).await.is_none() {
                assert!(held > 0);
                break;
            }
            for phase in Phase::BOTH {
                let history = generations(&server, phase);
                let from_newest: Vec<_> = history.iter().skip_while(|generation| **generation != Some(3)).collect();
                assert_eq!(from_newest, [&Some(3)], "{stale_spec}, request {held}: {history:?}");
            }
        }
    }
}

#[tokio::test]
async fn a_slow_replica_does_not_delete_a_newer_registration_of_groups() {
    let address = registration::groups::address();
    let register_group = async |cluster: &Cluster, name: &str| {
        let registration = Registration::read(cluster, address.clone()).await.unwrap();
        let owner = DeploymentSafeguards::require(cluster).await.unwrap();
        registration.write(&owner, vec![Webhook { name: name.into(), ..Webhook::default() }]).await.unwrap();
    };
    let group = cluster::types::CLUSTER_GROUP.at("", "new");
    // Both of these remove the groups' registration while the safeguards are suspended.
    for is_registrar in [true, false] {
        for held in 0.. {
            let server = ApiServer::with_spec(json!({"level": "Warn", "suspended": true})).await;
            server.edit(&DeploymentSafeguards::address(), |stored| stored["status"] = json!({"policyGroups": "Ours"}));
            register_group(&server.client(), "old").await;
            let slow_replica = async |cluster: &Cluster| {
                if is_registrar {
                    let passed = Registrar::new(&GroupController::default(), cluster, &State::default()).pass().await;
                    passed.ignore_status(&[ApiError::CONFLICT]).unwrap();
                } else {
                    replica(cluster).await;
                }
            };
            let quick_replica = async |cluster: &Cluster| {
                server.set_spec(json!({"level": "Warn"}));
                server.put(&group, json!({"metadata": {"name": "new"}, "spec": {}}));
                register_group(cluster, "new").await;
            };
            if server.interleave(held, slow_replica, quick_replica).await.is_none() {
                assert!(held > 0);
                break;
            }
            assert_eq!(server.get(&address).unwrap_or_default()["webhooks"][0]["name"], "new", "request {held}");
        }
    }
}

#[tokio::test]
async fn a_registration_created_from_a_stale_configuration_is_corrected_in_the_same_pass() {
    let changes = [(json!({"level": "Enforce"}), Some(2)), (json!({"level": "Enforce", "suspended": true}), None)];
    for (new_spec, expected) in changes {
        for held in 0.. {
            let server = ApiServer::with_spec(json!({"level": "Enforce", "failurePolicy": "Fail"})).await;
            let quick_replica = async |cluster: &Cluster| {
                server.set_spec(new_spec.clone());
                replica(cluster).await
            };
            if server.interleave(held, replica, quick_replica).await.is_none() {
                assert!(held > 0);
                break;
            }
            for phase in Phase::BOTH {
                let history = generations(&server, phase);
                assert_eq!(history.last().copied().flatten(), expected, "request {held}: {history:?}");
            }
        }
    }
}

#[tokio::test]
async fn the_cli_opens_a_registration_and_never_closes_or_creates_one() {
    let open = json!({"level": "Enforce"});
    let closed = json!({"level": "Enforce", "failurePolicy": "Fail"});
    let validating = Phase::Validate.address();

    let server = ApiServer::with_spec(open.clone()).await;
    assert!(!cli(&server.client()).await);
    assert_eq!(server.get(&validating), None);

    let server = registered(open.clone()).await;
    server.set_spec(closed.clone());
    assert!(!cli(&server.client()).await);
    assert!(!fails_closed(&server.get(&validating).unwrap()));
    replica(&server.client()).await;
    assert!(fails_closed(&server.get(&validating).unwrap()));
    server.set_spec(open);
    assert!(cli(&server.client()).await);
    assert!(!fails_closed(&server.get(&validating).unwrap()));
}

#[tokio::test]
async fn a_slow_cli_does_not_close_a_registration_that_another_has_opened() {
    for held in 0.. {
        let server = registered(json!({"level": "Enforce", "failurePolicy": "Fail"})).await;
        server.set_spec(json!({"level": "Enforce", "failurePolicy": "Fail", "excludedNamespaces": ["a"]}));
        let reopen = async |cluster: &Cluster| {
            server.set_spec(json!({"level": "Enforce"}));
            cli(cluster).await
        };
        if server.interleave(held, cli, reopen).await.is_none() {
            assert!(held > 0);
            break;
        }
        for phase in Phase::BOTH {
            let history = server.history(&phase.address());
            let mut once_open = history.iter().skip_while(|version| fails_closed(version)).peekable();
            assert!(once_open.peek().is_some() && !once_open.any(fails_closed), "request {held}");
        }
    }
}

#[tokio::test]
async fn additions_by_others_are_not_drift_and_survive_a_rewrite() {
    let server = registered(json!({"level": "Enforce"})).await;
    let address = Phase::Validate.address();
    server.edit(&address, |registration| {
        registration["metadata"]["labels"]["team"] = "platform".into();
        registration["futureField"] = 1.into();
        registration["webhooks"][0]["futureDefault"] = 2.into();
        for webhook in registration["webhooks"].as_array_mut().unwrap() {
            let mut expressions = items(&webhook["namespaceSelector"]["matchExpressions"]).to_vec();
            expressions.push(json!({"key": "control-plane", "operator": "DoesNotExist"}));
            webhook["namespaceSelector"]["matchExpressions"] = expressions.into();
        }
    });
    assert!(!replica(&server.client()).await);

    server.edit(&address, |registration| registration["webhooks"][0]["timeoutSeconds"] = 30.into());
    assert!(replica(&server.client()).await);
    let registration = server.get(&address).unwrap();
    assert_eq!(registration["webhooks"][0]["timeoutSeconds"], 3);
    assert_eq!(registration["metadata"]["labels"]["team"], "platform");
    assert_eq!(registration["futureField"], 1);
    assert_eq!(registration["webhooks"][0]["futureDefault"], 2);
    assert!(!replica(&server.client()).await);
}
