//! What must sometimes be fetched from the API server before a review can be answered.

use std::time::Duration;

use admission::cluster_state::ClusterState;
use admission::config::pod_security::Standard;
use admission::{Context, Question, Snapshot};
use bumpalo::Bump;
use cluster::{ApiError, ListOptions, ResourceType};
use model::json::{JsonReader, node_from_value};
use model::kind::Kind;
use model::object::Object;
use model::view::FieldError;
use pod_security::label_change::ExistingPods;
use tokio::time::timeout;

use super::State;
use super::questions::fetch_answer;

/// A review needs at most two that can be slow, and the API server waits for 3 s.
const MAX_LOOKUP: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub enum Lookup {
    Question(Box<Question>),
    Namespace(String),
    /// The Pods that a stricter label would not admit.
    Pods {
        namespace: String,
        standard: Standard,
    },
}

pub enum Fetched {
    Answer {
        question: Question,
        answer: Option<bool>,
    },
    /// A cluster with that namespace alone.
    Namespace(Result<Box<Snapshot>, LookupError>),
    Warnings(Vec<String>),
}

#[derive(Debug, thiserror::Error)]
pub enum LookupError {
    #[error("it does not exist")]
    NotFound,
    #[error(transparent)]
    Timeout(#[from] tokio::time::error::Elapsed),
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error(transparent)]
    Field(#[from] Box<FieldError>),
}

impl Lookup {
    pub async fn fetch(self, state: &State) -> Fetched {
        match self {
            Self::Question(question) => {
                let answer = timeout(MAX_LOOKUP, fetch_answer(&question, state)).await.ok().flatten();
                Fetched::Answer { question: *question, answer }
            }
            Self::Namespace(name) => Fetched::Namespace(read_namespace(&name, state).await),
            Self::Pods { namespace, standard } => {
                Fetched::Warnings(existing_pod_warnings(&namespace, standard, state).await)
            }
        }
    }
}

/// It is not put in the cache, where it could overwrite a newer event.
async fn read_namespace(name: &str, state: &State) -> Result<Box<Snapshot>, LookupError> {
    let cluster = state.cluster.get().ok_or(LookupError::NotFound)?;
    let address = ResourceType::of(Kind::Namespace).at("", name);
    let namespace = timeout(MAX_LOOKUP, cluster.get(&address)).await??.ok_or(LookupError::NotFound)?;
    let mut alone = ClusterState::default();
    alone.server_minor = state.cluster_state().server_minor;
    alone.add("", &Object::read(node_from_value(&Bump::new(), &namespace), &[])?);
    Ok(Snapshot::new(alone).into())
}

async fn existing_pod_warnings(namespace: &str, standard: Standard, state: &State) -> Vec<String> {
    let (Some(cluster), Some(config)) = (state.cluster.get(), state.config.load_full()) else { return Vec::new() };
    let collection = ResourceType::of(Kind::Pod).at(namespace, "");
    let mut pods = ExistingPods::new(standard);
    let mut unseen = None;
    let listing = cluster.for_each_page(&collection, ListOptions::default(), |items, remaining| {
        let arena = Bump::new();
        let context = Context::new(&config, &state.cluster_state, &arena);
        let nodes = items.iter().filter_map(|item| JsonReader::for_api(&arena, usize::MAX).read(item.get()).ok());
        for pod in nodes.filter_map(|node| Object::read_as(node, "v1", "Pod", &[]).ok()) {
            pods.add(&pod, &context);
        }
        unseen = Some(remaining);
    });
    _ = timeout(MAX_LOOKUP, listing).await;
    match unseen {
        Some(unseen) => pods.warnings(namespace, unseen),
        None => vec!["failed to list pods while checking new PodSecurity enforce level".into()],
    }
}
