//! `--holder`: writes our own record. No failure here may delay or stop a start.
//!
//! Each holder makes a new file, renames it into place, and afterwards writes only to its descriptor. So a
//! holder that has unlocked early cannot touch its successor's record. A range lock on the file shows
//! readers that its writer is alive.

use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::Path;
use std::time::Duration;

use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::sys::stat::{FileStat, Mode, fchmod};
use nix::unistd::{Gid, fchown, gethostname};

use super::record::{End, RELEASED_LINE, Record, STARTED_LINE};
use crate::diagnose;
use crate::os::clock::since_epoch;
use crate::os::draft::Draft;
use crate::os::errors::cause;
use crate::os::text::{Shown, show};
use crate::os::{files, streams};
use crate::report::{self, About};
use crate::sys::fd;

pub struct OwnRecord {
    file: OwnedFd,
    lock: &'static Path,
}

impl OwnRecord {
    /// Replaces the predecessor's record, after saying what it shows if that is an unclean end.
    pub fn begin(
        name: &[u8],
        program: Option<&Path>,
        waited: Duration,
        lock: &'static Path,
        lock_file: nix::Result<FileStat>,
    ) -> Option<Self> {
        if let Some((previous, false)) = Record::read(lock)
            && let Some(end) = previous.unclean_end()
        {
            report::warn(About::Lock(lock), format_args!("the last holder of {}, {end}", show(lock)));
        }
        let path = Record::path_for(lock);
        let written = lock_file.and_then(|lock_file| {
            let record = Record {
                name: Shown(name).to_string(),
                host: show(&gethostname().unwrap_or_default()).to_string(),
                program: show(program.unwrap_or(Path::new(""))).to_string(),
                lock_inode: lock_file.st_ino,
                waited,
                locked_at: since_epoch(),
                ..Record::default()
            };
            write(&record, &path, &lock_file)
        });
        let warn = |&errno: &Errno| {
            let reason = match errno {
                Errno::EEXIST => "something else has that name".to_owned(),
                _ => diagnose::path::explain(&path, errno),
            };
            report::warn(About::Lock(lock), format_args!("going on without the record {}: {reason}", show(&path)));
        };
        written.inspect_err(warn).ok().map(|file| Self { file, lock })
    }

    /// From now on we note every end but one by KILL.
    pub fn note_start(&self) {
        self.append(STARTED_LINE);
    }

    pub fn note_end(&self, end: End) {
        self.append(&end.to_line(since_epoch()));
    }

    pub(super) fn note_release(&self) {
        self.append(RELEASED_LINE);
        // If this fails, the line above still keeps readers from naming us.
        let _ = fd::lock_range(self.file.as_fd(), libc::F_UNLCK, 0, 0, false);
    }

    fn append(&self, line: &str) {
        if let Err(errno) = streams::write_all(self.file.as_fd(), line.as_bytes()) {
            report::warn(About::Lock(self.lock), format_args!("unable to update the holder record: {}", cause(errno)));
        }
    }
}

fn write(record: &Record, path: &Path, lock: &FileStat) -> nix::Result<OwnedFd> {
    // Replacing another lock would admit a second holder, and replacing a program would destroy it.
    if files::lstat(path).is_ok_and(|found| files::is_same(&found, lock)) || files::is_program(path) {
        return Err(Errno::EEXIST);
    }
    let directory = files::open_at_once(files::directory_of(path), OFlag::O_PATH, 0)?;
    let draft = Draft::create(directory.as_fd())?;
    // Whoever may read the lock may read the record. The group is kept only where that is permitted.
    fchmod(draft.file(), Mode::from_bits_truncate(0o600 | (lock.st_mode & 0o044)))?;
    let _ = fchown(draft.file(), None, Some(Gid::from_raw(lock.st_gid)));
    fd::lock_range(draft.file(), libc::F_WRLCK, 0, 0, false)?;
    streams::write_all(draft.file(), record.first_lines().as_bytes())?;
    let file = fd::duplicate(draft.file().as_raw_fd())?;
    draft.publish_without_sync(Path::new(path.file_name().ok_or(Errno::EINVAL)?))?;
    Ok(file)
}
