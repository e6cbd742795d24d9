//! `--holder`: writes our own record. No failure here may delay or stop a start.
//!
//! Each holder makes a new file, renames it into place, and afterwards writes only to its descriptor. So a
//! holder that has unlocked early cannot touch its successor's record. A range lock on the file shows
//! readers that its writer is alive.

use std::cell::Cell;
use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, Seek, SeekFrom};
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::unistd::{Gid, fchown, geteuid, gethostname};
use tracing::warn;

use super::record::{End, RELEASED_LINE, Record, STARTED_LINE};
use crate::os::clock::since_epoch;
use crate::os::errors::SystemError;
use crate::os::temp_file::TempFile;
use crate::os::text::{Shown, show};
use crate::os::{descriptors, executable, files};
use crate::report;
use crate::sys::fd;

pub struct OwnRecord {
    file: File,
    lock: PathBuf,
    /// The length of the lines that come before any step's.
    first_length: u64,
    has_end: Cell<bool>,
}

impl OwnRecord {
    /// Replaces the predecessor's record, and says what that shows if it is an unclean end.
    pub fn begin(
        name: &[u8],
        program: Option<&Path>,
        waited: Duration,
        lock: &Path,
        lock_file: io::Result<Metadata>,
    ) -> Option<Self> {
        let (path, name) = (Record::path_for(lock), Shown(name).to_string().replace('\n', " "));
        let previous = Record::read(lock).filter(|(_, claimed)| claimed.is_none()).map(|(record, _)| record);
        let written = lock_file.and_then(|lock_file| {
            let record = Record {
                name,
                host: show(&gethostname().unwrap_or_default()).to_string(),
                program: program.map(files::show_command).unwrap_or_default(),
                lock_inode: lock_file.ino(),
                waited,
                locked_at: SystemTime::now(),
                ..Record::default()
            };
            let lines = record.first_lines();
            let file = write(&lines, &path, &lock_file).or_else(|error| {
                // The old record would be blamed at every start. On a full volume, its room may be enough for ours.
                let is_removed = previous.is_some() && fs::remove_file(&path).is_ok();
                if is_removed { write(&lines, &path, &lock_file) } else { Err(error) }
            })?;
            Ok(Self { file, lock: lock.into(), first_length: lines.len() as u64, has_end: Cell::new(false) })
        });
        let other_owner = written.as_ref().err().and_then(|error| sticky_owner(&path, error));
        // A record that none of us can replace is stale for good.
        if let (Some(end), None) = (previous.and_then(|previous| previous.unclean_end()), other_owner) {
            let which = if written.is_err() && path.exists() { "an earlier" } else { "the last" };
            warn!(lock = %show(lock), "{which} holder of {}, {end}", show(lock));
        }
        let error = match written {
            Ok(record) => return Some(record),
            Err(error) => error,
        };
        let reason = match (other_owner, error.errno()) {
            (Some(owner), _) => format!(
                "it belongs to uid {owner}, who alone may replace it in a sticky directory; remove it, or give the lock a directory of its own"
            ),
            (None, Errno::EEXIST) => "something else has that name".to_owned(),
            (None, _) => report::path::explain(&path, &error),
        };
        warn!(lock = %show(lock), "going on without the record {}: {reason}", show(&path));
        None
    }

    pub(super) fn descriptor(&self) -> RawFd {
        self.file.as_raw_fd()
    }

    pub fn note_start(&self) {
        self.append(STARTED_LINE);
    }

    /// Only the first call counts.
    pub fn note_end(&self, end: End) {
        if !self.has_end.replace(true) {
            self.append(&end.to_line(SystemTime::now()));
        }
    }

    /// The record stays claimed until it has this line, so a quick successor does not take us for vanished.
    pub(super) fn note_release(&self) {
        self.append(RELEASED_LINE);
        // If this fails, the line above still keeps readers from naming us.
        let _ = fd::lock_range(self.file.as_fd(), libc::F_UNLCK, 0, 0, false);
    }

    fn append(&self, line: &str) {
        if let Err(error) = descriptors::write_all(&self.file, line.as_bytes()) {
            self.give_up(&error);
        }
    }

    /// A record that lacks a line would lie, and an empty one counts as none.
    fn give_up(&self, error: &io::Error) {
        warn!(lock = %show(&self.lock), "unable to update the holder record: {}", error.text());
        // There is nothing more to try.
        let _ = self.file.set_len(0);
    }

    /// Notes the step that we are in, in place of the last one. `None` means that all are done.
    pub fn note_step(&self, step: Option<&str>) {
        const LONGEST: usize = 1024;
        let rewound = self.file.set_len(self.first_length).and_then(|()| (&self.file).seek(SeekFrom::End(0)));
        match (rewound, step) {
            (Err(error), _) => self.give_up(&error),
            (Ok(_), Some(step)) => {
                self.append(&format!("step {}\n", step[..step.floor_char_boundary(LONGEST)].replace('\n', " ")))
            }
            (Ok(_), None) => {}
        }
    }

    pub fn note_stopping(&self) {
        self.append(&format!("stopping {}\n", since_epoch(SystemTime::now()).as_millis()));
    }
}

/// The other user whose record this is, if a sticky directory is why we could not replace it.
fn sticky_owner(path: &Path, error: &io::Error) -> Option<u32> {
    let (owner, directory) = (fs::symlink_metadata(path).ok()?.uid(), fs::metadata(files::directory_of(path)).ok()?);
    let is_sticky = directory.mode() & libc::S_ISVTX != 0;
    (error.errno() == Errno::EPERM && is_sticky && owner != geteuid().as_raw()).then_some(owner)
}

fn write(lines: &str, path: &Path, lock: &Metadata) -> io::Result<File> {
    // Replacing another lock would admit a second holder, and replacing a program would destroy it.
    if fs::symlink_metadata(path).is_ok_and(|found| files::is_same(&found, lock)) || executable::is_program(path) {
        return Err(Errno::EEXIST.into());
    }
    let directory = files::open_at_once(files::directory_of(path), OFlag::O_PATH, 0)?;
    let (temp_file, file) = TempFile::create(directory.as_fd())?;
    // Whoever may read the lock may read the record. The group is kept only where that is permitted.
    file.set_permissions(Permissions::from_mode(0o600 | (lock.mode() & 0o044)))?;
    let _ = fchown(&file, None, Some(Gid::from_raw(lock.gid())));
    descriptors::write_all(&file, lines.as_bytes())?;
    temp_file.publish(Path::new(path.file_name().ok_or(Errno::EINVAL)?))?;
    // This comes last, because on NFS it would conflict with the temporary file's own lock.
    fd::lock_range(file.as_fd(), libc::F_WRLCK, 0, 0, false)?;
    Ok(file)
}
