//! From a command line to a `Request`. Only this folder knows that there are several command lines.
//!
//! Parsing prints nothing and changes nothing. It looks at files only to tell what a word is.

mod flock;
mod grammar;
mod help;
mod invocation;
mod native;
mod reader;
mod stand_ins;
mod values;
mod words;

pub use invocation::Invocation;

use crate::os::environment::Environment;
use crate::os::text::{as_text, file_name};
use crate::plan::Words;
use stand_ins::{catatonit, dumb_init, go_runner, tini};

/// The file name selects the command line.
pub fn parse(words: Words, environment: &Environment) -> Invocation {
    let (name, arguments) = words.split_first().unwrap_or((&c"", &[]));
    let parse = match as_text(file_name(name.to_bytes())) {
        "flock" => flock::parse,
        "dumb-init" => dumb_init::parse,
        "catatonit" | "podman-init" => catatonit::parse,
        "go-runner" | "kube-log-runner" => go_runner::parse,
        name if tini::is_its_name(name.as_bytes()) => tini::parse,
        _ => native::parse,
    };
    parse(arguments, environment)
}
