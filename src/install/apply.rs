//! Creates and updates an installation. Every step can be repeated, so a run that was cut short is finished by the next.

use std::time::{Duration, Instant};

use admission::config::{FailurePolicy, Fields, Spec};
use cluster::{ApiError, DeploymentSafeguards, GroupDefinitions, UnfinishedCommand, items, retry_on_conflict};
use serde_json::{Value, json};

use crate::installation::has_our_label;
use crate::wait_in_force::IfWebhookIsDead;
use crate::{Hosting, InstallError, Installer, Manifest, POLL_INTERVAL, installation};

const FAILURE_POLICY: &str = "failurePolicy";
/// Some waits cannot be skipped, such as for a CRD to be served. This limits them when there is no timeout.
const MAX_REQUIRED_WAIT: Duration = Duration::from_secs(120);

impl Installer<'_> {
    pub async fn create(&self, spec: &Fields, hosting: &Hosting) -> Result<DeploymentSafeguards, InstallError> {
        self.apply_manifests(hosting).await?;
        // The Pods come first, because without a configuration they register nothing.
        self.wait_for_pods().await.map_err(|error| InstallError::CreateUnfinished(error.into()))?;
        self.progress.step("Registering the webhook");
        let mut first = DeploymentSafeguards::new(spec.clone());
        if self.timeout.is_some() {
            let marker = (UnfinishedCommand::ANNOTATION.into(), UnfinishedCommand::Create.annotation_value().into());
            first.metadata.annotations = Some([marker].into());
            // Failing closed on a webhook that the control plane cannot reach would lock the cluster. So it fails
            // open until it has answered.
            if let Some(policy) = first.spec.get_mut(FAILURE_POLICY) {
                *policy = json!(FailurePolicy::Ignore);
            }
        }
        let stored = self.overwrite(first).await?;
        self.wait_until_in_force(&stored, IfWebhookIsDead::Fail).await?;

        let api = DeploymentSafeguards::api(self.cluster);
        if let Some(wanted) = spec.get(FAILURE_POLICY)
            && stored.spec.get(FAILURE_POLICY) != Some(wanted)
        {
            let closed = api.merge_patch(&json!({"spec": {FAILURE_POLICY: wanted}})).await?;
            self.wait_until_in_force(&closed, IfWebhookIsDead::Fail).await?;
        }
        Ok(api.merge_patch(&json!({"metadata": {"annotations": {UnfinishedCommand::ANNOTATION: null}}})).await?)
    }

    /// Creates the resource, or replaces the one that an interrupted run left.
    async fn overwrite(&self, mut safeguards: DeploymentSafeguards) -> Result<DeploymentSafeguards, ApiError> {
        retry_on_conflict(async || {
            let existing = DeploymentSafeguards::read(self.cluster).await?;
            safeguards.metadata.resource_version = existing.and_then(|existing| existing.metadata.resource_version);
            DeploymentSafeguards::api(self.cluster).save(&safeguards).await
        })
        .await
    }

    /// Stores the spec that `edit` makes of the stored resource. After a conflict, it calls `edit` again.
    pub async fn update<E: From<InstallError>>(
        &self,
        edit: impl Fn(&DeploymentSafeguards) -> Result<Fields, E>,
    ) -> Result<DeploymentSafeguards, E> {
        self.progress.step("Storing the configuration");
        // The outer result is the API server's, and the inner one says whether the edit was allowed.
        let outcome = retry_on_conflict(async || {
            let mut safeguards = DeploymentSafeguards::require(self.cluster).await?;
            safeguards.spec = match self.checked_edit(&safeguards, &edit).await {
                Ok(spec) => spec,
                Err(refusal) => return Ok(Err(refusal)),
            };
            DeploymentSafeguards::api(self.cluster).save(&safeguards).await.map(Ok)
        });
        let updated = outcome.await.map_err(InstallError::Api)??;
        self.wait_until_in_force(&updated, IfWebhookIsDead::AcceptWarn).await?;
        Ok(updated)
    }

    /// Refuses an edit that starts to fail closed, unless the webhook answers now.
    async fn checked_edit<E: From<InstallError>>(
        &self,
        stored: &DeploymentSafeguards,
        edit: impl Fn(&DeploymentSafeguards) -> Result<Fields, E>,
    ) -> Result<Fields, E> {
        let edited = edit(stored)?;
        let fails_closed = |spec: &Fields| Spec::from_fields(spec).is_ok_and(|spec| spec.fails_closed());
        if fails_closed(&edited) && !fails_closed(&stored.spec) && !stored.is_suspended() {
            self.wait_until_in_force(stored, IfWebhookIsDead::Fail)
                .await
                .map_err(|_| InstallError::CannotFailClosed)?;
        }
        Ok(edited)
    }

    /// Rolls the Pods over to `hosting`, and back to `previous` if the new ones do not start.
    pub async fn rehost(&self, hosting: &Hosting, previous: Option<&Hosting>) -> Result<(), InstallError> {
        self.apply_manifests(hosting).await?;
        let Err(error) = self.wait_for_pods().await else { return Ok(()) };
        let Some(previous) = previous else { return Err(error) };
        match self.apply_manifests(previous).await {
            Ok(()) => Err(InstallError::RolledBack(error.into())),
            Err(cause) => Err(InstallError::RollbackFailed { rollout: error.into(), source: cause.into() }),
        }
    }

    async fn apply_manifests(&self, hosting: &Hosting) -> Result<(), InstallError> {
        self.progress.step("Applying the manifests");
        let mut manifests = installation(hosting);
        if GroupDefinitions::read(self.cluster).await? == GroupDefinitions::Foreign {
            manifests.retain(|manifest| !manifest.is_for_groups());
        }
        for manifest in &manifests {
            let is_crd = manifest.is("CustomResourceDefinition");
            if is_crd || manifest.is("Namespace") {
                // An earlier `delete` may still be emptying it.
                let existing =
                    self.wait_for_object(manifest, "go away", |found| !found.is_some_and(is_terminating)).await?;
                // A namespace that the user made, perhaps for a pull secret, stays theirs.
                if !is_crd && existing.is_some_and(|namespace| !has_our_label(&namespace)) {
                    continue;
                }
            }
            match self.cluster.apply(&manifest.address, &manifest.object).await {
                Err(refusal) if manifest.is("Deployment") && refusal.is_from_admission() => {
                    self.apply_without_tolerations(manifest, refusal).await?;
                }
                outcome => outcome?,
            }
            if is_crd {
                self.wait_for_object(manifest, "be served", |found| found.is_some_and(is_established)).await?;
            }
        }
        Ok(())
    }

    /// AKS Automatic keeps its system Nodes for itself, and refuses a workload that tolerates their taint.
    async fn apply_without_tolerations(&self, deployment: &Manifest, refusal: ApiError) -> Result<(), ApiError> {
        let mut object = deployment.object.clone();
        object["spec"]["template"]["spec"]["tolerations"] = json!([]);
        if self.cluster.apply(&deployment.address, &object).await.is_err() {
            return Err(refusal);
        }
        self.progress.warn(&format!("the webhook runs without tolerations, since the cluster refuses them: {refusal}"));
        Ok(())
    }

    /// Polls until `is_reached` holds, and returns the object as it is then. `goal` completes "… did not …".
    pub(crate) async fn wait_for_object(
        &self,
        manifest: &Manifest,
        goal: &'static str,
        is_reached: impl Fn(Option<&Value>) -> bool,
    ) -> Result<Option<Value>, InstallError> {
        let started = Instant::now();
        loop {
            let found = self.cluster.get(&manifest.address).await?;
            if is_reached(found.as_ref()) {
                return Ok(found);
            }
            if started.elapsed() >= self.timeout.unwrap_or(MAX_REQUIRED_WAIT) {
                return Err(InstallError::ObjectTimedOut { address: manifest.address.clone().into(), goal });
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }
}

fn is_terminating(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

fn is_established(crd: &Value) -> bool {
    let conditions = items(&crd["status"]["conditions"]);
    conditions.iter().any(|condition| condition["type"] == "Established" && condition["status"] == "True")
}
