//! Open the lock file, lock it, and check that its path still names it.

mod candidate;
mod doubts;
mod held;
mod own_record;
mod place;
mod record;
pub mod revision;
mod revision_file;
mod revision_mark;
pub mod turn;

use std::fs::{File, Metadata};
use std::os::fd::{AsFd, RawFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, io};

use fs2::FileExt;
use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::unistd::{AccessFlags, geteuid};
use tracing::{debug, warn};

use self::held::LockFile;
use crate::os::errors::SystemError;
use crate::os::text::show;
use crate::os::{clock, files, lock_holders};
use crate::plan::{ByteRange, Creation, Lock, LockKind, LockTarget};
use crate::report;
use crate::report::{Failure, Kind, Result, Subject};
use crate::sys::fd;
use crate::sys::process::set_umask;
use crate::wait::{Awaited, Waiter};

pub use candidate::Candidate;
pub use doubts::warnings_about;
pub use held::Held;
pub use own_record::OwnRecord;
pub use record::{End, Record};
pub use revision_file::{RevisionFile, Revisions};
pub use revision_mark::{Mark, Role};

/// Rivals that delete the file after each use make us start again, but not this often. A file system
/// whose inode numbers keep changing does.
const MOST_ROUNDS: u32 = 10_000;

pub fn acquire(lock: &Lock, waiter: &mut Waiter) -> Result<Held> {
    let (path, creation) = match &lock.target {
        LockTarget::Path(path, creation) => (path, *creation),
        LockTarget::Descriptor(number) => {
            return Ok(Held::new(lock_descriptor(lock, *number, waiter)?, None, lock.command_inherits));
        }
    };
    let file = lock_path(lock, path, creation, waiter)?;
    debug!(lock = %show(path), "locked {}", show(path));
    waiter.progress.announce_start_after(Awaited::Lock(path));
    Ok(Held::new(file, Some(path.into()), lock.command_inherits))
}

/// Fails as opening the lock would, and creates nothing.
pub fn check(path: &Path) -> Result<()> {
    let opened = match files::is_absent(path) {
        true if path.is_symlink() || files::names_directory(path) => Err(Errno::ENOENT.into()),
        true => files::check_directory_of(path),
        false if fs::metadata(path).is_ok_and(|file| file.file_type().is_socket()) => Err(Errno::ENXIO.into()),
        false => files::check_access(path, AccessFlags::R_OK),
    };
    opened.map_err(|error| open_failure(path, error))
}

fn lock_descriptor(lock: &Lock, number: RawFd, waiter: &mut Waiter) -> Result<LockFile> {
    let name = &PathBuf::from(number.to_string());
    let failure = |errno: Errno| lock_failure(name, errno.into());
    let file = LockFile::new(fd::duplicate(number).map_err(failure)?.into());
    take(lock, &file, name, waiter)?.map_err(|error| lock_failure(name, error))?;
    if !lock.command_inherits {
        fd::close_on_exec(number).map_err(failure)?;
    }
    Ok(file)
}

fn lock_path(lock: &Lock, path: &Path, creation: Creation, waiter: &mut Waiter) -> Result<LockFile> {
    let needs_writing = lock.range.is_some() && lock.kind == LockKind::Exclusive;
    let mut access = if needs_writing { OFlag::O_WRONLY } else { OFlag::O_RDONLY };
    for _ in 0..MOST_ROUNDS {
        let file = match open(path, access, creation, waiter)? {
            Ok(file) => LockFile::new(file),
            Err(error) if access == OFlag::O_RDWR => {
                let hint = "this file system, like NFS, locks only a file that we may open for writing";
                return Err(lock_failure(path, error).with_hint(hint));
            }
            Err(error) => return Err(open_failure(path, error)),
        };
        match take(lock, &file, path, waiter)? {
            Err(error)
                if matches!(error.errno(), Errno::EBADF | Errno::EIO)
                    && lock.reopen_for_writing
                    && access != OFlag::O_RDWR =>
            {
                access = OFlag::O_RDWR;
            }
            Err(error) => return Err(lock_failure(path, error)),
            Ok(()) => {
                if lock.guards_containers {
                    await_holder_of_earlier_file(&file, path, waiter)?;
                }
                if file.is_still_at(path).map_err(|error| open_failure(path, error))? {
                    return Ok(file);
                }
                debug!(lock = %show(path), "{} was replaced; starting again", show(path));
            }
        }
    }
    let cause = "the path leads to another file each time; put the lock on a local file system, such as /run";
    let failure = Failure::new(Kind::LockReplaced, cause).during(format!("unable to lock {}", show(path)));
    Err(failure.about(Subject::Lock(path.into())))
}

