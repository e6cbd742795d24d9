//! The process name through which a wrapper shows `--started` that it has yet to start its command.

use std::ffi::CString;

use nix::errno::Errno;
use nix::sys::prctl;

use super::text::number;

/// A name holds 15 bytes, which leaves five for the stage. Different versions share a container, so
/// the prefix and the stages' spellings must stay as they are.
const PREFIX: &str = "flockinit:";

#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    Starting,
    /// The position of a `--wait-for` among the others.
    Dependency(usize),
    Lock,
    /// A revision that has failed, or is retired.
    Turn,
    Port(u16),
    /// The position of a step among the others.
    Step(usize),
}

impl Stage {
    /// The stage that a process name shows. One that only a later version knows counts as `Starting`.
    pub fn in_name(name: &[u8]) -> Option<Self> {
        let known = match name.strip_prefix(PREFIX.as_bytes())? {
            b"lock" => Some(Self::Lock),
            b"turn" => Some(Self::Turn),
            [b'#', index @ ..] => number(index, 10).map(|index| Self::Dependency(index as usize)),
            [b's', index @ ..] => number(index, 10).map(|index| Self::Step(index as usize)),
            port => number(port, 10).and_then(|port| port.try_into().ok()).map(Self::Port),
        };
        known.or(Some(Self::Starting))
    }

    pub fn show(self) -> nix::Result<()> {
        let stage = match self {
            Self::Starting => "start".to_owned(),
            Self::Dependency(index) => format!("#{index}"),
            Self::Lock => "lock".to_owned(),
            Self::Turn => "turn".to_owned(),
            Self::Port(port) => port.to_string(),
            Self::Step(index) => format!("s{index}"),
        };
        prctl::set_name(&CString::new(format!("{PREFIX}{stage}")).or(Err(Errno::EINVAL))?)
    }
}

/// The name that we were started under, while a stage stands in its place.
#[derive(Clone)]
pub struct OriginalName(CString);

impl OriginalName {
    pub fn replace_with(stage: Stage) -> nix::Result<Self> {
        let name = Self(prctl::get_name()?);
        stage.show().map(|()| name)
    }

    pub fn restore(&self) -> nix::Result<()> {
        prctl::set_name(&self.0)
    }
}
