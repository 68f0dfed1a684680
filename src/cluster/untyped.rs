//! Requests for objects of any kind, as JSON: users' objects, and the manifests that `create` applies.

use http_body_util::BodyExt;
use hyper::header::WARNING;
use kube::api::{DeleteParams, GetParams, ListParams, Patch, PatchParams};
use kube::client::Body;
use kube::core::Status;
use serde_json::{Value, json};

use crate::object_api::apply_params;
use crate::{Address, ApiError, Cluster, IgnoreStatus};

pub(crate) type BuiltRequest = Result<hyper::Request<Vec<u8>>, kube::core::request::Error>;

impl Cluster {
    pub async fn get(&self, address: &Address) -> Result<Option<Value>, ApiError> {
        let request = address.request().get(&address.name, &GetParams::default());
        if request.is_err() {
            // The name comes from a user's file, and is one that no object can have, such as `a/b`.
            return Ok(None);
        }
        let body = self.send(&format!("read {address}"), request).await.ignore_status(&[ApiError::NOT_FOUND])?;
        body.map(|body| serde_json::from_str(&body).map_err(|error| self.not_kubernetes(&error))).transpose()
    }

    /// Server-side apply.
    pub async fn apply(&self, address: &Address, object: &Value) -> Result<(), ApiError> {
        self.send_apply(address, object, &apply_params(false)).await
    }

    pub async fn dry_run_apply(&self, address: &Address, object: &Value) -> Result<(), ApiError> {
        self.send_apply(address, object, &apply_params(true)).await
    }

    async fn send_apply(&self, address: &Address, object: &Value, params: &PatchParams) -> Result<(), ApiError> {
        let request = address.request().patch(&address.name, params, &Patch::Apply(object));
        self.send(&format!("apply {address}"), request).await?;
        Ok(())
    }

    /// It is no error if the object is already gone.
    pub async fn delete(&self, address: &Address) -> Result<(), ApiError> {
        let request = address.request().delete(&address.name, &DeleteParams::default());
        self.send(&format!("delete {address}"), request).await.ignore_status(&[ApiError::NOT_FOUND])?;
        Ok(())
    }

    pub async fn delete_collection(
        &self,
        collection: &Address,
        how: &DeleteParams,
        which: &ListParams,
    ) -> Result<(), ApiError> {
        let request = collection.request().delete_collection(how, which);
        self.send(&format!("delete {collection}"), request).await.ignore_status(&[ApiError::NOT_FOUND])?;
        Ok(())
    }

    /// Sets a label in a dry run, and returns the warnings from admission.
    ///
    /// The warnings are in the response's headers, which kube's `Api` discards, so this reads the response itself.
    pub(crate) async fn dry_run_label(
        &self,
        address: &Address,
        key: &str,
        value: &str,
        action: &str,
    ) -> Result<Vec<String>, ApiError> {
        let patch = Patch::Merge(json!({"metadata": {"labels": {key: value}}}));
        let request = address.request().patch(&address.name, &PatchParams::default().dry_run(), &patch);
        let exchange = async {
            let request = request.map_err(kube::Error::BuildRequest)?;
            let (head, body) = self.client.send(request.map(Body::from)).await?.into_parts();
            let body = body.collect().await?.to_bytes();
            if !head.status.is_success() {
                let status: Status = serde_json::from_slice(&body).unwrap_or_default();
                return Err(kube::Error::Api(status.with_code(head.status.as_u16()).boxed()));
            }
            let warnings = head.headers.get_all(WARNING).iter().filter_map(|warning| warning.to_str().ok());
            Ok(warnings.map(String::from).collect())
        };
        self.call(action, exchange).await
    }

    /// Returns the response's body.
    pub(crate) async fn send(&self, action: &str, request: BuiltRequest) -> Result<String, ApiError> {
        self.call(action, async { self.client.request_text(request.map_err(kube::Error::BuildRequest)?).await }).await
    }
}
