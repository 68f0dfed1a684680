//! Short ways for unit tests to put objects through the engine.

use bumpalo::Bump;
use serde_json::Value;

use crate::config::{Fields, Policy};
use crate::engine::{self, Context, Request};
use crate::model::facts::Facts;
use crate::model::node::Node;
use crate::model::object::Object;

pub fn pod(spec: &str) -> String {
    format!("{{apiVersion: v1, kind: Pod, metadata: {{name: web}}, spec: {{{spec}}}}}")
}

pub fn deployment(pod_spec: &str) -> String {
    let template = format!("{{metadata: {{labels: {{app: web}}}}, spec: {{{pod_spec}}}}}");
    format!(
        "{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: web}}, spec: {{replicas: 1, template: \
         {template}}}}}"
    )
}

pub fn service(name: &str, spec: &str) -> String {
    format!("{{apiVersion: v1, kind: Service, metadata: {{name: {name}}}, spec: {{{spec}}}}}")
}

pub fn node(labels: &str, taints: &str) -> String {
    format!("{{apiVersion: v1, kind: Node, metadata: {{name: a, labels: {{{labels}}}}}, spec: {{taints: [{taints}]}}}}")
}

pub fn limit_range(item: &str) -> String {
    format!("{{apiVersion: v1, kind: LimitRange, metadata: {{name: a}}, spec: {{limits: [{{{item}}}]}}}}")
}

fn parse<'a>(arena: &'a Bump, text: &'a str) -> Node<'a> {
    crate::source::yaml::parse(arena, text, 0).unwrap().root
}

pub fn yaml(text: &str) -> Value {
    parse(&Bump::new(), text).to_json()
}

pub fn messages(rule: &str, object: &str) -> Vec<String> {
    Case::new(object).messages(rule)
}

/// `standard` is `Baseline` or `Baseline:v1.30`.
pub fn pod_security(rule: &str, standard: &str, pod_spec: &str) -> Vec<String> {
    let (level, version) = standard.split_once(':').unwrap_or((standard, "latest"));
    let config = format!("podSecurityStandardsLevel: {level}, podSecurityStandardsVersion: {version}");
    Case::new(&pod(pod_spec)).config(&config).messages(rule)
}

/// A request by a person in the namespace `shop`, at noon on 1 January 2027, at Enforce.
#[derive(Default)]
pub struct Case {
    object: String,
    old: Option<String>,
    user: String,
    siblings: Vec<String>,
    config: Fields,
}

pub struct Outcome {
    /// Such as `deny probes`.
    pub findings: Vec<String>,
    pub messages: Vec<String>,
    pub notices: Vec<String>,
    pub object: Value,
}

impl Outcome {
    pub fn denials(&self) -> Vec<String> {
        self.findings.iter().filter_map(|finding| finding.strip_prefix("deny ")).map(String::from).collect()
    }
}

impl Case {
    pub fn new(object: &str) -> Self {
        Self { object: object.into(), ..Self::default() }
    }

    pub fn config(mut self, fields: &str) -> Self {
        self.config.extend(yaml(&format!("{{{fields}}}")).as_object().unwrap().clone());
        self
    }

    pub fn by(self, user: &str) -> Self {
        Self { user: user.into(), ..self }
    }

    pub fn replacing(self, old: &str) -> Self {
        Self { old: Some(old.into()), ..self }
    }

    pub fn beside(mut self, sibling: &str) -> Self {
        self.siblings.push(sibling.into());
        self
    }

    /// One rule's messages for the object as it is written, with no mutation.
    pub fn messages(self, rule: &str) -> Vec<String> {
        let outcome = self.config("level: Warn").run();
        let of_rule =
            outcome.findings.iter().zip(outcome.messages).filter(|(finding, _)| finding.ends_with(&format!(" {rule}")));
        of_rule.map(|(_, message)| message).collect()
    }

    pub fn run(&self) -> Outcome {
        let (arena, policy, mut facts) = (Bump::new(), Policy::from_fields(&self.config).unwrap(), Facts::default());
        let read = |text: &String| Object::read(parse(&arena, arena.alloc_str(text)), &policy.custom_kinds).unwrap();
        self.siblings.iter().for_each(|sibling| facts.learn("shop", &read(sibling)));
        let (object, old) = (read(&self.object), self.old.as_ref().map(read));
        let sender = policy.senders.classify(&self.user, [].into_iter());
        let request = Request { object: &object, old: old.as_ref(), namespace: object.namespace_or("shop"), sender };
        let context = Context { policy: &policy, facts: &facts, now: "2027-01-01T12:00:00Z".parse().unwrap() };
        let evaluation = engine::evaluate(request, context, &arena).unwrap();
        Outcome {
            findings: evaluation
                .findings
                .iter()
                .map(|it| format!("{:?} {}", it.action, it.rule).to_lowercase())
                .collect(),
            messages: evaluation.findings.iter().map(|finding| finding.message.clone()).collect(),
            notices: evaluation.notices.into_iter().map(|notice| notice.message).collect(),
            object: evaluation.mutated.to_json(),
        }
    }
}
