//! `--holder`: writes our own record. No failure here may delay or stop a start.
//!
//! Each holder makes a new file, renames it into place, and afterwards writes only to its descriptor. So a
//! holder that has unlocked early cannot touch its successor's record. A range lock on the file shows
//! readers that its writer is alive.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::sys::stat::{Mode, fchmod};
use nix::unistd::{Gid, fchown, gethostname};
use tracing::warn;

use super::record::{End, RELEASED_LINE, Record, STARTED_LINE};
use crate::diagnose;
use crate::os::draft::Draft;
use crate::os::errors::SystemError;
use crate::os::text::{Shown, show};
use crate::os::{descriptors, executable, files};
use crate::sys::fd;

pub struct OwnRecord {
    file: File,
    lock: PathBuf,
}

impl OwnRecord {
    /// Replaces the predecessor's record, after saying what it shows if that is an unclean end.
    pub fn begin(
        name: &[u8],
        program: Option<&Path>,
        waited: Duration,
        lock: &Path,
        lock_file: io::Result<Metadata>,
    ) -> Option<Self> {
        if let Some((previous, false)) = Record::read(lock)
            && let Some(end) = previous.unclean_end()
        {
            warn!(lock = %show(lock), "the last holder of {}, {end}", show(lock));
        }
        let path = Record::path_for(lock);
        let written = lock_file.and_then(|lock_file| {
            let record = Record {
                name: Shown(name).to_string(),
                host: show(&gethostname().unwrap_or_default()).to_string(),
                program: show(program.unwrap_or(Path::new(""))).to_string(),
                lock_inode: lock_file.ino(),
                waited,
                locked_at: SystemTime::now(),
                ..Record::default()
            };
            write(&record, &path, &lock_file)
        });
        let warn = |error: &io::Error| {
            let reason = match error.errno() {
                Errno::EEXIST => "something else has that name".to_owned(),
                _ => diagnose::path::explain(&path, error),
            };
            warn!(lock = %show(lock), "going on without the record {}: {reason}", show(&path));
        };
        written.inspect_err(warn).ok().map(|file| Self { file, lock: lock.into() })
    }

    /// From now on we note every end but one by KILL.
    pub fn note_start(&self) {
        self.append(STARTED_LINE);
    }

    pub fn note_end(&self, end: End) {
        self.append(&end.to_line(SystemTime::now()));
    }

    pub(super) fn note_release(&self) {
        self.append(RELEASED_LINE);
        // If this fails, the line above still keeps readers from naming us.
        let _ = fd::lock_range(self.file.as_fd(), libc::F_UNLCK, 0, 0, false);
    }

    fn append(&self, line: &str) {
        if let Err(error) = descriptors::write_all(self.file.as_fd(), line.as_bytes()) {
            warn!(lock = %show(&self.lock), "unable to update the holder record: {}", error.text());
        }
    }
}

fn write(record: &Record, path: &Path, lock: &Metadata) -> io::Result<File> {
    // Replacing another lock would admit a second holder, and replacing a program would destroy it.
    if fs::symlink_metadata(path).is_ok_and(|found| files::is_same(&found, lock)) || executable::is_program(path) {
        return Err(Errno::EEXIST.into());
    }
    let directory = files::open_at_once(files::directory_of(path), OFlag::O_PATH, 0)?;
    let draft = Draft::create(directory.as_fd())?;
    // Whoever may read the lock may read the record. The group is kept only where that is permitted.
    fchmod(draft.file(), Mode::from_bits_truncate(0o600 | (lock.mode() & 0o044)))?;
    let _ = fchown(draft.file(), None, Some(Gid::from_raw(lock.gid())));
    fd::lock_range(draft.file().as_fd(), libc::F_WRLCK, 0, 0, false)?;
    descriptors::write_all(draft.file(), record.first_lines().as_bytes())?;
    let file = draft.file().try_clone()?;
    draft.publish_without_sync(Path::new(path.file_name().ok_or(Errno::EINVAL)?))?;
    Ok(file)
}
