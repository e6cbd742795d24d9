//! The file that the kubelet copies into a pod's status when its container ends.

use std::os::fd::AsFd;
use std::path::Path;

use nix::fcntl::OFlag;

use super::TerminationLog;
use super::layer::text_line;
use crate::files;

/// The kubelet reads no more than this.
const LIMIT: usize = 4096;

/// Writes in place, because the file is a bind mount. The message goes to stderr too, so a
/// failure here loses nothing.
pub fn write(destination: TerminationLog, message: &str) {
    let (path, creation) = match destination {
        TerminationLog::None => return,
        TerminationLog::Default => (Path::new("/dev/termination-log"), OFlag::empty()),
        TerminationLog::Path(path) => (path, OFlag::O_CREAT),
    };
    if let Ok(file) = files::open(path, OFlag::O_WRONLY | OFlag::O_TRUNC | creation, 0o644) {
        let _ = files::write_all(file.as_fd(), shortened(text_line("flockinit", message)).as_bytes());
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
