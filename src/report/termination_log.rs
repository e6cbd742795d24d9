//! The file that the kubelet copies into a pod's status when its container ends.

use std::os::fd::AsFd;
use std::path::Path;

use nix::fcntl::OFlag;

use super::failure::Kind;
use super::format::text_line;
use crate::os::errors::cause;
use crate::os::text::show;
use crate::os::{files, lock_holders, streams};

/// The kubelet reads no more than this.
const LIMIT: usize = 4096;
const KUBELETS_PATH: &str = "/dev/termination-log";

pub struct TerminationLog {
    /// `None` stands for the kubelet's file, which is used only if it exists.
    pub path: Option<&'static Path>,
    pub lock: Option<&'static Path>,
    pub log: Option<&'static Path>,
}

impl TerminationLog {
    /// Writes in place, because the file is a bind mount. The error says why a named file was not written.
    pub(super) fn write(&self, message: &str, failure: Kind) -> Result<(), String> {
        let (path, creation) = match self.path {
            Some(path) => (path, OFlag::O_CREAT),
            None => (Path::new(KUBELETS_PATH), OFlag::empty()),
        };
        let written = match self.reason_to_spare(path, failure) {
            Some(reason) => Err(reason.to_owned()),
            None => files::open_at_once(path, OFlag::O_WRONLY | OFlag::O_TRUNC | creation, 0o644)
                .and_then(|file| {
                    streams::write_all(file.as_fd(), shortened(text_line("flockinit", message)).as_bytes())
                })
                .map_err(cause),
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
    fn reason_to_spare(&self, path: &Path, failure: Kind) -> Option<&'static str> {
        let file = files::stat(path);
        if file.is_ok_and(|file| !files::is_regular(&file)) {
            // A device or a FIFO has no content to lose.
            return None;
        }
        let is_also = |other: Option<&Path>| other.is_some_and(|other| files::name_same_file(path, other));
        let line_is_doubtful = failure == Kind::Usage || self.lock.is_some_and(files::is_program);
        if files::is_program(path) {
            Some("it is a program; does --termination-log lack its value?")
        } else if is_also(self.lock) || file.is_ok_and(|file| lock_holders::taker(&file).is_some()) {
            Some("it is a lock file")
        } else if is_also(self.log) {
            Some("it is the log file")
        } else if line_is_doubtful && file.is_ok_and(|file| file.st_size > 0) {
            Some("it is not empty; does --termination-log lack its value?")
        } else {
            None
        }
    }
}

/// Cuts from the middle, since the cause comes last.
fn shortened(line: String) -> String {
    const KEPT: usize = (LIMIT - "...".len()) / 2;
    if line.len() <= LIMIT {
        return line;
    }
    let (head, tail) = (line.floor_char_boundary(KEPT), line.ceil_char_boundary(line.len() - KEPT));
    format!("{}...{}", &line[..head], &line[tail..])
}
