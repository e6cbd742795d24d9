//! The duties of an init. `machine` decides, and `driver` makes the system calls.

mod child;
mod driver;
mod early_unlock;
mod launch;
mod leftovers;
mod machine;
mod notices;
pub mod parentage;
mod pause;
mod settle;

pub use launch::run;
pub use pause::pause;
