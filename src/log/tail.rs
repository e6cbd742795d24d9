//! The last lines of a command that has failed. With its output in a file, the container's own log would be empty.

use std::fs::{File, Metadata};
use std::io::{self, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use nix::fcntl::OFlag;
use tracing::warn;

use crate::os::errors::SystemError;
use crate::os::files;
use crate::os::text::{Shown, show};

const MOST_LINES: usize = 10;
/// The kubelet keeps 2,048 bytes of a log for a pod's status.
const MOST_BYTES: u64 = 1400;

pub struct Tail {
    /// This is absolute, because a supervisor leaves its working directory.
    path: PathBuf,
    /// The file before this run wrote to it.
    at_start: Metadata,
}

impl Tail {
    /// `None` unless the log is a regular file of its own.
    pub fn mark(path: &Path, log: &File) -> Option<Self> {
        let is_stream = files::descriptor_behind(path).is_some();
        let at_start = log.metadata().ok().filter(|file| file.is_file() && !is_stream)?;
        Some(Self { path: std::path::absolute(path).ok()?, at_start })
    }

    pub fn report(&self, status: u8) {
        let path = show(&self.path);
        match self.read() {
            Ok(lines) if lines.is_empty() => warn!(%path, "the command ended with status {status}; its log is {path}"),
            Ok(lines) => {
                warn!(%path, "the command ended with status {status}; its log {path} ends with these lines");
                for line in lines {
                    warn!(%path, "| {}", Shown(&line));
                }
            }
            Err(error) => {
                warn!(%path, "the command ended with status {status}; unable to read its log {path}: {}", error.text())
            }
        }
    }

    fn read(&self) -> io::Result<Vec<Vec<u8>>> {
        let own_name = files::open_at_once(&self.path, OFlag::O_RDONLY | OFlag::O_NOFOLLOW, 0);
        let is_link = own_name.is_err();
        let mut file = own_name.or_else(|_| files::open_at_once(&self.path, OFlag::O_RDONLY, 0))?;
        let now = file.metadata()?;
        let is_same = files::is_same(&now, &self.at_start);
        // Others may be able to write to the directory, and must not make us print a file of their choice.
        if !is_same && (is_link || !now.is_file() || now.nlink() > 1) {
            return Ok(Vec::new());
        }
        let first_of_run = if is_same && now.len() >= self.at_start.len() { self.at_start.len() } else { 0 };
        file.seek(SeekFrom::Start(first_of_run.max(now.len().saturating_sub(MOST_BYTES))))?;
        let end = files::read_up_to(&file, MOST_BYTES as usize)?;
        let lines: Vec<_> = end.lines().filter(|line| !line.is_empty()).map(<[u8]>::to_vec).collect();
        Ok(lines[lines.len().saturating_sub(MOST_LINES)..].to_vec())
    }
}
