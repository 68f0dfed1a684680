//! Reads a cluster's objects a page at a time, for `dry-run --live`, the preview and audits.

use admission::config::Configuration;
use admission::{Chain, Context, Snapshot, UserInfo};
use bumpalo::Bump;
use cluster::{Address, ApiError, Cluster, IgnoreStatus, ListOptions};
use model::kind::classify;
use model::node::Node;
use model::object::Object;
use report::{Gap, ObjectResult, Report};
use serde_json::value::RawValue;
use source::Diagnostic;

use crate::collector::{Collector, IfOwnerMissing, Judge};
use crate::groups::PolicyGroups;
use crate::questions::LiveCluster;
use crate::selection::{Selector, judged_types};
use crate::{Purpose, ResultOptions, ScanError, User, policies, read_cluster_state};

pub struct LiveScan<'c> {
    pub cluster: &'c Cluster,
    pub config: &'c Configuration,
    pub groups: &'c PolicyGroups,
    pub selector: Selector<'c>,
    pub purpose: Purpose,
    pub options: ResultOptions,
    /// The webhook is about to be installed where the API server does not enforce Pod Security labels.
    pub will_replace_psa_plugin: bool,
}

/// An object that has a result, or one that such an object has made and that is in use.
pub struct Visit<'v, 'a> {
    pub object: &'v Object<'a>,
    /// The object as it would be stored, if it were submitted anew.
    pub mutated: Node<'a>,
    /// The result that it is reported under.
    pub result: &'v ObjectResult<'static>,
    /// Whether the result is that of the workload which made the object, and not its own.
    pub is_child_of_result: bool,
    pub user: UserInfo<'a>,
    pub context: &'v Context<'a>,
}

/// Gets the number of objects that were just read, and of those that are newly known to exist.
pub type OnPage<'p> = &'p dyn Fn(usize, usize);

impl LiveScan<'_> {
    pub async fn run(&self, on_page: OnPage<'_>, visitor: &mut dyn FnMut(Visit)) -> Result<Report<'static>, ScanError> {
        let is_preview = self.purpose == Purpose::Preview;
        let mut errors: Vec<Diagnostic> = Vec::new();
        let groups_to_list = if is_preview { None } else { Some(self.groups) };
        let types = judged_types(self.cluster, self.config, groups_to_list, &mut errors).await?;
        let addresses = self.selector.addresses(&types)?;
        let mut state = read_cluster_state(self.cluster, [self.selector.namespace], &mut errors).await?;
        state.is_built_in_admission_off |= self.will_replace_psa_plugin;
        self.groups.add_api_types(&mut state);
        // Of all policies, only groups look at the user who asks about a stored object.
        let user = if self.groups.is_empty() { User::default() } else { User::of(self.cluster).await? };
        let user_arena = Bump::new();
        let policies = if is_preview { policies::of_webhook(self.groups) } else { policies::of_cluster(self.groups) };
        let judge = Judge {
            scan: self,
            chain: Chain(&policies),
            environment: &LiveCluster::new(Snapshot::new(state), Some(self.cluster)),
            user: user.info(&user_arena),
            types: &types,
        };

        let mut collector = Collector::new(judge, visitor);
        let mut gaps: Vec<Gap> = Vec::new();
        for address in &addresses {
            let resource = &address.resource;
            let is_made_by_workloads = classify(resource.group(), &resource.kind, &[]).0.is_derived();
            let mut listed =
                self.list(address, self.selector.labels, IfOwnerMissing::Wait, &mut collector, on_page).await;
            if listed.is_ok() && is_made_by_workloads && address.name.is_empty() && !self.selector.labels.is_empty() {
                // A selected workload's Pods need not carry its labels.
                listed = self.list(address, "", IfOwnerMissing::Skip, &mut collector, on_page).await;
            }
            match listed {
                Ok(0) if !address.name.is_empty() => return Err(ScanError::NotFound(address.to_string())),
                Ok(_) => {}
                Err(error) => {
                    errors.push(Diagnostic::general(
                        self.cluster.describe_partial_failure(error, &format!("list {address}")).await?,
                    ));
                    // Findings in a Pod stand under a workload of any kind.
                    let kind = if is_made_by_workloads { String::new() } else { resource.kind.to_string() };
                    gaps.push(Gap { kind, ..Gap::default() });
                }
            }
        }

        let mut report = collector.finish().await?;
        report.errors.extend(errors);
        report.gaps = gaps;
        if !is_preview {
            self.groups.add_diagnostics(&mut report);
        }
        report.errors.sort();
        report.errors.dedup();
        report.results.sort_by(|a, b| (&a.namespace, &a.kind, &a.name).cmp(&(&b.namespace, &b.kind, &b.name)));
        Ok(report)
    }

    /// Returns how many objects there were.
    async fn list(
        &self,
        address: &Address,
        labels: &str,
        if_owner_missing: IfOwnerMissing,
        collector: &mut Collector<'_>,
        on_page: OnPage<'_>,
    ) -> Result<usize, ApiError> {
        let fields = if address.name.is_empty() { String::new() } else { format!("metadata.name={}", address.name) };
        let mut read = 0;
        let mut known = 0;
        let add_page = |items: &[&RawValue], remaining: usize| {
            for item in items {
                collector.add(&address.resource, item.get(), if_owner_missing);
            }
            read += items.len();
            on_page(items.len(), (read + remaining).saturating_sub(known));
            known = known.max(read + remaining);
        };
        let selection = ListOptions { labels, fields: &fields, ..ListOptions::default() };
        self.cluster
            .for_each_page(&address.collection(), selection, add_page)
            .await
            .ignore_status(&[ApiError::NOT_FOUND])?;
        Ok(read)
    }
}
