//! The thing that a wait is for, as messages and the process name show it.

use std::fmt::{self, Display, Formatter};
use std::path::Path;

use crate::os::listeners::Port;
use crate::os::process_name::Stage;
use crate::os::text::{Shown, show};
use crate::plan::{Dependency, Endpoint};
use crate::report::About;

#[derive(Clone, Copy)]
pub enum Awaited<'a> {
    /// With its position among the `--wait-for` options.
    Dependency(usize, &'a Dependency),
    Lock(&'static Path),
    Port(Port),
    /// As the user wrote it.
    Step(&'a str),
}

impl Awaited<'_> {
    pub fn about(self) -> About {
        match self {
            Self::Lock(path) => About::Lock(path),
            Self::Dependency(_, Dependency { endpoint: Endpoint::File(path) | Endpoint::Unix(path, _), .. }) => {
                About::File(path)
            }
            _ => About::Nothing,
        }
    }

    pub fn stage(self) -> Stage {
        match self {
            Self::Dependency(index, _) => Stage::Dependency(index),
            Self::Lock(_) => Stage::Lock,
            Self::Port(port) => Stage::Port(port.number),
            Self::Step(_) => Stage::Steps,
        }
    }
}

impl Display for Awaited<'_> {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        match *self {
            Self::Dependency(_, dependency) => Shown(dependency.text).fmt(out),
            Self::Lock(path) => write!(out, "the lock {}", show(path)),
            Self::Port(port) => port.fmt(out),
            Self::Step(text) => write!(out, "the step {text}"),
        }
    }
}
