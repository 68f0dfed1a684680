//! An API server in memory, with just what the controller's races depend on: resource versions, conflicts and
//! generations. It has no watches, no validation and no defaults.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use cluster::{Address, Cluster, DeploymentSafeguards};
use http_body_util::BodyExt;
use hyper::http::request::Parts;
use hyper::{Method, Request, Response};
use kube::client::Body;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::Notify;

use crate::controller::rotation::Rotation;

pub const YEAR: Duration = Duration::from_hours(365 * 24);

#[derive(Clone, Default)]
pub struct ApiServer(Arc<Mutex<Store>>);

#[derive(Default)]
struct Store {
    /// By the path of their URL.
    objects: BTreeMap<String, Value>,
    /// Each write, with the path and the new object. A deletion has null.
    history: Vec<(String, Value)>,
}

/// What becomes of a client's request.
pub enum Fate {
    Served,
    Fails,
    Hangs,
}

impl ApiServer {
    /// A cluster with this configuration and a TLS Secret, and no registration yet.
    pub async fn with_spec(spec: Value) -> Self {
        let server = Self::default();
        server.set_spec(spec);
        Rotation::new(YEAR).ensure(&server.client()).await.unwrap();
        server
    }

    pub fn set_spec(&self, spec: Value) {
        let address = DeploymentSafeguards::address();
        let manifest = DeploymentSafeguards::manifest(spec.as_object().unwrap());
        let mut safeguards = self.get(&address).unwrap_or(manifest);
        safeguards["spec"] = spec;
        self.put(&address, safeguards);
    }

    pub fn get(&self, address: &Address) -> Option<Value> {
        self.0.lock().objects.get(&path_of(address)).cloned()
    }

    /// Writes as somebody else would, with no precondition.
    pub fn put(&self, address: &Address, object: Value) {
        self.0.lock().store(&path_of(address), object);
    }

    pub fn edit(&self, address: &Address, change: impl FnOnce(&mut Value)) {
        let mut object = self.get(address).unwrap();
        change(&mut object);
        self.put(address, object);
    }

    /// Every version that the object has had, with null for a deletion.
    pub fn history(&self, address: &Address) -> Vec<Value> {
        let path = path_of(address);
        let store = self.0.lock();
        store.history.iter().filter(|(written, _)| *written == path).map(|(_, object)| object.clone()).collect()
    }

    pub fn client(&self) -> Cluster {
        self.client_with(|_| async { Fate::Served })
    }

    /// `fate` is asked about each request, with its number from 0, before the server sees it.
    pub fn client_with<F>(&self, fate: impl Fn(usize) -> F + Send + 'static) -> Cluster
    where
        F: Future<Output = Fate> + Send + 'static,
    {
        let server = self.clone();
        let requests = AtomicUsize::new(0);
        let service = tower::service_fn(move |request: Request<Body>| {
            let fate = fate(requests.fetch_add(1, Ordering::Relaxed));
            let server = server.clone();
            async move {
                let (head, body) = request.into_parts();
                let body = serde_json::from_slice(&body.collect().await.unwrap().to_bytes()).unwrap_or_default();
                let answer = match fate.await {
                    Fate::Served => server.0.lock().serve(&head, body),
                    Fate::Fails => Err(500),
                    Fate::Hangs => std::future::pending().await,
                };
                let code = answer.as_ref().err().copied().unwrap_or(200);
                let body = answer.unwrap_or_else(|_| json!({"kind": "Status", "status": "Failure", "code": code}));
                let response = Response::builder().status(code).body(Body::from(body.to_string().into_bytes()));
                Ok::<_, Infallible>(response.unwrap())
            }
        });
        Cluster::new(kube::Client::new(service, "default"), "memory".into(), "test".into())
    }

    /// Runs `slow`, holds back its request number `held`, and lets that through once `meanwhile` has run. Returns both
    /// results, or `None` if `slow` makes fewer requests. Counting `held` up from 0 tries every interleaving.
    pub async fn interleave<S, M>(
        &self,
        held: usize,
        slow: impl AsyncFnOnce(&Cluster) -> S,
        meanwhile: impl AsyncFnOnce(&Cluster) -> M,
    ) -> Option<(S, M)> {
        let reached = Arc::new(Notify::new());
        let released = Arc::new(Notify::new());
        let signals = (reached.clone(), released.clone());
        let slow_client = self.client_with(move |number| {
            let (reached, released) = signals.clone();
            async move {
                if number == held {
                    reached.notify_one();
                    released.notified().await;
                }
                Fate::Served
            }
        });
        let mut slow = std::pin::pin!(slow(&slow_client));
        tokio::select! {
            _ = &mut slow => return None,
            () = reached.notified() => {}
        }
        let outcome = meanwhile(&self.client()).await;
        released.notify_one();
        Some((slow.await, outcome))
    }
}

impl Store {
    /// An error is an HTTP status code.
    fn serve(&mut self, head: &Parts, body: Value) -> Result<Value, u16> {
        let path = head.uri.path().trim_end_matches("/status");
        let is_status = head.uri.path().ends_with("/status");
        let has_parameter = |name: &str| head.uri.query().is_some_and(|query| query.contains(name));
        if head.method == Method::GET && has_parameter("limit=") {
            let items = self.objects.iter().filter(|(stored, _)| stored.starts_with(path)).map(|(_, object)| object);
            return Ok(json!({"metadata": {}, "items": Vec::from_iter(items)}));
        }
        if head.method == Method::POST {
            let path = format!("{path}/{}", body["metadata"]["name"].as_str().unwrap());
            return if self.objects.contains_key(&path) { Err(409) } else { Ok(self.store(&path, body)) };
        }
        let is_apply = head.headers.get("content-type").is_some_and(|media| media == "application/apply-patch+yaml");
        let mut object = match self.objects.get(path) {
            Some(object) => object.clone(),
            None if is_apply => json!({}),
            None => return Err(404),
        };
        let precondition = if head.method == Method::DELETE { &body["preconditions"] } else { &body["metadata"] };
        if precondition["resourceVersion"].as_str().is_some_and(|read| object["metadata"]["resourceVersion"] != read) {
            return Err(409);
        }
        match head.method {
            Method::GET => return Ok(object),
            Method::DELETE => {
                self.objects.remove(path);
                self.history.push((path.into(), Value::Null));
                return Ok(object);
            }
            Method::PUT if is_status => object["status"] = body["status"].clone(),
            Method::PUT => object = body,
            _ => json_patch::merge(&mut object, &body),
        }
        Ok(if has_parameter("dryRun") { object } else { self.store(path, object) })
    }

    fn store(&mut self, path: &str, mut object: Value) -> Value {
        let previous = self.objects.get(path).cloned().unwrap_or_default();
        let mut generation = previous["metadata"]["generation"].as_i64().unwrap_or(0);
        if previous["spec"] != object["spec"] {
            generation += 1;
        }
        object["metadata"]["generation"] = generation.into();
        object["metadata"]["uid"] = "uid".into();
        object["metadata"]["resourceVersion"] = (self.history.len() + 1).to_string().into();
        self.objects.insert(path.into(), object.clone());
        self.history.push((path.into(), object.clone()));
        object
    }
}

fn path_of(Address { resource, namespace, name }: &Address) -> String {
    let root = if resource.group().is_empty() { "api" } else { "apis" };
    let scope = if namespace.is_empty() { String::new() } else { format!("namespaces/{namespace}/") };
    format!("/{root}/{}/{scope}{}/{name}", resource.api_version, resource.plural)
}
