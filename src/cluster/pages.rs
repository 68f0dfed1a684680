//! Lists a collection a page at a time, so that a large cluster is never in memory at once.

use hyper::{Request, header};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Address, ApiError, Cluster, text};

const MAX_EXPIRIES: usize = 10;
const METADATA_ONLY: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";

#[derive(Clone, Copy, Default)]
pub struct Selection<'s> {
    pub labels: &'s str,
    pub fields: &'s str,
    pub is_metadata_only: bool,
    /// A listing that is larger fails.
    pub max_mebibytes: Option<usize>,
}

impl<'s> Selection<'s> {
    pub fn by_labels(labels: &'s str) -> Self {
        Self { labels, ..Self::default() }
    }
}

/// With its items still as text.
#[derive(Deserialize)]
struct Page<'p> {
    #[serde(borrow, default)]
    items: Option<Vec<&'p RawValue>>,
    metadata: Value,
}

impl Cluster {
    /// Hands over each page with the count of items after it, where the server gives one.
    pub async fn for_each_page(
        &self,
        collection: &Address,
        selection: Selection<'_>,
        mut visit: impl FnMut(&[&RawValue], usize),
    ) -> Result<(), ApiError> {
        let (mut next, mut last_key, mut expiries, mut bytes) = (String::new(), String::new(), 0, 0);
        loop {
            let reply = match self.page(collection, selection, &next).await {
                // A token lasts a few minutes. The server offers a newer one; if not, this starts again.
                Err(ApiError::Refused { code: ApiError::GONE, token, .. })
                    if !next.is_empty() && expiries < MAX_EXPIRIES =>
                {
                    (next, expiries) = (token, expiries + 1);
                    continue;
                }
                reply => reply?,
            };
            bytes += reply.len();
            if let Some(limit) = selection.max_mebibytes.filter(|limit| bytes > limit << 20) {
                let (action, message) = (format!("list {collection}"), format!("they take more than {limit} MiB"));
                return Err(ApiError::Refused { action, code: ApiError::TOO_LARGE, message, token: String::new() });
            }
            let page: Page = serde_json::from_str(&reply).map_err(|error| self.not_kubernetes(&error))?;
            let items = page.items.unwrap_or_default();
            let seen = if expiries > 0 { items.partition_point(|item| key(item) <= last_key) } else { 0 };
            visit(&items[seen..], page.metadata["remainingItemCount"].as_u64().unwrap_or_default() as usize);
            next = text(&page.metadata["continue"]).to_owned();
            if next.is_empty() {
                return Ok(());
            }
            last_key = items[seen..].last().map_or(last_key, |item| key(item));
        }
    }

    async fn page(&self, collection: &Address, selection: Selection<'_>, token: &str) -> Result<String, ApiError> {
        let query = [
            ("limit", &*self.manners.page_size.to_string()),
            ("labelSelector", selection.labels),
            ("fieldSelector", selection.fields),
            ("continue", token),
        ];
        let url = collection.url_with(&query);
        let request = Request::get(url)
            .header(header::ACCEPT, if selection.is_metadata_only { METADATA_ONLY } else { "application/json" });
        Ok(self.exchange(request, Vec::new(), &format!("list {collection}")).await?.body)
    }

    pub async fn list(&self, collection: &Address, selection: Selection<'_>) -> Result<Vec<Value>, ApiError> {
        self.list_as(collection, selection, |object| object).await
    }

    /// Keeps only what `shorten` makes of each object.
    pub async fn list_as<T>(
        &self,
        collection: &Address,
        selection: Selection<'_>,
        shorten: impl Fn(Value) -> T,
    ) -> Result<Vec<T>, ApiError> {
        let mut kept: Vec<T> = Vec::new();
        let keep = |items: &[&RawValue], _| {
            kept.extend(items.iter().filter_map(|item| serde_json::from_str(item.get()).ok()).map(&shorten))
        };
        self.for_each_page(collection, selection, keep).await.map(|()| kept)
    }
}

/// What the server orders a listing by.
fn key(item: &RawValue) -> String {
    let item: Value = serde_json::from_str(item.get()).unwrap_or_default();
    ["namespace", "name"].map(|field| text(&item["metadata"][field])).join("/")
}
