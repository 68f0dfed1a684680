//! What a policy knows beyond the request.

use std::ops::Deref;
use std::time::Instant;

use bumpalo::Bump;
use jiff::Timestamp;
use parking_lot::{RwLock, RwLockReadGuard};

use crate::Question;
use crate::cluster_state::ClusterState;
use crate::config::Configuration;

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub config: &'a Configuration,
    pub environment: &'a dyn Environment,
    /// Holds what is built for one request.
    pub arena: &'a Bump,
    /// When the sender stops waiting. A policy that is not done by then refuses the request.
    pub deadline: Option<Instant>,
    /// False on a thread that answers other reviews too, where no policy may wait for a registry or a module.
    pub may_block: bool,
}

impl<'a> Context<'a> {
    /// With no limit on time.
    pub fn new(config: &'a Configuration, environment: &'a dyn Environment, arena: &'a Bump) -> Self {
        Self { config, environment, arena, deadline: None, may_block: true }
    }

    pub fn is_past_deadline(&self) -> bool {
        self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }
}

/// The cluster around a request, and the time. Files, a live cluster and the webhook's caches each implement it.
pub trait Environment: Sync {
    fn now(&self) -> Timestamp;

    /// This may hold a lock, so drop it before anything slow.
    fn cluster_state(&self) -> StateRef<'_>;

    /// Without those of the files' objects that `kubectl apply` would not have stored yet.
    fn stored_so_far(&self) -> &dyn Environment;

    /// `None` where there is no cluster, or it gives no answer. This may be slow, so ask only where the answer matters.
    fn ask(&self, _question: &Question) -> Option<bool> {
        None
    }
}

pub enum StateRef<'e> {
    Fixed(&'e ClusterState),
    Locked(RwLockReadGuard<'e, ClusterState>),
}

impl Deref for StateRef<'_> {
    type Target = ClusterState;

    fn deref(&self) -> &ClusterState {
        match self {
            Self::Fixed(state) => state,
            Self::Locked(state) => state,
        }
    }
}

/// A cluster as it was read once.
pub struct Snapshot {
    pub state: ClusterState,
    pub time: Timestamp,
}

impl Snapshot {
    pub fn new(state: ClusterState) -> Self {
        Self { state, time: Timestamp::now() }
    }
}

impl Environment for Snapshot {
    fn now(&self) -> Timestamp {
        self.time
    }

    fn cluster_state(&self) -> StateRef<'_> {
        StateRef::Fixed(&self.state)
    }

    fn stored_so_far(&self) -> &dyn Environment {
        self
    }
}

/// A cluster that changes while requests are judged, as the webhook's caches do.
impl Environment for RwLock<ClusterState> {
    fn now(&self) -> Timestamp {
        Timestamp::now()
    }

    fn cluster_state(&self) -> StateRef<'_> {
        StateRef::Locked(self.read_recursive())
    }

    fn stored_so_far(&self) -> &dyn Environment {
        self
    }
}
