//! Tests of what happens when replicas and the CLI write at the same time.
//!
//! A real cluster cannot hold a client between two of its requests, so these run against `api_server`.

mod api_server;
mod certificates;
mod leases;
mod registrations;
mod statuses;
