//! Where flockinit-export is, and the flockinit that it puts into each root.

use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};

use nix::fcntl::OFlag;

use crate::os::files;
use crate::os::text::show;
use crate::report::{self, Failure, Kind, Result};
use crate::sys;

pub struct OwnFiles {
    /// This program, which stays out.
    pub tool: Metadata,
    pub init: PathBuf,
}

impl OwnFiles {
    pub fn find() -> Result<Self> {
        let started_as = sys::start::executed_path().unwrap_or_default();
        let found = fs::canonicalize(&started_as).and_then(|real| Ok((fs::metadata(&real)?, real)));
        let (tool, real) = found.map_err(|error| {
            report::path::failure(Kind::Open, &started_as, error).during("unable to find flockinit-export's own file")
        })?;
        let init = real.with_file_name("flockinit");
        check_is_readable_file(&init).map_err(|failure| {
            failure.during(format!("unable to read {}", show(&init))).with_hint("put flockinit beside flockinit-export")
        })?;
        Ok(Self { tool, init })
    }
}

fn check_is_readable_file(path: &Path) -> Result<()> {
    let file = files::open_at_once(path, OFlag::O_RDONLY, 0).and_then(|file| file.metadata());
    if file.map_err(|error| report::path::failure(Kind::Open, path, error))?.is_file() {
        Ok(())
    } else {
        Err(Failure::new(Kind::NoInput, "it is not a regular file").about_file(path))
    }
}
