//! Shows results to people: as a static site, and as Markdown, CSV, JUnit and badges.
//! It must not change a verdict, nor import `run`, `runtime` or `packages`.

pub mod formats;
mod phrases;
mod publish;
mod site;
mod spans;

pub use publish::{publish_joined, publish_merged};
pub use site::{check_folder, write_site};
