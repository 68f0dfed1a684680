//! Reads a request's body within limits on size, time and the memory of all requests together.

use std::time::{Duration, Instant};

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Body as _, Incoming};
use tokio::sync::{Semaphore, SemaphorePermit};

/// The API server takes 3 MiB, sends the old object too, and writes `<` as six bytes.
const MAX_BODY: usize = 32 << 20;
/// A body up to this size needs no share of the memory below. It is also what is kept of one that is refused.
const SMALL_BODY: usize = 64 << 10;
/// Inside our registration's `timeoutSeconds` of 3, after which the API server would fail open.
const MAX_TIME: Duration = Duration::from_millis(2500);

static MEMORY_FOR_LARGE_BODIES: Semaphore = Semaphore::const_new(4 * MAX_BODY);
/// A separate budget, so that namespaced groups cannot starve other reviews by keeping their requests waiting.
static MEMORY_FOR_TENANTS: Semaphore = Semaphore::const_new(2 * MAX_BODY);

/// Left of the API server's timeout, so that it gets a reason and not silence.
const TIME_TO_ANSWER: Duration = Duration::from_millis(300);

pub struct Body {
    arrived: Instant,
    /// Most reviews arrive in one piece, which is then not copied.
    first: Bytes,
    joined: Vec<u8>,
    /// Why this is only the start of the body.
    pub cut_short: Option<String>,
    memory: Option<SemaphorePermit<'static>>,
}

impl Body {
    pub async fn read(mut incoming: Incoming, is_for_tenant: bool) -> Self {
        let arrived = Instant::now();
        let mut body = Self { arrived, first: Bytes::new(), joined: Vec::new(), cut_short: None, memory: None };
        let memory = if is_for_tenant { &MEMORY_FOR_TENANTS } else { &MEMORY_FOR_LARGE_BODIES };
        match tokio::time::timeout_at((arrived + MAX_TIME).into(), body.fill(&mut incoming, memory)).await {
            Ok(Ok(())) => {}
            Ok(Err(error)) => body.cut(format!("its body broke off ({error})")),
            Err(_) => body.cut(format!("it did not arrive within {MAX_TIME:?}")),
        }
        body
    }

    pub fn is_large(&self) -> bool {
        self.bytes().len() > SMALL_BODY
    }

    /// When judging must end, for a sender that waits for `timeout`.
    pub fn deadline(&self, timeout: Duration) -> Instant {
        self.arrived + timeout.saturating_sub(TIME_TO_ANSWER)
    }

    pub fn bytes(&self) -> &[u8] {
        if self.joined.is_empty() { &self.first } else { &self.joined }
    }

    /// Reads on past a limit, dropping the data: a client that is still sending would not see the answer.
    async fn fill(&mut self, incoming: &mut Incoming, memory: &'static Semaphore) -> Result<(), hyper::Error> {
        let announced = incoming.size_hint().exact().map(|size| size.min(MAX_BODY as u64 + 1) as usize);
        while let Some(frame) = incoming.frame().await {
            let Ok(data) = frame?.into_data() else { continue };
            let size = self.bytes().len() + data.len();
            if self.cut_short.is_some() {
                continue;
            } else if size == data.len() {
                self.first = data;
            } else {
                if self.joined.is_empty() {
                    self.joined = std::mem::take(&mut self.first).into();
                }
                self.joined.extend_from_slice(&data);
            }
            if size > SMALL_BODY && announced.unwrap_or(size) > MAX_BODY {
                self.cut(format!("it is larger than {} MiB", MAX_BODY >> 20));
            } else if size > SMALL_BODY && self.memory.is_none() && announced != Some(size) {
                let expected = announced.unwrap_or(MAX_BODY);
                self.memory = memory.acquire_many(expected as u32).await.ok();
                self.joined.reserve_exact(expected.saturating_sub(self.joined.len()));
            }
        }
        Ok(())
    }

    fn cut(&mut self, reason: String) {
        let start = Bytes::copy_from_slice(&self.bytes()[..self.bytes().len().min(SMALL_BODY)]);
        self.first = start;
        self.joined = Vec::new();
        self.memory = None;
        self.cut_short.get_or_insert(reason);
    }
}
