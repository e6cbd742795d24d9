//! Takes the lock.

use std::fs::File;
use std::os::fd::{AsFd, RawFd};
use std::path::Path;
use std::time::Duration;

use fs2::FileExt;
use nix::errno::Errno;
use nix::fcntl::OFlag;

use super::held::Held;
use super::holder::Holder;
use super::lock_file::LockFile;
use super::{open, warnings};
use crate::diagnose;
use crate::os::errors::{cause, errno_of};
use crate::os::text::show;
use crate::plan::{ByteRange, Creation, Lock, LockKind, LockTarget};
use crate::report::{self, About, Failure, Kind, Result};
use crate::stages::wait::{Awaited, Waiter};
use crate::sys::fd;

/// Rivals that delete the file after each use make us start again, but not this often. A file system
/// whose inode numbers keep changing does.
const MOST_ROUNDS: u32 = 10_000;

pub fn acquire(lock: &Lock, waiter: &mut Waiter) -> Result<Held> {
    match lock.target {
        LockTarget::Path(path, creation) => {
            let file = lock_path(lock, path, creation, waiter)?;
            report::debug(About::Lock(path), format_args!("locked {}", show(path)));
            waiter.progress.announce_success(Awaited::Lock(path));
            Ok(Held::new(file, Some(path), lock.command_inherits))
        }
        // The command inherits the original descriptor, and not our copy of it.
        LockTarget::Descriptor(number) => Ok(Held::new(lock_descriptor(lock, number, waiter)?, None, false)),
    }
}

fn lock_descriptor(lock: &Lock, number: RawFd, waiter: &mut Waiter) -> Result<LockFile> {
    let name = Path::new(&*number.to_string().leak());
    let failure = |errno| lock_failure(name, errno);
    let file = LockFile::new(fd::duplicate(number).map_err(failure)?);
    take(lock, &file, name, waiter)?.map_err(failure)?;
    if !lock.command_inherits {
        fd::close_on_exec(number).map_err(failure)?;
    }
    Ok(file)
}

fn lock_path(lock: &Lock, path: &'static Path, creation: Creation, waiter: &mut Waiter) -> Result<LockFile> {
    let needs_writing = lock.range.is_some() && lock.kind == LockKind::Exclusive;
    let mut access = if needs_writing { OFlag::O_WRONLY } else { OFlag::O_RDONLY };
    for round in 0..MOST_ROUNDS {
        let file = match open::open(path, access, creation, waiter)? {
            Ok(file) => LockFile::new(file),
            Err(errno) if access == OFlag::O_RDWR => {
                let hint = format_args!("this file system, like NFS, locks only a file that we may open for writing");
                return Err(lock_failure(path, errno).with_hint(hint));
            }
            Err(errno) => return Err(open_failure(path, errno)),
        };
        if round == 0 && lock.expects_shared_volume {
            warnings::warn_if_it_excludes_too_few(&file, path);
        }
        match take(lock, &file, path, waiter)? {
            Err(Errno::EBADF | Errno::EIO) if lock.reopen_for_writing && access != OFlag::O_RDWR => {
                access = OFlag::O_RDWR;
            }
            Err(errno) => return Err(lock_failure(path, errno)),
            Ok(()) if file.is_still_at(path).map_err(|errno| open_failure(path, errno))? => return Ok(file),
            Ok(()) => report::debug(About::Lock(path), format_args!("{} was replaced; starting again", show(path))),
        }
    }
    Err(lock_failure(path, Errno::ESTALE).with_hint(format_args!("the path never names the same file twice")))
}

/// The outer error ends the run. The inner one is the lock call's own, which the caller may mend.
fn take(lock: &Lock, file: &LockFile, name: &'static Path, waiter: &mut Waiter) -> Result<nix::Result<()>> {
    let awaited = Awaited::Lock(name);
    // A waiter that leaves signals alone has nothing to set up or announce, so it can block straight away.
    if waiter.signals.are_handled() || !waiter.deadline.allows_waiting() {
        match call(lock, &file.file, false) {
            Err(Errno::EWOULDBLOCK | Errno::EACCES | Errno::EINTR) => {}
            answer => return Ok(answer),
        }
        waiter.begin(awaited, &|| format!("held by {}", describe_holder(file, name)))?;
    }
    let obstacle = || format!("still held by {}", describe_holder(file, name));
    match waiter.block_on(awaited, &obstacle, &|| call(lock, &file.file, true))? {
        // SMB reports a conflict this way, even to a call that asks to wait.
        Err(Errno::EACCES) => Err(waiter.deadline.conflict(awaited, &cause(Errno::EACCES))),
        answer => Ok(answer),
    }
}

fn call(lock: &Lock, file: &File, block: bool) -> nix::Result<()> {
    if let Some(ByteRange { start, length }) = lock.range {
        let kind = match lock.kind {
            LockKind::Exclusive => libc::F_WRLCK,
            LockKind::Shared => libc::F_RDLCK,
            LockKind::Unlock => libc::F_UNLCK,
        };
        return fd::lock_range(file.as_fd(), kind, start, length, block);
    }
    // These are spelled out, because std has methods of the same names.
    match (lock.kind, block) {
        (LockKind::Exclusive, true) => FileExt::lock_exclusive(file),
        (LockKind::Exclusive, false) => FileExt::try_lock_exclusive(file),
        (LockKind::Shared, true) => FileExt::lock_shared(file),
        (LockKind::Shared, false) => FileExt::try_lock_shared(file),
        (LockKind::Unlock, _) => FileExt::unlock(file),
    }
    .map_err(errno_of)
}

fn describe_holder(file: &LockFile, path: &Path) -> String {
    // The lock may come free while we look, so we do not look for long.
    const SEARCH_TIME: Duration = Duration::from_millis(50);
    let holder = file.stat().ok().and_then(|locked| Holder::find(path, &locked, SEARCH_TIME));
    holder.map_or_else(|| "another process".to_owned(), |holder| holder.describe())
}

fn open_failure(path: &'static Path, errno: Errno) -> Failure {
    let attempt = format_args!("unable to open the lock {}", show(path));
    Failure::new(Kind::Open(errno), About::Lock(path), attempt, &diagnose::path::explain(path, errno))
}

fn lock_failure(name: &'static Path, errno: Errno) -> Failure {
    let attempt = format_args!("unable to lock {}", show(name));
    let failure = Failure::new(Kind::Lock(errno), About::Lock(name), attempt, &cause(errno));
    match errno {
        Errno::ENOLCK | Errno::ENOSYS | Errno::EOPNOTSUPP | Errno::EINVAL => failure.with_hint(format_args!(
            "its file system does not support locks, or has run out of them; put the lock on a local one, such as /run"
        )),
        _ => failure,
    }
}
