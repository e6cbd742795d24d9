//! From a command line to a `Request`. Only this folder knows that there are several command lines.
//!
//! Parsing prints nothing and changes nothing.

pub mod about;
mod flock;
pub mod grammar;
mod native;
pub mod reader;
mod stand_ins;
pub mod values;

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use bstr::ByteSlice;
use stand_ins::{catatonit, dumb_init, go_runner, tini};

use crate::os::environment::Environment;
use crate::os::text::file_name;

pub use reader::Invocation;

/// The file name selects the command line.
pub fn parse(words: &[OsString], environment: &Environment) -> Invocation {
    let name = words.first().map_or(&[][..], |name| file_name(name.as_bytes()));
    let words = words.get(1..).unwrap_or_default();
    match name {
        b"flock" => flock::parse(words, environment),
        b"dumb-init" => dumb_init::parse(words, environment),
        b"catatonit" | b"podman-init" => catatonit::parse(words, environment),
        b"go-runner" | b"kube-log-runner" => go_runner::parse(words, name == b"kube-log-runner"),
        name if tini::is_its_name(name) && name.contains_str("muslc") => tini::parse_as_on_musl(words, environment),
        name if tini::is_its_name(name) => tini::parse(words, environment),
        // Podman runs its init by the real file's name as a pod's pause process.
        _ if words == ["-P"] => catatonit::parse(words, environment),
        _ => native::parse(words, environment),
    }
}
