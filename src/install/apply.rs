//! Creates and updates an installation. Every step can be repeated, so a run that was cut short is finished by the next.

use std::time::{Duration, Instant};

use admission::config::{FailurePolicy, Fields, Spec};
use anyhow::{Context, ensure};
use cluster::{ApiError, GroupDefinitions, OPERATION, Operation, Settings, Tolerate, is_ours, past_conflicts};
use serde_json::{Value, json};

use super::rollout::condition;
use super::{Hosting, Installer, Manifest, POLL, installation};

const MAX_SETTLING: Duration = Duration::from_secs(120);

impl Installer<'_> {
    pub async fn create(&self, fields: &Fields, hosting: &Hosting) -> anyhow::Result<Settings> {
        self.apply_manifests(hosting).await?;
        let mut resource = Settings::manifest(fields);
        let failure_policy = fields.get("failurePolicy").filter(|_| self.timeout.is_some());
        if failure_policy.is_some() {
            // Failing closed on a webhook that the control plane turns out not to reach would lock the cluster.
            resource["spec"]["failurePolicy"] = json!(FailurePolicy::Ignore);
        }
        if self.timeout.is_some() {
            resource["metadata"]["annotations"] = json!({OPERATION: Operation::Creating});
        }
        // The Pods come first: without a configuration they register nothing.
        let unfinished =
            "This run registered nothing. Run `create` again to finish, or `delete` to remove what it made";
        self.await_pods().await.map_err(|error| anyhow::anyhow!("{error:#}\n{unfinished}"))?;
        self.progress.step("Registering the webhook");
        let settings = self.store(resource).await?;
        self.await_in_force(&settings, false).await?;
        if let Some(wanted) = failure_policy.filter(|wanted| **wanted != settings.0["spec"]["failurePolicy"]) {
            let closed = self.cluster.patch(&Settings::address(), &json!({"spec": {"failurePolicy": wanted}})).await?;
            self.await_in_force(&Settings(closed), false).await?;
        }
        let finished = json!({"metadata": {"annotations": {OPERATION: null}}});
        Ok(Settings(self.cluster.patch(&Settings::address(), &finished).await?))
    }

    /// Replaces whatever an interrupted run left.
    async fn store(&self, mut resource: Value) -> Result<Settings, ApiError> {
        let write = async || match Settings::read(self.cluster).await? {
            Some(left) => {
                resource["metadata"]["resourceVersion"] = left.0["metadata"]["resourceVersion"].clone();
                self.cluster.replace(&Settings::address(), &resource).await
            }
            None => self.cluster.create(&Settings::address(), &resource).await,
        };
        past_conflicts(write).await.map(Settings)
    }

    /// Applies `edit` to the stored spec, again from the start if somebody else got in between.
    pub async fn update(&self, edit: impl Fn(&Settings) -> anyhow::Result<Fields>) -> anyhow::Result<Settings> {
        self.progress.step("Storing the configuration");
        let settings = loop {
            let stored = Settings::require(self.cluster).await?;
            let fields = edit(&stored)?;
            let fails_closed = |fields: &Fields| Spec::from_fields(fields).is_ok_and(|spec| spec.fails_closed());
            if fails_closed(&fields) && !fails_closed(&stored.fields()) && !stored.is_suspended() {
                let refusal = "failing closed needs a webhook that answers, and this one does not. Nothing was changed";
                self.await_in_force(&stored, false)
                    .await
                    .ok()
                    .with_context(|| format!("{refusal}.\n`kubectl safeguards show` says why"))?;
            }
            if let Some(settings) = stored.write_spec(self.cluster, &fields).await.tolerate(&[ApiError::CONFLICT])? {
                break settings;
            }
        };
        self.await_in_force(&settings, true).await?;
        Ok(settings)
    }

    /// Rolls the Pods over to `hosting`, and back to `previous` if the new ones do not start.
    pub async fn rehost(&self, hosting: &Hosting, previous: Option<&Hosting>) -> anyhow::Result<()> {
        self.apply_manifests(hosting).await?;
        let Err(error) = self.await_pods().await else { return Ok(()) };
        let Some(previous) = previous else { return Err(error) };
        self.apply_manifests(previous).await.with_context(|| format!("{error:#}\nGoing back failed too"))?;
        anyhow::bail!("{error:#}\nThe webhook is back on its previous image, and the configuration is unchanged")
    }

    async fn apply_manifests(&self, hosting: &Hosting) -> anyhow::Result<()> {
        self.progress.step("Applying the manifests");
        let has_kubewarden = GroupDefinitions::read(self.cluster).await? == GroupDefinitions::Foreign;
        for manifest in installation(hosting)?.into_iter().filter(|it| !(has_kubewarden && it.is_for_groups())) {
            let is_container = manifest.is("Namespace") || manifest.is("CustomResourceDefinition");
            // An earlier `delete` may still be emptying it.
            let is_staying =
                |stored: Option<&Value>| stored.is_none_or(|stored| stored["metadata"]["deletionTimestamp"].is_null());
            let stored = if is_container { self.await_object(&manifest, "go away", is_staying).await? } else { None };
            // A namespace that the user made, perhaps for a pull secret, stays theirs.
            if !(manifest.is("Namespace") && stored.is_some_and(|stored| !is_ours(&stored))) {
                self.cluster.apply(&manifest.address, &manifest.object, false).await?;
            }
            if manifest.is("CustomResourceDefinition") {
                self.await_object(&manifest, "be served", |crd| {
                    crd.is_some_and(|crd| condition(crd, "Established", "True").is_some())
                })
                .await?;
            }
        }
        Ok(())
    }

    pub(super) async fn await_object(
        &self,
        manifest: &Manifest,
        goal: &str,
        is_reached: impl Fn(Option<&Value>) -> bool,
    ) -> anyhow::Result<Option<Value>> {
        let (started, address) = (Instant::now(), &manifest.address);
        loop {
            let stored = self.cluster.get(address).await?;
            if is_reached(stored.as_ref()) {
                return Ok(stored);
            }
            ensure!(
                started.elapsed() < self.timeout.unwrap_or(MAX_SETTLING),
                "{address} did not {goal} in time. See `kubectl describe {} {}`, then run this again",
                address.resource.plural,
                address.name
            );
            tokio::time::sleep(POLL).await;
        }
    }
}
