//! Short ways for unit tests to put objects through the safeguards.

use admission::cluster_state::ClusterState;
use admission::config::Fields;
use admission::{Chain, Context, Origin, Request, Snapshot, UserInfo, with_defaults};
use bumpalo::Bump;
use model::node::Node;
use model::object::Object;
use serde_json::Value;

use crate::Safeguards;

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
    model::yaml::parse(arena, text, 0).unwrap().root
}

pub fn yaml(text: &str) -> Value {
    parse(&Bump::new(), text).to_json()
}

pub fn messages(rule: &str, object: &str) -> Vec<String> {
    Case::new(object).messages(rule)
}

/// A request by a person in the namespace `shop`, at noon on 1 January 2027, at Enforce.
#[derive(Default)]
pub struct Case {
    object: String,
    old: Option<String>,
    user: String,
    is_stored: bool,
    siblings: Vec<String>,
    config: Fields,
}

pub struct Outcome {
    /// Such as `deny probes`.
    pub findings: Vec<String>,
    pub messages: Vec<String>,
    pub mutations: Vec<String>,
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

    /// As an audit meets it, with no sender.
    pub fn stored(self) -> Self {
        Self { is_stored: true, ..self }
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

    /// Admits the object.
    pub fn run(&self) -> Outcome {
        self.outcome(false)
    }

    /// Also admits what controllers would make from it.
    pub fn predict(&self) -> Outcome {
        self.outcome(true)
    }

    fn outcome(&self, predicts: bool) -> Outcome {
        let arena = Bump::new();
        let config = crate::configuration(&self.config).unwrap();
        let read = |text: &String| Object::read(parse(&arena, arena.alloc_str(text)), &config.custom_kinds).unwrap();
        let mut state = ClusterState::default();
        for sibling in &self.siblings {
            state.add("shop", &read(sibling));
        }
        let cluster = Snapshot { state, time: "2027-01-01T12:00:00Z".parse().unwrap() };

        let object = read(&self.object);
        // A stored object has the API server's defaults.
        let as_stored = |text| Object::read(with_defaults(&read(text), &arena), &config.custom_kinds).unwrap();
        let old = self.old.as_ref().map(as_stored);
        let namespace = if object.kind.is_cluster_scoped() { "" } else { "shop" };
        let user = UserInfo { username: &self.user, ..UserInfo::default() };
        let origin = if self.is_stored { Origin::Stored } else { Origin::Manifest };
        let request = Request::new(&object, old.as_ref(), namespace, user, origin);
        let chain = Chain(&[&Safeguards]);
        let context = Context::new(&config, &cluster, &arena);
        let admission =
            if predicts { chain.predict(&request, &context) } else { chain.admit(&request, &context) }.unwrap();
        Outcome {
            findings: admission.findings.iter().map(|it| format!("{} {}", it.action.name(), it.rule)).collect(),
            messages: admission.findings.iter().map(|finding| finding.message.clone()).collect(),
            mutations: admission.mutations.into_iter().map(|mutation| mutation.message).collect(),
            object: admission.object.to_json(),
        }
    }
}
