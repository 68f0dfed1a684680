//! Reads a cluster's objects a page at a time, for `dry-run --live`, the preview and audits.

use serde_json::value::RawValue;

use super::groups::Groups;
use super::selection::{Selector, judged_types};
use super::tally::{Arrival, Tally};
use super::{Extras, Purpose, cluster_facts};
use crate::cluster::{Address, ApiError, Cluster, Selection, Tolerate};
use crate::config::Policy;
use crate::engine::Context;
use crate::model::kind::classify;
use crate::model::object::Object;
use crate::report::{Gap, ObjectResult, Report};
use crate::source::Remark;

pub struct LiveScan<'c> {
    pub cluster: &'c Cluster,
    pub policy: &'c Policy,
    pub groups: Option<&'c Groups>,
    pub selector: Selector<'c>,
    pub purpose: Purpose,
    pub extras: Extras,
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
        let (mut errors, mut gaps): (Vec<Remark>, Vec<Gap>) = Default::default();
        let types = judged_types(self.cluster, self.policy, self.groups, &mut errors).await?;
        let addresses = self.selector.addresses(&types)?;
        let mut facts = cluster_facts(self.cluster, [self.selector.namespace], &mut errors).await?;
        facts.is_built_in_admission_off |= self.starts_standing_in;
        self.groups.iter().filter(|groups| !groups.is_empty()).for_each(|groups| groups.set_facts(facts.clone()));
        let context = Context { policy: self.policy, facts: &facts, now: jiff::Timestamp::now() };
        let mut tally = Tally::new(self, context, &types, visit_object);
        for address in &addresses {
            let Address { resource, name, .. } = address;
            let is_made = classify(resource.group(), &resource.kind, &[]).0.is_derived();
            // A selected workload's Pods need not carry its labels.
            let unselected =
                (is_made && name.is_empty() && !self.selector.labels.is_empty()).then_some(Arrival::Unselected);
            for arrival in [Arrival::Listed].into_iter().chain(unselected) {
                match self.list(address, arrival, &mut tally, on_page).await {
                    Ok(read) => anyhow::ensure!(read > 0 || name.is_empty(), "there is no {address}"),
                    Err(error) => {
                        errors.push(Remark::general(self.cluster.confine(error, &format!("list {address}")).await?));
                        gaps.push(Gap { kind: if is_made { "" } else { &resource.kind }.into(), ..Gap::default() });
                    }
                }
            }
        }
        let mut report = tally.finish().await?;
        report.errors.extend(errors);
        report.gaps = gaps;
        self.groups.iter().for_each(|groups| groups.add_remarks(&mut report));
        report.errors.sort();
        report.errors.dedup();
        report.results.sort_by(|a, b| (&a.namespace, &a.kind, &a.name).cmp(&(&b.namespace, &b.kind, &b.name)));
        Ok(report)
    }

    /// Returns how many objects there were.
    async fn list(
        &self,
        address: &Address,
        arrival: Arrival,
        tally: &mut Tally<'_, '_>,
        on_page: &dyn Fn(usize, usize),
    ) -> Result<usize, ApiError> {
        let fields = if address.name.is_empty() { String::new() } else { format!("metadata.name={}", address.name) };
        let (mut read, mut known) = (0, 0);
        let visit = |items: &[&RawValue], remaining: usize| {
            items.iter().for_each(|item| tally.add(&address.resource, item.get(), arrival));
            read += items.len();
            on_page(items.len(), (read + remaining).saturating_sub(known));
            known = known.max(read + remaining);
        };
        let labels = if arrival == Arrival::Listed { self.selector.labels } else { "" };
        let selection = Selection { labels, fields: &fields, ..Selection::default() };
        self.cluster.for_each_page(&address.collection(), selection, visit).await.tolerate(&[ApiError::NOT_FOUND])?;
        Ok(read)
    }
}
