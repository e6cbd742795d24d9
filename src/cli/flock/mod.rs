//! The command line of util-linux's flock, which we take when we are called by that name.

mod command_line;
mod table;
mod values;
mod wording;

pub use command_line::parse;
