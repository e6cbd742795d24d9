//! The file that the kubelet copies into a pod's status when its container ends.

use std::fs;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use nix::fcntl::OFlag;

use super::failure::Kind;
use super::lines::text_line;
use crate::os::errors::SystemError;
use crate::os::text::show;
use crate::os::{descriptors, executable, files, lock_holders};

const KUBELETS_PATH: &str = "/dev/termination-log";

pub struct TerminationLog {
    /// `None` stands for the kubelet's file, which is used only if it exists.
    pub path: Option<PathBuf>,
    pub lock: Option<PathBuf>,
    pub log: Option<PathBuf>,
}

impl TerminationLog {
    /// Writes in place, because the file is a bind mount. The error says why a named file was not written.
    pub(super) fn write(&self, message: &str, failure: &Kind) -> Result<(), String> {
        let (path, creation) = match self.path.as_deref() {
            Some(path) => (path, OFlag::O_CREAT),
            None => (Path::new(KUBELETS_PATH), OFlag::empty()),
        };
        let written = match self.reason_to_spare(path, failure) {
            Some(reason) => Err(reason.to_owned()),
            None => files::open_at_once(path, OFlag::O_WRONLY | OFlag::O_TRUNC | creation, 0o644)
                .and_then(|file| descriptors::write_all(file.as_fd(), text_line("flockinit", message).as_bytes()))
                .map_err(|error| error.text()),
        };
        match written {
            Err(reason) if self.path.is_some() => {
                Err(format!("the termination log {} was not written: {reason}", show(path)))
            }
            // Outside Kubernetes, the kubelet's file is not there.
            _ => Ok(()),
        }
    }

    /// If `--termination-log` lacks its value, it takes the next word, which is LOCK or COMMAND.
    fn reason_to_spare(&self, path: &Path, failure: &Kind) -> Option<&'static str> {
        let file = fs::metadata(path);
        if file.as_ref().is_ok_and(|file| !file.is_file()) {
            // A device or a FIFO has no content to lose.
            return None;
        }
        let is_also = |other: Option<&Path>| other.is_some_and(|other| files::name_same_file(path, other));
        let line_is_doubtful =
            matches!(failure, Kind::Usage) || self.lock.as_deref().is_some_and(executable::is_program);
        if executable::is_program(path) {
            Some("it is a program; does --termination-log lack its value?")
        } else if is_also(self.lock.as_deref())
            || file.as_ref().is_ok_and(|file| lock_holders::taker(path, file).is_some())
        {
            Some("it is a lock file")
        } else if is_also(self.log.as_deref()) {
            Some("it is the log file")
        } else if line_is_doubtful && file.as_ref().is_ok_and(|file| file.len() > 0) {
            Some("it is not empty; does --termination-log lack its value?")
        } else {
            None
        }
    }
}
