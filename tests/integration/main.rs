//! Tests of the real binary.
//!
//! A test that needs a cluster, another program or the test data is marked `#[ignore = "needs …"]`, and fails if it is
//! run without that. `tests/run` provides all of it, and runs the ignored tests too.

mod cluster;
mod offline;
mod support;
