//! Keeps two replicas from auditing at once. It is held only during a pass.

use std::time::Duration;

use cluster::{ApiError, Cluster, MANAGED_BY, Tolerate, audit_lease, text};
use jiff::Timestamp;
use serde_json::{Value, json};

const SECONDS: u64 = 20;

pub struct Lease<'l> {
    cluster: &'l Cluster,
    stored: Value,
}

impl<'l> Lease<'l> {
    /// `None` while another replica has it.
    pub async fn take(cluster: &'l Cluster) -> Result<Option<Self>, ApiError> {
        let address = audit_lease();
        let metadata = json!({"name": address.name, "labels": {MANAGED_BY.0: MANAGED_BY.1}});
        let stored = cluster.get(&address).await?.unwrap_or_else(|| json!({"metadata": metadata}));
        let renewed: Option<Timestamp> = text(&stored["spec"]["renewTime"]).parse().ok();
        let is_held = stored["spec"]["holderIdentity"].is_string()
            && renewed
                .is_some_and(|renewed| Timestamp::now().duration_since(renewed).unsigned_abs().as_secs() < SECONDS);
        let mut lease = Self { cluster, stored };
        let is_taken = !is_held && lease.write(true).await.tolerate(&[ApiError::CONFLICT])?.is_some();
        Ok(is_taken.then_some(lease))
    }

    /// `work` is dropped if the lease is lost.
    pub async fn hold_during(mut self, work: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
        let (mut work, mut has_missed) = (std::pin::pin!(work), false);
        let outcome = loop {
            match tokio::time::timeout(Duration::from_secs(SECONDS / 4), &mut work).await {
                Ok(outcome) => break outcome,
                Err(_) => match self.write(true).await {
                    // The lease outlasts one missed renewal.
                    Err(error) if has_missed || error.is(ApiError::CONFLICT) => return Err(error.into()),
                    renewed => has_missed = renewed.is_err(),
                },
            }
        };
        // If this fails, the lease runs out by itself.
        _ = self.write(false).await;
        outcome
    }

    async fn write(&mut self, is_held: bool) -> Result<(), ApiError> {
        let (address, holder) = (audit_lease(), std::env::var("HOSTNAME").unwrap_or_else(|_| "a replica".into()));
        let now = format!("{:.6}", Timestamp::now());
        self.stored["spec"] =
            json!({"holderIdentity": is_held.then_some(holder), "renewTime": now, "leaseDurationSeconds": SECONDS});
        self.stored = match self.stored["metadata"]["resourceVersion"].is_null() {
            true => self.cluster.create(&address, &self.stored).await?,
            false => self.cluster.replace(&address, &self.stored).await?,
        };
        Ok(())
    }
}
