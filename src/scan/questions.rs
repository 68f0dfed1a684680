//! Answers the policies' questions from a cluster, each once.

use std::collections::HashMap;

use admission::{Environment, Question, Snapshot, StateRef};
use cluster::{Cluster, Subject};
use jiff::Timestamp;
use kubewarden_host::BACKGROUND;
use parking_lot::Mutex;

pub struct LiveCluster {
    pub snapshot: Snapshot,
    /// `None` where files are judged by themselves.
    cluster: Option<Cluster>,
    answers: Mutex<HashMap<Question, Option<bool>>>,
}

impl LiveCluster {
    pub fn new(snapshot: Snapshot, cluster: Option<&Cluster>) -> Self {
        Self { snapshot, cluster: cluster.cloned(), answers: Mutex::default() }
    }
}

impl Environment for LiveCluster {
    fn now(&self) -> Timestamp {
        self.snapshot.now()
    }

    fn cluster_state(&self) -> StateRef<'_> {
        self.snapshot.cluster_state()
    }

    fn stored_so_far(&self) -> &dyn Environment {
        &self.snapshot
    }

    fn ask(&self, question: &Question) -> Option<bool> {
        let cluster = self.cluster.clone()?;
        if let Some(answer) = self.answers.lock().get(question) {
            return *answer;
        }
        // The caller may be inside a runtime already, so it cannot start one of its own.
        let (sender, receiver) = std::sync::mpsc::channel();
        let asked = question.clone();
        BACKGROUND.spawn(async move { _ = sender.send(cluster.answer(&asked, Subject::Caller).await.ok()) });
        let answer = receiver.recv().ok().flatten();
        self.answers.lock().insert(question.clone(), answer);
        answer
    }
}
