use std::future::{pending, ready};
use std::time::Duration;

use cluster::{ApiError, Cluster, audit_lease};
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::api_server::{ApiServer, Fate};
use crate::controller::audit::lease::{HeldLease, LEASE_DURATION};

/// For the tests that wait for renewals.
const SHORT: Duration = Duration::from_secs(4);
/// Acquiring takes a read and a write, which are requests 0 and 1.
const FIRST_RENEWAL: usize = 2;

async fn acquire(cluster: &Cluster) -> Option<HeldLease> {
    HeldLease::acquire(cluster, LEASE_DURATION).await.unwrap()
}

async fn acquire_short(cluster: &Cluster) -> HeldLease {
    HeldLease::acquire(cluster, SHORT).await.unwrap().unwrap()
}

#[tokio::test]
async fn the_lease_has_one_holder() {
    let released = json!({"renewTime": "2020-01-01T00:00:00.000000Z"});
    let expired = json!({"renewTime": "2020-01-01T00:00:00.000000Z", "holderIdentity": "a dead replica"});
    for spec in [None, Some(released), Some(expired)] {
        for held in 0.. {
            let server = ApiServer::default();
            let address = audit_lease(&server.client()).address;
            if let Some(spec) = &spec {
                server.put(&address, json!({"metadata": {"name": address.name}, "spec": spec}));
            }
            let Some((slow, quick)) = server.interleave(held, acquire, acquire).await else {
                assert!(held > 0);
                break;
            };
            assert!(slow.is_none() && quick.is_some(), "{spec:?}, request {held}");
        }
    }
}

#[tokio::test]
async fn the_lease_is_free_once_the_work_ends() {
    let cluster = ApiServer::default().client();
    let lease = acquire(&cluster).await.unwrap();
    assert!(lease.hold_during(acquire(&cluster)).await.unwrap().is_none());
    assert!(acquire(&cluster).await.is_some());
}

#[tokio::test]
async fn the_work_survives_renewals_that_fail_one_at_a_time() {
    let server = ApiServer::default();
    let is_missed = |number| number == FIRST_RENEWAL || number == FIRST_RENEWAL + 2;
    let cluster = server.client_with(move |number| ready(if is_missed(number) { Fate::Fails } else { Fate::Served }));
    let until_renewed_twice = async {
        while server.history(&audit_lease(&cluster).address).len() < 3 {
            sleep(Duration::from_millis(10)).await;
        }
    };
    acquire_short(&cluster).await.hold_during(until_renewed_twice).await.unwrap();
}

#[tokio::test]
async fn the_work_is_cancelled_before_the_lease_expires_if_renewals_hang() {
    let fate = |number| ready(if number < FIRST_RENEWAL { Fate::Served } else { Fate::Hangs });
    let lease = acquire_short(&ApiServer::default().client_with(fate)).await;
    let outcome = timeout(SHORT, lease.hold_during(pending::<()>())).await;
    assert!(matches!(outcome, Ok(Err(ApiError::Unreachable { .. }))), "{outcome:?}");
}

#[tokio::test]
async fn the_work_is_cancelled_at_the_first_renewal_after_another_replica_takes_the_lease() {
    let server = ApiServer::default();
    // A second renewal would hang, and end in another error.
    let cluster = server.client_with(|number| ready(if number <= FIRST_RENEWAL { Fate::Served } else { Fate::Hangs }));
    let address = audit_lease(&cluster).address;
    let lease = acquire_short(&cluster).await;
    server.edit(&address, |lease| lease["spec"]["holderIdentity"] = "another".into());
    let error = lease.hold_during(pending::<()>()).await.unwrap_err();
    assert!(error.is(ApiError::CONFLICT), "{error}");
    assert_eq!(server.get(&address).unwrap()["spec"]["holderIdentity"], "another");
}
