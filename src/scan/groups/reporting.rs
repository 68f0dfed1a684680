//! A group's finding, as a report has it.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::GroupFinding;
use crate::cluster::{items, text};
use crate::model::node::Node;
use crate::model::object::Object;
use crate::model::path::{FieldPath, Segment};
use crate::model::pod::Role;
use crate::report::{ReportedFinding, RuleId};
use crate::source::Source;

const HIDDEN: &str = "[hidden]";
/// A shorter value is no secret, and hiding it would garble the words around it.
const MIN_HIDDEN: usize = 5;

pub fn reported(mut findings: Vec<GroupFinding>, object: &Object, source: Option<&Source>) -> Vec<ReportedFinding> {
    let from_modules = findings.iter_mut().filter(|finding| finding.is_from_module);
    let texts =
        from_modules.flat_map(|it| it.causes.iter_mut().map(|cause| &mut cause.message).chain([&mut it.message]));
    hide_private_values(texts, object);
    let report = |it: GroupFinding| {
        let (words, path) = ([it.message.into(), it.remedy.into()], path_in(object.node, &it.pointer));
        let finding = ReportedFinding::at(RuleId::Group(it.rule), it.action, words, &path, object.node, source);
        ReportedFinding { causes: Some(it.causes.into()), ..finding }
    };
    findings.into_iter().map(report).collect()
}

/// With no pointer, the finding is about the whole object, and stands at its name.
fn path_in<'a>(mut node: Node<'a>, pointer: &'a str) -> FieldPath<'a> {
    let mut segments = Vec::new();
    for step in pointer.split('/').skip(1).take_while(|step| !step.contains('~')) {
        let segment = step.parse().ok().filter(|_| !node.is_map()).map_or(Segment::Key(step), Segment::Index);
        segments.push(segment);
        node = node.child(segment);
    }
    if segments.is_empty() { FieldPath::of(&["metadata", "name"]) } else { FieldPath::from_segments(&segments) }
}

pub(super) fn hide_private_values<'t>(texts: impl IntoIterator<Item = &'t mut String>, object: &Object) {
    let values = std::cell::LazyCell::new(|| private_values(object));
    for text in texts {
        values.iter().rev().for_each(|(_, value)| *text = text.replace(value, HIDDEN));
    }
}

/// Environment values and a Secret's data, by length. A report travels further than the object does.
fn private_values(object: &Object) -> BTreeSet<(usize, String)> {
    let mut values: Vec<String> = Vec::new();
    if object.kind_name == "Secret" {
        for value in ["data", "stringData"]
            .iter()
            .flat_map(|key| object.node.get(key).entries())
            .filter_map(|it| it.node.as_str())
        {
            values.extend(BASE64_STANDARD.decode(value).ok().and_then(|bytes| String::from_utf8(bytes).ok()));
            values.push(value.into());
        }
    }
    let spec = object.pod().map_or(Value::Null, |pod| pod.spec_node.to_json());
    let containers = Role::ALL.iter().flat_map(|role| items(&spec[role.field()]));
    values.extend(
        containers.flat_map(|container| items(&container["env"])).map(|variable| text(&variable["value"]).into()),
    );
    values.into_iter().filter(|value| value.len() >= MIN_HIDDEN).map(|value| (value.len(), value)).collect()
}
