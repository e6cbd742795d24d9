//! Where the command's output goes: straight to a log file, or to it through a pump.

mod copier;
mod current_file;
mod handshake;
mod line_reader;
mod log_writer;
mod open;
mod pump;
mod rotated_files;
mod troubles;

pub use open::open;
pub use pump::Pump;
