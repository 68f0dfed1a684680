//! Lists a collection a page at a time, so that a large cluster is never in memory at once.

use hyper::{Request, header};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Address, ApiError, Cluster, text};

const PAGE_SIZE: &str = "500";
const MAX_EXPIRIES: usize = 10;
const METADATA_ONLY: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";

#[derive(Clone, Copy, Default)]
pub struct Selection<'s> {
    pub labels: &'s str,
    pub fields: &'s str,
    pub is_metadata_only: bool,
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
        let (mut next, mut last_key, mut expiries) = (String::new(), String::new(), 0);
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
            ("limit", PAGE_SIZE),
            ("labelSelector", selection.labels),
            ("fieldSelector", selection.fields),
            ("continue", token),
        ];
        let given = query.iter().filter(|(_, value)| !value.is_empty());
        let url = format!(
            "{}?{}",
            collection.url(),
            form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish()
        );
        let request = Request::get(url)
            .header(header::ACCEPT, if selection.is_metadata_only { METADATA_ONLY } else { "application/json" });
        Ok(self.exchange(request, Vec::new(), &format!("list {collection}")).await?.body)
    }

    pub async fn list(&self, collection: &Address, selection: Selection<'_>) -> Result<Vec<Value>, ApiError> {
        let mut objects: Vec<Value> = Vec::new();
        let collect = |items: &[&RawValue], _| {
            objects.extend(items.iter().filter_map(|item| serde_json::from_str::<Value>(item.get()).ok()))
        };
        self.for_each_page(collection, selection, collect).await.map(|()| objects)
    }
}

/// What the server orders a listing by.
fn key(item: &RawValue) -> String {
    let item: Value = serde_json::from_str(item.get()).unwrap_or_default();
    ["namespace", "name"].map(|field| text(&item["metadata"][field])).join("/")
}