/// After `rm LOCK` we have a new file, whose lock does not keep us from running beside the old file's holder. That
/// holder's record does, since it is locked for as long.
fn await_holder_of_earlier_file(file: &LockFile, path: &Path, waiter: &mut Waiter) -> Result<()> {
    let locked = file.file.metadata().map_err(|error| lock_failure(path, error))?;
    let Some((record, record_file)) = Record::of_earlier_file(path, Some(&locked)) else { return Ok(()) };
    // If ours is the file that was replaced, we start again and wait for the lock itself.
    if !file.is_still_at(path).map_err(|error| open_failure(path, error))? {
        return Ok(());
    }
    let owner = record_file.metadata().map_err(|error| lock_failure(path, error))?.uid();
    let owns_directory =
        fs::metadata(files::directory_of(&place::real_path(path))).is_ok_and(|found| found.uid() == owner);
    // Anyone else who may write to the directory, as in /tmp, could otherwise hold up every start.
    if !owns_directory && ![0, geteuid().as_raw(), locked.uid()].contains(&owner) {
        warn!(lock = %show(path), "not waiting for {}, whose record says that it holds an earlier {}, since uid {owner} wrote that record", record.who(), show(path));
        return Ok(());
    }
    let obstacle = || format!("its file was deleted or replaced, and the earlier one is held by {}", record.describe());
    waiter.begin(Awaited::Lock(path), obstacle)?;
    let claim_ends = || fd::lock_range(record_file.as_fd(), libc::F_RDLCK, 0, 0, true);
    waiter.block_on(Awaited::Lock(path), obstacle, claim_ends)?.map_err(|error| lock_failure(path, error))
}

/// The outer error ends the run. The inner one is the lock call's own, which the caller may mend.
fn take(lock: &Lock, file: &LockFile, name: &Path, waiter: &mut Waiter) -> Result<io::Result<()>> {
    let awaited = Awaited::Lock(name);
    // A waiter that leaves signals alone has nothing to set up or announce, so it can block straight away.
    if waiter.signals.are_handled() || !waiter.deadline.allows_waiting() {
        match call(lock, &file.file, false) {
            Err(error) if matches!(error.errno(), Errno::EWOULDBLOCK | Errno::EACCES | Errno::EINTR) => {}
            answer => return Ok(answer),
        }
        // A search of every process would delay a start for which the lock comes free meanwhile.
        let find = if waiter.deadline.allows_waiting() { lock_holders::find_if_taker } else { lock_holders::find };
        waiter.begin(awaited, || format!("held by {}", describe_holder(file.file.metadata(), name, find)))?;
    }
    let obstacle = || format!("still held by {}", describe_holder(file.file.metadata(), name, lock_holders::find));
    match waiter.block_on(awaited, obstacle, || call(lock, &file.file, true))? {
        // SMB reports a conflict this way, even to a call that asks to wait.
        Err(error) if error.errno() == Errno::EACCES => Err(waiter.deadline.conflict(awaited, &error.text())),
        answer => Ok(answer),
    }
}

fn call(lock: &Lock, file: &File, block: bool) -> io::Result<()> {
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
}

