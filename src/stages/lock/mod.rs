//! Open the lock file, lock it, and check that its path still names it.

mod acquire;
mod held;
mod holder;
mod lock_file;
mod open;
mod own_record;
mod record;
mod warnings;

pub use acquire::acquire;
pub use held::Held;
pub use holder::Holder;
pub use own_record::OwnRecord;
pub use record::{End, Record};
pub use warnings::warn_if_program;
