//! Decodes an AdmissionReview in one pass. What was read before an error is kept, because the API server writes the
//! `uid`, the kind and the namespace ahead of the object: a review that is cut short can still be answered.

use std::fmt;

use admission::config::Configuration;
use admission::{Origin, ReadError, Request, UserInfo};
use bumpalo::Bump;
use model::json::{JsonReader, KeySeed, MAX_REVIEW_VALUES};
use model::node::Node;
use model::object::Object;
use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, Visitor};

use super::body::Body;

#[derive(Debug, Default)]
pub struct Review<'a> {
    pub uid: &'a str,
    pub group: &'a str,
    pub version: &'a str,
    pub kind: &'a str,
    pub namespace: &'a str,
    pub name: &'a str,
    pub operation: &'a str,
    pub subresource: &'a str,
    pub user: Node<'a>,
    pub object: Node<'a>,
    pub old_object: Node<'a>,
    /// Why the rest could not be read.
    pub error: Option<String>,
    body: &'a [u8],
}

/// What a [`Request`] borrows.
pub struct ReviewObjects<'a> {
    object: Object<'a>,
    old: Option<Object<'a>>,
    error: Option<ReadError>,
}

/// There is no `uid` to answer to.
#[derive(Debug, thiserror::Error)]
#[error("this is not an AdmissionReview: {0}")]
pub struct NotAReview(String);

impl<'a> Review<'a> {
    pub fn decode(body: &'a [u8], arena: &'a Bump) -> Self {
        // Checked once, so that serde need not check each string.
        let text =
            std::str::from_utf8(body).unwrap_or_else(|_| body.utf8_chunks().next().map_or("", |chunk| chunk.valid()));
        let mut review = Self { body, ..Self::default() };
        let mut reader = JsonReader::for_api(arena, MAX_REVIEW_VALUES);
        let mut json = serde_json::Deserializer::from_str(text);
        let fields = ReviewVisitor { review: &mut review, reader: &mut reader, arena, is_request: false };
        if let Err(error) = fields.deserialize(&mut json).and_then(|()| json.end()) {
            review.error = Some(error.to_string());
        }
        review
    }

    pub fn of(body: &'a Body, arena: &'a Bump) -> Result<Self, NotAReview> {
        let mut review = Self::decode(body.bytes(), arena);
        review.error = body.cut_short.clone().or(review.error);
        if review.uid.is_empty() {
            return Err(NotAReview(review.error.unwrap_or_else(|| "it has no request.uid".into())));
        }
        Ok(review)
    }

    pub fn objects(&self, config: &'a Configuration, arena: &'a Bump) -> ReviewObjects<'a> {
        let (api_version, kind_name) = match (self.group, self.kind) {
            (_, "") => (self.object.str("apiVersion"), self.object.str("kind")),
            ("", kind) => (self.version, kind),
            (group, kind) => (bumpalo::format!(in arena, "{}/{}", group, self.version).into_bump_str(), kind),
        };
        let read = |node: Node<'a>| Object::read_as(node, api_version, kind_name, &config.custom_kinds);
        let opaque = |node: Node<'a>| Object::opaque(node, api_version, kind_name, &config.custom_kinds);
        let old = Some(self.old_object).filter(Node::is_map);
        let error = match &self.error {
            Some(error) => Some(ReadError::Review(error.clone())),
            None if self.operation == "DELETE" && self.object.is_null() => None,
            None => match read(self.object) {
                // A stored object that cannot be read is no excuse for the new one, which is then judged as if created.
                Ok(object) => return ReviewObjects { object, old: old.and_then(|node| read(node).ok()), error: None },
                Err(error) => Some(ReadError::Field(error.to_string())),
            },
        };
        ReviewObjects { object: opaque(self.object), old: old.map(opaque), error }
    }

    pub fn request<'r>(&self, objects: &'r ReviewObjects<'a>, arena: &'a Bump) -> Request<'r, 'a> {
        let object = &objects.object;
        let is_given = !self.namespace.is_empty() && !object.kind.is_cluster_scoped();
        let namespace = if is_given { self.namespace } else { object.namespace_or("default") };
        let user = UserInfo::read(self.user, arena);
        let mut request = Request::new(object, objects.old.as_ref(), namespace, user, Origin::Review);
        request.read_error = objects.error.as_ref();
        request.review = Some(self.body);
        request
    }

    pub fn username(&self) -> &'a str {
        self.user.str("username")
    }

    /// Names only: an object is never logged.
    pub fn log(&self, event: &str, rules: &str) {
        let short = |text: &'a str| &text[..text.floor_char_boundary(253)];
        let name = if self.name.is_empty() { self.object.get("metadata").str("generateName") } else { self.name };
        let kind = short(self.kind);
        let namespace = short(self.namespace);
        let user = short(self.username());
        tracing::info!(kind, namespace, name = short(name), user, operation = short(self.operation), rules, "{event}");
    }
}

/// The fields of the review, or of the request in it.
struct ReviewVisitor<'f, 'a> {
    review: &'f mut Review<'a>,
    reader: &'f mut JsonReader<'a>,
    arena: &'a Bump,
    is_request: bool,
}

impl<'a> DeserializeSeed<'a> for ReviewVisitor<'_, 'a> {
    type Value = ();

    fn deserialize<D: Deserializer<'a>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'a> Visitor<'a> for ReviewVisitor<'_, 'a> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an AdmissionReview")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<(), A::Error> {
        let Self { review, reader, arena, is_request } = self;
        while let Some(key) = map.next_key_seed(KeySeed(arena))? {
            let mut node = || map.next_value_seed(reader.seed(key));
            match (is_request, key) {
                (false, "request") => map.next_value_seed(ReviewVisitor { review, reader, arena, is_request: true })?,
                (true, "uid") => review.uid = node()?.as_str().unwrap_or_default(),
                (true, "namespace") => review.namespace = node()?.as_str().unwrap_or_default(),
                (true, "name") => review.name = node()?.as_str().unwrap_or_default(),
                (true, "operation") => review.operation = node()?.as_str().unwrap_or_default(),
                (true, "subResource") => review.subresource = node()?.as_str().unwrap_or_default(),
                (true, "userInfo") => review.user = node()?,
                (true, "object") => review.object = node()?,
                (true, "oldObject") => review.old_object = node()?,
                (true, "kind") => {
                    let kind = node()?;
                    (review.group, review.version, review.kind) =
                        (kind.str("group"), kind.str("version"), kind.str("kind"));
                }
                _ => _ = map.next_value::<IgnoredAny>()?,
            }
        }
        Ok(())
    }
}
