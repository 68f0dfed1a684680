//! Seeded tests that hold the commands' predictions against the real API server.
//!
//! `SAFEGUARDS_TEST_SEED=N` tries other cases. The counts that each test demands at its end suit the usual seed.

mod cases;
mod configurations;
mod controllers;
mod groups;
mod manifests;
mod namespaces;
mod prediction;
mod previews;
mod verdicts;

use crate::support::{Random, kubectl};

fn seeded() -> Random {
    Random(std::env::var("SAFEGUARDS_TEST_SEED").map_or(1, |seed| seed.parse().unwrap()))
}

/// Each of the choices, with a chance of one in `rarity`.
fn some_of<T: Clone>(random: &mut Random, rarity: usize, choices: &[T]) -> Vec<T> {
    choices.iter().filter(|_| random.one_in(rarity)).cloned().collect()
}

/// What an earlier test left would make a run depend on more than its seed.
fn await_earlier_namespaces() {
    kubectl("delete namespaces --selector test --timeout 120s").ok();
}
