use cluster::{Cluster, DeploymentSafeguards, GroupStatus, Reason, StoredGroup, types};
use serde_json::json;

use super::api_server::ApiServer;
use crate::controller::status::record_readiness;

#[tokio::test]
async fn a_slow_status_write_undoes_neither_a_newer_status_nor_an_audit() {
    let address = DeploymentSafeguards::address();
    let record = async |cluster: &Cluster| record_readiness(cluster).await.unwrap();
    for held in 0.. {
        let server = ApiServer::with_spec(json!({"level": "Warn"})).await;
        let quick_replica = async |cluster: &Cluster| {
            server.set_spec(json!({"level": "Enforce"}));
            server.edit(&address, |stored| stored["status"]["audit"] = json!({"judged": 5, "futureField": 1}));
            record(cluster).await;
        };
        if server.interleave(held, record, quick_replica).await.is_none() {
            assert!(held > 0);
            break;
        }
        let status = &server.get(&address).unwrap()["status"];
        assert_eq!(status["observedGeneration"], 2, "request {held}");
        assert_eq!(status["lastValidSpec"], json!({"level": "Enforce"}), "request {held}");
        assert_eq!(status["audit"], json!({"judged": 5, "futureField": 1}), "request {held}");
    }
}

#[tokio::test]
async fn a_status_that_is_current_is_not_written_again() {
    let server = ApiServer::with_spec(json!({"level": "Warn"})).await;
    for _ in 0..2 {
        record_readiness(&server.client()).await.unwrap();
    }
    // One write created the resource, and one gave it a status.
    assert_eq!(server.history(&DeploymentSafeguards::address()).len(), 2);
}

#[tokio::test]
async fn a_groups_status_is_written_once_and_not_over_a_newer_one() {
    let server = ApiServer::default();
    let cluster = server.client();
    let address = types::CLUSTER_GROUP.at("", "a");
    server.put(&address, json!({"metadata": {"name": "a"}, "spec": {"mode": "protect"}}));
    let read = async || StoredGroup::list(&cluster).await.unwrap().remove(0);
    let active = GroupStatus { reason: Reason::Active, message: "Running".into(), is_registered: true };

    let stale = read().await;
    stale.write_status(&cluster, &active).await.unwrap();
    stale.write_status(&cluster, &GroupStatus::unregistered(Reason::Loading, "Loading")).await.unwrap();
    assert_eq!(read().await.status(), Some(active.clone()));
    read().await.write_status(&cluster, &active).await.unwrap();
    assert_eq!(server.history(&address).len(), 2);
}
