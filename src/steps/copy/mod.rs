//! The copy steps. The run and its prediction share the choice of each transfer, and of its route.

mod prediction;
mod route;
mod transfer;
mod writing;

pub use prediction::predict;
pub use writing::{Copier, copy_content};
