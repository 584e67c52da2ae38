//! Gets packages: it asks conda and Python indexes, records their answers in the lock file, and
//! downloads and unpacks packages into the cache. [`Fetcher`] is the entry point.
//!
//! It must not know what is being tested: matrices, their cells, or the catalog of framework
//! builds.

mod blocking;
mod cache;
pub mod conda;
pub mod conflict;
mod debian;
mod fetcher;
mod git;
mod http;
mod ini;
mod layer;
mod lock;
mod mirrors;
mod own_files;
pub mod own_wheels;
mod package;
mod pylock;
mod remote_zip;
mod simple_index;
mod source_tree;
mod staging;
mod streaming_unzip;
mod stub_wheel;
mod tree;
mod unpack;
mod uv;
mod uv_error;
mod uv_input;
pub mod wheel_install;
mod wheel_request;

pub use blocking::blocking;
pub use cache::{Cache, open_user_cache};
pub use fetcher::{Fetcher, WheelOrigin};
pub use git::GitSource;
pub use http::Network;
pub use layer::Layer;
pub use lock::{Lock, LockKey, LockMode, Pin};
pub use mirrors::configured_indexes;
#[cfg(test)]
pub use package::made_up_wheel;
pub use package::{Package, PackageSource, is_shared_library};
pub use remote_zip::{Member, RemoteZip};
pub use simple_index::ListedWheel;
pub use source_tree::{SourceLocation, SourceTree, VERSION_CONTROL, is_bookkeeping};
pub use stub_wheel::StubWheel;
pub use tree::{Tree, TreeEntry};
#[cfg(unix)]
pub use unpack::archive as unpack;
pub use uv::Dependencies;
pub use uv_error::NoSolution;
pub use wheel_request::{Preference, WheelIndex, WheelRequest, WheelTarget};