/// This gets no descriptor, since advice only reads.
fn describe_holder(locked: io::Result<Metadata>, path: &Path, find: lock_holders::Finder) -> String {
    let describe = |locked| match Record::of_holder(path, &locked) {
        Some(record) => Some(record.describe()),
        None => Some(find(path, &locked, &clock::for_at_most(Duration::from_millis(50)))?.describe()),
    };
    locked.ok().and_then(describe).unwrap_or("another process".into())
}

fn open_failure(path: &Path, error: io::Error) -> Failure {
    let is_read_only = error.errno() == Errno::EROFS;
    let failure = report::path::failure(Kind::Open, path, error);
    let failure = if is_read_only { failure.with_hint("or create the file beforehand") } else { failure };
    failure.during(format!("unable to open the lock {}", show(path))).about(Subject::Lock(path.into()))
}

fn lock_failure(name: &Path, error: io::Error) -> Failure {
    let (errno, cause) = (error.errno(), error.text());
    let failure = Failure::new(Kind::Lock(error), cause)
        .during(format!("unable to lock {}", show(name)))
        .about(Subject::Lock(name.into()));
    match errno {
        Errno::ENOLCK | Errno::ENOSYS | Errno::EOPNOTSUPP | Errno::EINVAL => failure.with_hint(
            "its file system does not support locks, or has run out of them; put the lock on a local one, such as /run",
        ),
        _ => failure,
    }
}

/// A file server gives up its lease as soon as the kernel asks, so even `-n` leaves it this long.
const LEASE_TIMEOUT: Duration = Duration::from_millis(100);
const LEASED: &str = "another process holds a lease on it";

type Opener = fn(&Path, OFlag, u32) -> io::Result<File>;

/// Opens the lock file, and creates it if need be. The outer error ends the run. The inner one is the open's own.
fn open(path: &Path, access: OFlag, creation: Creation, waiter: &mut Waiter) -> Result<io::Result<File>> {
    match open_with(files::open_at_once, path, access, creation) {
        // A file server holds a lease on the file.
        Err(error) if error.errno() == Errno::EWOULDBLOCK => {}
        opened => return Ok(opened),
    }
    let open_and_wait = || open_with(files::open, path, access, creation);
    match waiter.call_until(Some(Instant::now() + LEASE_TIMEOUT), open_and_wait)? {
        Err(error) if error.errno() == Errno::EINTR => {}
        opened => return Ok(opened),
    }
    waiter.begin(Awaited::Lock(path), || LEASED.to_owned())?;
    waiter.block_on(Awaited::Lock(path), || LEASED.to_owned(), open_and_wait)
}

fn open_with(open: Opener, path: &Path, access: OFlag, creation: Creation) -> io::Result<File> {
    match creation {
        Creation::Exact(mode) => open_or_create_exactly(open, path, access, mode),
        Creation::Ordinary => match open(path, access | OFlag::O_CREAT, 0o666) {
            Err(error) if error.errno() == Errno::EISDIR && access != OFlag::O_RDWR => open(path, OFlag::O_RDONLY, 0),
            opened => opened,
        },
    }
}

fn open_or_create_exactly(open: Opener, path: &Path, access: OFlag, mode: u32) -> io::Result<File> {
    // Each further round means that a rival created the file and removed it again between our two calls.
    const MOST_ROUNDS: usize = 100;
    for _ in 0..MOST_ROUNDS {
        match open(path, access, 0) {
            Err(error) if error.errno() == Errno::ENOENT => {}
            opened => return opened,
        }
        let umask = set_umask(0)?;
        let created = open(path, access | OFlag::O_CREAT | OFlag::O_EXCL, mode);
        set_umask(umask)?;
        match created {
            // A rival created it first, unless it is a symlink that leads nowhere.
            Err(error) if error.errno() == Errno::EEXIST && !(path.is_symlink() && files::is_absent(path)) => {}
            // EISDIR means that the path ends in a slash, and we create no directories.
            Err(error) if matches!(error.errno(), Errno::EEXIST | Errno::EISDIR) => return Err(Errno::ENOENT.into()),
            created => return created,
        }
    }
    Err(Errno::ENOENT.into())
}
