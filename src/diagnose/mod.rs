//! Explains a failed open or exec from the files themselves. Nobody can open a shell in these
//! images, so the message is all that the user has.

mod capabilities;
mod finding;
mod forecast;
mod inspection;
pub mod path;
mod program;

pub use finding::{Certainty, Finding, Prediction};
pub use forecast::{Forecast, Foreseen};
pub use inspection::{Binary, check_architecture, is_executable, loader_of};
pub use program::{Program, suspect_forgotten_lock};
