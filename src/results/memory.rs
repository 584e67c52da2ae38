//! Refuses results that are too large for the memory that this process may use. The kernel would
//! otherwise kill it without a word.

use std::io;
use std::path::Path;

use bytesize::ByteSize;

use crate::host::cgroup;
use crate::util::limits::{self, RESULTS_MIB};

/// The least memory that working on results takes, as a multiple of their file.
const LEAST_MEMORY: u64 = 2;

/// Reads a `results.json`, unless the control group's limit is certain to be too low for it.
pub fn read_results_file(path: &Path) -> io::Result<Vec<u8>> {
    let size = path.metadata()?.len();
    limits::check_size(size, RESULTS_MIB)?;
    if let Some(limit) = cgroup::memory_limit_bytes()
        && limit < size * LEAST_MEMORY
    {
        let message = format!(
            "its {} need {} of memory or more, and the limit is {}; raise that, or lower the matrix's `history`",
            ByteSize(size),
            ByteSize(size * LEAST_MEMORY),
            ByteSize(limit)
        );
        return Err(io::Error::new(io::ErrorKind::OutOfMemory, message));
    }
    limits::read_file(path, RESULTS_MIB)
}
