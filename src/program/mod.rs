//! Finds a program, starts it, and says what it needs or why its exec fails. Nobody can open a shell in these images,
//! so the message is all that the user has.

mod capabilities;
mod inspection;
mod launch;
mod libraries;
mod lookup;

pub use inspection::{Binary, advice_on_command_line, check_architecture, files_behind, is_executable, loader_of};
pub use launch::Launch;
pub use libraries::{Libraries, Library};
pub use lookup::{ONE_LOCK, Program, is_second_lock, suspect_forgotten_lock};
