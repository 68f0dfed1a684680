//! Reads a cluster's objects a page at a time, for `dry-run --live`, the preview and audits.

use serde_json::value::RawValue;

use super::cluster_facts;
use super::groups::Groups;
use super::selection::{Selector, judged_types};
use super::tally::Tally;
use crate::cluster::{ApiError, Cluster, Selection, Tolerate};
use crate::config::Policy;
use crate::engine::Context;
use crate::model::object::Object;
use crate::report::{ObjectResult, Report};
use crate::source::Remark;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Question {
    /// What if each object were submitted anew?
    Submitted { wants_manifests: bool, wants_diffs: bool },
    /// How does each object stand as it is?
    Stored,
}

pub struct LiveScan<'c> {
    pub cluster: &'c Cluster,
    pub policy: &'c Policy,
    pub groups: Option<&'c Groups>,
    pub selector: Selector<'c>,
    pub question: Question,
    /// The webhook is about to be installed where the API server does not enforce Pod Security labels.
    pub starts_standing_in: bool,
}

/// Sees each reported object and each Pod, with the result that it is reported under.
pub type Visitor<'v> = &'v mut dyn FnMut(&Object, &ObjectResult, Context);

impl LiveScan<'_> {
    /// `on_page` gets the number of objects that were just read, and of those that are newly known to exist.
    pub async fn run(
        &self,
        on_page: &dyn Fn(usize, usize),
        visit_object: Visitor<'_>,
    ) -> anyhow::Result<Report<'static>> {
        let types = judged_types(self.cluster, self.policy, self.groups).await?;
        let (addresses, mut errors) = (self.selector.addresses(&types)?, Vec::new());
        let mut facts = cluster_facts(self.cluster, [self.selector.namespace], &mut errors).await?;
        facts.is_built_in_admission_off |= self.starts_standing_in;
        self.groups.iter().filter(|groups| !groups.is_empty()).for_each(|groups| groups.set_facts(facts.clone()));
        let context = Context { policy: self.policy, facts: &facts, now: jiff::Timestamp::now() };
        let mut tally = Tally::new(self, context, &types, visit_object);
        for address in &addresses {
            let fields =
                if address.name.is_empty() { String::new() } else { format!("metadata.name={}", address.name) };
            let (mut read, mut known) = (0, 0);
            let visit = |items: &[&RawValue], remaining: usize| {
                items.iter().for_each(|item| tally.add(&address.resource, item.get(), true));
                read += items.len();
                on_page(items.len(), (read + remaining).saturating_sub(known));
                known = known.max(read + remaining);
            };
            let selection = Selection { labels: self.selector.labels, fields: &fields, ..Selection::default() };
            match self
                .cluster
                .for_each_page(&address.collection(), selection, visit)
                .await
                .tolerate(&[ApiError::NOT_FOUND])
            {
                Err(error @ ApiError::Refused { code: ApiError::FORBIDDEN | 410.., .. }) => {
                    errors.push(Remark::general(error.to_string()));
                }
                Err(error) => return Err(error.into()),
                Ok(_) => anyhow::ensure!(read > 0 || address.name.is_empty(), "there is no {address}"),
            }
        }
        let mut report = tally.finish().await?;
        report.errors.extend(errors);
        self.groups.iter().for_each(|groups| groups.add_remarks(&mut report));
        report.errors.sort();
        report.errors.dedup();
        report.results.sort_by(|a, b| (&a.namespace, &a.kind, &a.name).cmp(&(&b.namespace, &b.kind, &b.name)));
        Ok(report)
    }
}
