//! The I/O behind policy groups. [`Modules`] downloads and compiles their WebAssembly, and [`NetworkHost`] answers
//! their members' calls to registries and to the API server.

mod background;
mod download;
mod error;
mod file_objects;
mod host;
mod lookup_cache;
mod modules;
mod objects;
mod registries;
mod selector;

pub use background::{BACKGROUND, spawn_low_priority};
pub use file_objects::FileObjects;
pub use host::{HostMode, NetworkHost};
pub use modules::Modules;
