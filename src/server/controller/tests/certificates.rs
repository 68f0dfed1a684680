use cluster::{Cluster, tls_secret};
use serde_json::json;

use super::api_server::{ApiServer, YEAR};
use crate::controller::rotation::Rotation;

#[tokio::test]
async fn two_replicas_that_issue_a_certificate_at_once_end_with_the_same_one() {
    let ensure = async |cluster: &Cluster| Rotation::new(YEAR).ensure(cluster).await.unwrap();
    for is_renewal in [false, true] {
        for held in 0.. {
            let server = ApiServer::default();
            let address = tls_secret(&server.client()).address;
            if is_renewal {
                // A certificate that cannot be used is renewed in the same way as one that is about to expire.
                server.put(
                    &address,
                    json!({"metadata": {"name": address.name}, "data": {"tls.crt": "", "theirs": "AA=="}}),
                );
            }
            let writes_before = server.history(&address).len();
            let Some((slow, quick)) = server.interleave(held, ensure, ensure).await else {
                assert!(held > 0);
                break;
            };
            assert_eq!(slow.leaf(), quick.leaf(), "request {held}");
            assert_eq!(server.history(&address).len(), writes_before + 1, "request {held}");
            assert_eq!(server.get(&address).unwrap()["data"]["theirs"] == "AA==", is_renewal);
        }
    }
}
