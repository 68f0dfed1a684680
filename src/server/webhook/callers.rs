//! Tells the API server from other callers, by the tokens in the registrations' paths.
//!
//! Any Pod can connect to the webhook. An answer could tell it about objects that it may not read, and its requests
//! could keep the API server's waiting.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use cluster::registration::{Token, derive_token};
use parking_lot::RwLock;
use tokio::sync::Notify;

/// How long a token still counts after it has left the registrations, because an API server loads them in its own time.
const GRACE: Duration = Duration::from_secs(60);
/// How long a caller with an unknown token waits for it to appear. It is a third of the safeguards' `timeoutSeconds`.
const MAX_WAIT: Duration = Duration::from_secs(1);

/// By the token's value: when it stops counting, if it has left the registrations.
type Expiries = HashMap<String, Option<Instant>>;

/// A token counts if it is registered, or if it is about to be because it comes from the current seed.
#[derive(Default)]
pub struct Callers {
    registered: RwLock<HashMap<String, Expiries>>,
    seed: RwLock<Option<String>>,
    changed: Notify,
    /// Asks the controller to read the registrations again.
    pub reload: Notify,
}

impl Callers {
    pub fn set_registered<'p>(&self, tokens: impl Iterator<Item = Token<'p>>) {
        let now = Instant::now();
        let mut by_scope = self.registered.write();
        by_scope.retain(|_, expiries| {
            expiries.retain(|_, expiry| *expiry.get_or_insert(now + GRACE) > now);
            !expiries.is_empty()
        });
        for token in tokens {
            by_scope.entry(token.scope.into()).or_default().insert(token.value.into(), None);
        }
        self.changed.notify_waiters();
    }

    pub fn set_seed(&self, seed: Option<String>) {
        *self.seed.write() = seed;
        self.changed.notify_waiters();
    }

    /// Whether the safeguards are registered with no token, as they are during an upgrade from 0.1.0.
    pub fn is_open_to_all(&self) -> bool {
        self.registered.read().get("").and_then(|expiries| expiries.get("")) == Some(&None)
    }

    pub fn knows(&self, token: Token) -> bool {
        let expiry = self.registered.read().get(token.scope).and_then(|expiries| expiries.get(token.value)).copied();
        if expiry.is_some_and(|expiry| expiry.is_none_or(|expiry| Instant::now() < expiry)) {
            return true;
        }
        self.seed.read().as_ref().is_some_and(|seed| derive_token(seed, token.scope) == token.value)
    }

    /// Another replica may have replaced the tokens a moment ago.
    pub async fn learns(&self, token: Token<'_>) -> bool {
        let deadline = tokio::time::Instant::now() + MAX_WAIT;
        loop {
            let changed = self.changed.notified();
            if self.knows(token) {
                return true;
            }
            if tokio::time::timeout_at(deadline, changed).await.is_err() {
                return false;
            }
        }
    }
}
