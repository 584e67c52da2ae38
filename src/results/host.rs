//! Tells which results are of the system that this program runs on.

use crate::model::{CellResult, Platform};
use crate::util::os;

/// Whether a result is of this machine's platform and processor.
pub fn is_of_this_system(result: &CellResult) -> bool {
    result.system() == Platform::HOST.arch.system(os::platform())
}
