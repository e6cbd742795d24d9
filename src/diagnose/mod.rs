//! Explains a failed open or exec from the files themselves. Nobody can open a shell in these
//! images, so the message is all that the user has.

mod capabilities;
pub mod command;
mod format;
mod interpreter;
pub mod path;
mod program;
pub mod shebang;
