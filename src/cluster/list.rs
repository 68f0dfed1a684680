//! Lists a collection a page at a time, so that a large cluster is never in memory at once.
//!
//! kube builds the requests, but its `Api::list` would parse every item into a tree of its own. Here the items stay
//! slices of the response, and the caller parses each one once, which is faster and needs less memory.

use futures::AsyncReadExt;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ListMeta;
use kube::api::{ListParams, ObjectMeta};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::untyped::BuiltRequest;
use crate::{Address, ApiError, Cluster};

/// How often one list may outlive its continue token before it fails.
const MAX_EXPIRED_TOKENS: usize = 10;

/// The API server limits a page by count, and one object can take 9 MiB as JSON. A larger page than this is dropped,
/// and asked for again with fewer items.
const MAX_PAGE_BYTES: usize = 16 << 20;
/// For an aggregated API that ignores the limit, and sends everything even when asked for one item.
const MAX_UNPAGED_BYTES: usize = 128 << 20;

#[derive(Clone, Copy, Default)]
pub struct ListOptions<'s> {
    /// A label selector.
    pub labels: &'s str,
    /// A field selector.
    pub fields: &'s str,
    /// The list fails if its pages add up to more.
    pub max_mebibytes: Option<usize>,
}

impl<'s> ListOptions<'s> {
    pub fn by_labels(labels: &'s str) -> Self {
        Self { labels, ..Self::default() }
    }
}

#[derive(Clone, Copy)]
enum Content {
    WholeObjects,
    MetadataOnly,
}

#[derive(Deserialize)]
struct Page<'p> {
    #[serde(borrow, default)]
    items: Option<Vec<&'p RawValue>>,
    metadata: ListMeta,
}

#[derive(Default, Deserialize)]
struct AnyObject {
    metadata: ObjectMeta,
}

impl Cluster {
    /// Calls `visit` with each page's items, and with the number of items after them if the API server reports it.
    pub async fn for_each_page(
        &self,
        collection: &Address,
        options: ListOptions<'_>,
        visit: impl FnMut(&[&RawValue], usize),
    ) -> Result<(), ApiError> {
        self.visit_pages(collection, options, Content::WholeObjects, visit).await
    }

    pub async fn list(&self, collection: &Address, options: ListOptions<'_>) -> Result<Vec<Value>, ApiError> {
        self.list_as(collection, options, |object| object).await
    }

    /// Parses each item as a `K`, and keeps only what `convert` makes of it.
    pub async fn list_as<K: DeserializeOwned, T>(
        &self,
        collection: &Address,
        options: ListOptions<'_>,
        convert: impl Fn(K) -> T,
    ) -> Result<Vec<T>, ApiError> {
        self.collect(collection, options, Content::WholeObjects, convert).await
    }

    /// Like `list_as`, but the API server sends only each item's metadata.
    pub async fn list_metadata_as<T>(
        &self,
        collection: &Address,
        options: ListOptions<'_>,
        convert: impl Fn(ObjectMeta) -> T,
    ) -> Result<Vec<T>, ApiError> {
        self.collect(collection, options, Content::MetadataOnly, |object: AnyObject| convert(object.metadata)).await
    }

    async fn collect<K: DeserializeOwned, T>(
        &self,
        collection: &Address,
        options: ListOptions<'_>,
        content: Content,
        convert: impl Fn(K) -> T,
    ) -> Result<Vec<T>, ApiError> {
        let mut converted = Vec::new();
        // An item that cannot be parsed is skipped, so that one tenant's object cannot hide everybody else's.
        let add_page = |items: &[&RawValue], _| {
            converted.extend(items.iter().filter_map(|item| serde_json::from_str(item.get()).ok()).map(&convert));
        };
        self.visit_pages(collection, options, content, add_page).await?;
        Ok(converted)
    }

    async fn visit_pages(
        &self,
        collection: &Address,
        options: ListOptions<'_>,
        content: Content,
        mut visit: impl FnMut(&[&RawValue], usize),
    ) -> Result<(), ApiError> {
        let action = format!("list {collection}");
        let mut page_size = self.throttle.page_size;
        let mut params = ListParams::default().limit(page_size);
        params.label_selector = non_empty(options.labels);
        params.field_selector = non_empty(options.fields);
        let mut last_key = String::new();
        let mut expired_tokens = 0;
        let mut bytes = 0;
        loop {
            params.limit = Some(page_size);
            let max_bytes = if page_size > 1 { MAX_PAGE_BYTES } else { MAX_UNPAGED_BYTES };
            let request = match content {
                Content::WholeObjects => collection.request().list(&params),
                Content::MetadataOnly => collection.request().list_metadata(&params),
            };
            let body = match self.read_at_most(&action, request, max_bytes + 1).await {
                // A token lasts a few minutes. The API server usually offers a newer one; if not, the list restarts.
                Err(ApiError::Refused { code: ApiError::GONE, continue_token, .. })
                    if params.continue_token.is_some() && expired_tokens < MAX_EXPIRED_TOKENS =>
                {
                    params.continue_token = continue_token;
                    expired_tokens += 1;
                    continue;
                }
                other => other?,
            };
            if body.len() > max_bytes && page_size > 1 {
                page_size = (page_size / 8).max(1);
                continue;
            }
            if body.len() < MAX_PAGE_BYTES / 4 {
                page_size = (page_size * 2).min(self.throttle.page_size);
            }
            bytes += body.len();
            if body.len() > max_bytes {
                return Err(too_large(&action, max_bytes >> 20));
            }
            if let Some(limit) = options.max_mebibytes
                && bytes > limit << 20
            {
                return Err(too_large(&action, limit));
            }
            let page: Page = serde_json::from_slice(&body).map_err(|error| self.not_kubernetes(&error))?;
            let items = page.items.unwrap_or_default();
            // A list that has restarted repeats the items that were already visited.
            let repeated =
                if expired_tokens > 0 { items.partition_point(|item| sort_key(item) <= last_key) } else { 0 };
            let new_items = &items[repeated..];
            visit(new_items, page.metadata.remaining_item_count.unwrap_or_default() as usize);
            params.continue_token = page.metadata.continue_.as_deref().and_then(non_empty);
            if params.continue_token.is_none() {
                return Ok(());
            }
            if let Some(last) = new_items.last() {
                last_key = sort_key(last);
            }
        }
    }

    async fn read_at_most(&self, action: &str, request: BuiltRequest, max_bytes: usize) -> Result<Vec<u8>, ApiError> {
        let read = async {
            let response = self.client.request_stream(request.map_err(kube::Error::BuildRequest)?).await?;
            let mut body = Vec::new();
            let mut start = std::pin::pin!(response.take(max_bytes as u64));
            start.read_to_end(&mut body).await.map_err(kube::Error::ReadEvents)?;
            Ok(body)
        };
        self.call(action, read).await
    }
}

fn too_large(action: &str, mebibytes: usize) -> ApiError {
    ApiError::refused(action, ApiError::TOO_LARGE, format!("they take more than {mebibytes} MiB"))
}

fn non_empty(text: &str) -> Option<String> {
    if text.is_empty() { None } else { Some(text.into()) }
}

/// The API server orders a list by namespace and name.
fn sort_key(item: &RawValue) -> String {
    let AnyObject { metadata } = serde_json::from_str(item.get()).unwrap_or_default();
    format!("{}/{}", metadata.namespace.unwrap_or_default(), metadata.name.unwrap_or_default())
}
