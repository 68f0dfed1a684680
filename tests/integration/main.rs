//! Tests of the real binary. `tests/run` gives them a real cluster and the other programs that they call.

mod cluster;
mod offline;
mod support;
