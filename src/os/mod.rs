//! Safe helpers around Linux. They know nothing of plans.

pub mod attributes;
pub mod cgroups;
pub mod clock;
pub mod descriptors;
pub mod environment;
pub mod errors;
pub mod executable;
pub mod files;
pub mod lock_holders;
pub mod mounts;
pub mod process_name;
pub mod processes;
pub mod signal_names;
pub mod sockets;
pub mod temp_file;
pub mod terminal;
pub mod text;
