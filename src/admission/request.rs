//! A request to store an object, as admission sees it.

use std::cell::OnceCell;
use std::ops::Deref;

use model::kind::{Kind, group_and_version};
use model::node::Node;
use model::object::Object;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::{Environment, controllers};

/// Stands for a UID that only the API server could give.
pub(crate) const NO_UID: &str = "00000000-0000-0000-0000-000000000000";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Create,
    Update,
}

/// Where a request comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// The API server has sent it to the webhook.
    Review,
    /// A file, which lacks the API server's defaults.
    Manifest,
    /// The object is in the cluster already, and nobody knows who sent it.
    Stored,
    /// A controller would make it in place of a stored object, of which it is a copy.
    Replacement,
    /// A controller would make it from a workload's template.
    Template {
        /// Whether that workload has just been judged as a new object. A policy that judges templates as it judges
        /// Pods would then only repeat itself.
        is_judged_as_new: bool,
    },
}

/// Who sent a request, as Kubernetes authenticated them.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct UserInfo<'a> {
    pub username: &'a str,
    pub groups: &'a [&'a str],
    #[serde(skip_serializing_if = "str::is_empty")]
    pub uid: &'a str,
    #[serde(skip_serializing_if = "Node::is_null")]
    pub extra: Node<'a>,
}

impl<'a> UserInfo<'a> {
    /// From the `userInfo` of an AdmissionReview or of a SelfSubjectReview.
    pub fn read(node: Node<'a>, arena: &'a bumpalo::Bump) -> Self {
        let groups = node.get("groups").items().iter().map(|group| group.as_str().unwrap_or_default());
        Self {
            username: node.str("username"),
            groups: arena.alloc_slice_fill_iter(groups),
            uid: node.str("uid"),
            extra: node.get("extra"),
        }
    }
}

/// A request without its objects.
#[derive(Clone, Copy, Debug)]
pub struct Attributes<'a> {
    pub kind: Kind,
    pub api_version: &'a str,
    pub kind_name: &'a str,
    /// "" for a cluster-scoped object.
    pub namespace: &'a str,
    pub operation: Operation,
    pub user: UserInfo<'a>,
    pub origin: Origin,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum ReadError {
    /// The review is cut short or is not valid JSON, so parts of the object are missing.
    #[error("{0}")]
    Review(String),
    /// The tree is whole, but a field has a type that Kubernetes does not allow there.
    #[error("{0}")]
    Field(String),
    /// The object is whole, but its namespace could not be read.
    #[error("its namespace cannot be read: {0}")]
    Namespace(String),
}

pub struct Request<'r, 'a> {
    pub attributes: Attributes<'a>,
    pub object: &'r Object<'a>,
    /// The stored object, on an update.
    pub old: Option<&'r Object<'a>>,
    /// Why it cannot be judged as usual. `object` may then have no typed views.
    pub read_error: Option<&'r ReadError>,
    /// The AdmissionReview that it came in.
    pub review: Option<&'r [u8]>,
    json: OnceCell<String>,
}

impl<'a> Deref for Request<'_, 'a> {
    type Target = Attributes<'a>;

    fn deref(&self) -> &Attributes<'a> {
        &self.attributes
    }
}

impl<'r, 'a> Request<'r, 'a> {
    /// A creation or, with `old`, an update.
    pub fn new(
        object: &'r Object<'a>,
        old: Option<&'r Object<'a>>,
        namespace: &'a str,
        user: UserInfo<'a>,
        origin: Origin,
    ) -> Self {
        let attributes = Attributes {
            kind: object.kind,
            api_version: object.api_version,
            kind_name: object.kind_name,
            namespace,
            operation: if old.is_some() { Operation::Update } else { Operation::Create },
            user,
            origin,
        };
        Self { attributes, object, old, read_error: None, review: None, json: OnceCell::new() }
    }

    /// The request with which a stored Pod, ReplicaSet or Job would be made again.
    pub fn replacing(stored: &'r Object<'a>) -> Self {
        Self::new(stored, None, stored.metadata.namespace, controllers::creator_of(stored), Origin::Replacement)
    }

    /// The same request after its object has been defaulted or mutated.
    pub(crate) fn with_object<'o>(&'o self, object: &'o Object<'a>) -> Request<'o, 'a> {
        Request::new(object, self.old, self.namespace, self.user, self.origin)
    }

    /// The AdmissionRequest that a webhook would get, for policies that read it as JSON.
    pub fn to_json(&self, environment: &dyn Environment) -> &str {
        #[derive(Deserialize)]
        struct Review<'b> {
            #[serde(borrow)]
            request: &'b RawValue,
        }
        self.json.get_or_init(|| match self.review {
            Some(body) => serde_json::from_slice(body).map_or("null", |review: Review| review.request.get()).into(),
            None => self.build_json(environment),
        })
    }

    fn build_json(&self, environment: &dyn Environment) -> String {
        let (group, version) = group_and_version(self.api_version);
        let plural = environment.cluster_state().api_type(self.api_version, self.kind_name).resource;
        let kind = json!({"group": group, "version": version, "kind": self.kind_name});
        let resource = json!({"group": group, "version": version, "resource": plural});
        let (operation, options) = match self.operation {
            Operation::Create => ("CREATE", "CreateOptions"),
            Operation::Update => ("UPDATE", "UpdateOptions"),
        };
        let mut request = json!({
            "uid": NO_UID, "kind": kind, "resource": resource, "requestKind": kind, "requestResource": resource,
            "name": self.object.metadata.name, "operation": operation, "userInfo": self.user, "dryRun": false,
            "options": {"apiVersion": "meta.k8s.io/v1", "kind": options},
        });
        request["object"] = object_json(self.object, self.namespace);
        request["oldObject"] = self.old.map_or(Value::Null, |old| object_json(old, self.namespace));
        if !self.namespace.is_empty() {
            request["namespace"] = self.namespace.into();
        }
        request.to_string()
    }
}

/// The object with its type, which the items of a list lack, and with the namespace that it lands in.
pub fn object_json(object: &Object, namespace: &str) -> Value {
    let mut json = object.node.to_json();
    json["apiVersion"] = object.api_version.into();
    json["kind"] = object.kind_name.into();
    if !namespace.is_empty() {
        json["metadata"]["namespace"] = namespace.into();
    }
    json
}
