//! Keeps two replicas from auditing at once. The Lease is held only during a pass.

use std::time::Duration;

use cluster::{ApiError, Cluster, IgnoreStatus, Lossless, audit_lease, our_metadata};
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use tokio::time::{Instant, MissedTickBehavior};

pub const LEASE_DURATION: Duration = Duration::from_secs(20);

pub struct HeldLease {
    cluster: Cluster,
    duration: Duration,
    stored: Lossless<Lease>,
}

impl HeldLease {
    /// Returns `None` if another replica holds the Lease, or takes it first.
    pub async fn acquire(cluster: &Cluster, duration: Duration) -> Result<Option<Self>, ApiError> {
        let api = audit_lease(cluster);
        let new = || Lease { metadata: our_metadata(&api.address.name), spec: None }.into();
        let stored = api.get().await?.unwrap_or_else(new);
        if is_held(&stored, duration) {
            return Ok(None);
        }
        // With the usual timeout, the Lease could run out while a renewal hangs and the work goes on.
        let mut lease = Self { cluster: cluster.with_timeout_at_most(duration / 5), duration, stored };
        match lease.renew().await.ignore_status(&[ApiError::CONFLICT])? {
            Some(()) => Ok(Some(lease)),
            None => Ok(None),
        }
    }

    /// Renews the Lease until `work` ends, and then releases it. If the Lease is lost, `work` is cancelled.
    pub async fn hold_during<T>(mut self, work: impl Future<Output = T>) -> Result<T, ApiError> {
        let outcome = tokio::select! {
            outcome = work => outcome,
            error = self.renew_until_lost() => return Err(error),
        };
        // If this fails, the Lease runs out by itself.
        _ = self.write(None).await;
        Ok(outcome)
    }

    async fn renew_until_lost(&mut self) -> ApiError {
        let period = self.duration / 4;
        let mut ticks = tokio::time::interval_at(Instant::now() + period, period);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut has_missed_one = false;
        loop {
            ticks.tick().await;
            match self.renew().await {
                Ok(()) => has_missed_one = false,
                Err(error) if has_missed_one || error.is(ApiError::CONFLICT) => return error,
                Err(_) => has_missed_one = true,
            }
        }
    }

    async fn renew(&mut self) -> Result<(), ApiError> {
        self.write(Some(std::env::var("HOSTNAME").unwrap_or_else(|_| "a replica".into()))).await
    }

    /// Fails with a conflict if another replica has written the Lease since this one did.
    async fn write(&mut self, holder: Option<String>) -> Result<(), ApiError> {
        let spec = self.stored.spec.get_or_insert_default();
        spec.holder_identity = holder;
        spec.renew_time = Some(MicroTime(Timestamp::now()));
        spec.lease_duration_seconds = Some(self.duration.as_secs() as i32);
        self.stored = audit_lease(&self.cluster).save(&self.stored).await?;
        Ok(())
    }
}

/// A `renewTime` far in the future counts as expired too, so that one wrong clock cannot stop all audits.
fn is_held(lease: &Lease, duration: Duration) -> bool {
    let Some(spec) = &lease.spec else { return false };
    let is_recent = |renewed: &MicroTime| Timestamp::now().duration_since(renewed.0).unsigned_abs() < duration;
    spec.holder_identity.is_some() && spec.renew_time.as_ref().is_some_and(is_recent)
}
