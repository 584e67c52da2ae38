//! Describes the built-in workloads (tests such as a convolution) by their names and needs. That is
//! enough to decide which cells of a matrix can run each. Their code is in the `probe` module.

use super::{Cell, Framework, Library};

/// The name of a built-in workload, and what it needs.
#[derive(Clone)]
pub struct BuiltinWorkload {
    pub name: String,
    /// The libraries that a cell must have to run it.
    pub needs: &'static [Library],
    /// The framework that a cell must have to run it.
    pub framework: Option<String>,
}

impl BuiltinWorkload {
    /// Returns a workload for each of a framework's operations.
    pub fn for_framework(framework: &Framework) -> impl Iterator<Item = Self> {
        framework.operations.iter().map(|operation| Self {
            name: operation.workload_name(&framework.name),
            needs: &[],
            framework: Some(framework.name.clone()),
        })
    }

    /// Whether a cell has the libraries and the framework that it needs.
    pub fn can_run_in(&self, cell: &Cell) -> bool {
        let has_library = |library: &Library| match library {
            Library::Driver => cell.has_stack(),
            Library::Component(component) => cell.has_component(*component),
            Library::Cudart | Library::Cublas | Library::Nvrtc => cell.has_cuda(),
        };
        let has_framework = |name: &String| {
            cell.framework()
                .is_some_and(|request| request.name == *name)
        };
        cell.is_surveyed()
            || (self.needs.iter().all(has_library)
                && self.framework.as_ref().is_none_or(has_framework))
    }
}
