//! Open the lock file, lock it, and check that its path still names it.

use std::fs::File;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::path::Path;

use fs2::FileExt;
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, FdFlag, OFlag, fcntl};
use nix::sys::stat::{FileStat, fstat};
use nix::sys::statfs::{OVERLAYFS_SUPER_MAGIC, fstatfs};
use tracing::Level;

use crate::plan::{ByteRange, Creation, Lock, LockKind, LockTarget};
use crate::report::{self, About, Failure, Kind, Result};
use crate::text::{Shown, cause, show};
use crate::wait::{Awaited, Waiter};
use crate::{diagnose, files, procfs, sys};

/// Only a file system whose inode numbers keep changing fails the check this often with no deletion.
const MOST_MISMATCHES: u32 = 1000;

/// Never closed by us: the kernel's order of closing at exit lets a successor bind our port at once.
pub struct Held(&'static File);

impl Held {
    pub fn descriptor(&self) -> RawFd {
        self.0.as_raw_fd()
    }

    pub fn is_on(&self, file: &FileStat) -> bool {
        fstat(self.0).is_ok_and(|locked| files::is_same(&locked, file))
    }

    /// Releases the lock for the command too, which shares it with us.
    pub fn release(&self) -> nix::Result<()> {
        FileExt::unlock(self.0).map_err(files::errno_of)
    }
}

pub fn acquire(lock: &Lock, waiter: &mut Waiter) -> Result<Held> {
    let file: &File = match lock.target {
        LockTarget::Path(path, creation) => Box::leak(Box::new(lock_path(lock, path, creation, waiter)?)),
        LockTarget::Descriptor(number) => {
            let name = Path::new(&*number.to_string().leak());
            let file = sys::fd::adopt(number).map_err(|errno| lock_failure(name, errno))?;
            take(lock, file, name, waiter)?.map_err(|errno| lock_failure(name, errno))?;
            file
        }
    };
    waiter.got_it();
    let inheritance = if lock.command_inherits { FdFlag::empty() } else { FdFlag::FD_CLOEXEC };
    fcntl(file, FcntlArg::F_SETFD(inheritance)).map_err(|errno| Failure::system("pass on the lock", errno))?;
    Ok(Held(file))
}

fn lock_path(lock: &Lock, path: &'static Path, creation: Creation, waiter: &mut Waiter) -> Result<File> {
    let needs_writing = lock.range.is_some() && lock.kind == LockKind::Exclusive;
    let mut access = if needs_writing { OFlag::O_WRONLY } else { OFlag::O_RDONLY };
    let (mut is_first_try, mut mismatches) = (true, 0);
    while mismatches < MOST_MISMATCHES {
        let file = match open(path, access, creation) {
            Ok(file) => File::from(file),
            Err(errno) if access == OFlag::O_RDWR => {
                return Err(lock_failure(path, errno).with_hint(format_args!(
                    "this file system, like NFS, locks only a file that we may open for writing"
                )));
            }
            Err(errno) => return Err(open_failure(path, errno)),
        };
        if std::mem::take(&mut is_first_try) {
            warn_if_private(&file, path);
        }
        match take(lock, &file, path, waiter)? {
            Err(Errno::EBADF | Errno::EIO) if lock.reopen_for_writing && access != OFlag::O_RDWR => {
                access = OFlag::O_RDWR
            }
            Err(errno) => return Err(lock_failure(path, errno)),
            Ok(()) if is_still_at(path, &file).map_err(|errno| open_failure(path, errno))? => {
                report::debug(About::Lock(path), format_args!("locked {}", show(path)));
                return Ok(file);
            }
            Ok(()) => {
                mismatches += u32::from(fstat(&file).is_ok_and(|old| old.st_nlink > 0));
                report::debug(About::Lock(path), format_args!("{} was replaced; starting again", show(path)));
            }
        }
    }
    Err(lock_failure(path, Errno::ESTALE).with_hint(format_args!("the path never names the same file twice")))
}

fn open(path: &Path, access: OFlag, creation: Creation) -> nix::Result<OwnedFd> {
    let Creation::Exact(mode) = creation else {
        return match files::open(path, access | OFlag::O_CREAT, 0o666) {
            Err(Errno::EISDIR) if access != OFlag::O_RDWR => files::open(path, OFlag::O_RDONLY, 0),
            opened => opened,
        };
    };
    loop {
        match files::open(path, access, 0) {
            Err(Errno::ENOENT) => {}
            opened => return opened,
        }
        match sys::without_umask(|| files::open(path, access | OFlag::O_CREAT | OFlag::O_EXCL, mode)) {
            // A rival created it first, unless it is a symlink that leads nowhere.
            Err(Errno::EEXIST) if !files::is_dangling(path) => {}
            // EISDIR means that the path ends in a slash, and we create no directories.
            Err(Errno::EEXIST | Errno::EISDIR) => return Err(Errno::ENOENT),
            created => return created,
        }
    }
}

/// The outer error ends the run. The inner one is the lock call's own, which the caller may mend.
fn take(lock: &Lock, file: &File, name: &'static Path, waiter: &mut Waiter) -> Result<nix::Result<()>> {
    let awaited = Awaited::Lock(name);
    if waiter.asks_first() {
        match call(lock, file, false) {
            Err(Errno::EWOULDBLOCK | Errno::EACCES | Errno::EINTR) => {}
            answer => return Ok(answer),
        }
        waiter.begin(awaited, &|| holder_of(file))?;
    }
    match waiter.block_on(awaited, &|| call(lock, file, true))? {
        // SMB reports a conflict this way, even to a call that asks to wait.
        Err(Errno::EACCES) => Err(waiter.conflict(awaited, cause(Errno::EACCES))),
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
        return sys::fd::lock_range(file, kind, start, length, block);
    }
    // Spelled out, because std has methods of the same names.
    match (lock.kind, block) {
        (LockKind::Exclusive, true) => FileExt::lock_exclusive(file),
        (LockKind::Exclusive, false) => FileExt::try_lock_exclusive(file),
        (LockKind::Shared, true) => FileExt::lock_shared(file),
        (LockKind::Shared, false) => FileExt::try_lock_shared(file),
        (LockKind::Unlock, _) => FileExt::unlock(file),
    }
    .map_err(files::errno_of)
}

/// A lock on a file that was deleted or replaced excludes no newcomer.
fn is_still_at(path: &Path, file: &File) -> nix::Result<bool> {
    match fstat(file).and_then(|locked| Ok(files::is_same(&locked, &files::stat(path)?))) {
        Err(Errno::ENOENT | Errno::ENOTDIR | Errno::ESTALE) => Ok(false),
        answer => answer,
    }
}

fn holder_of(file: &File) -> String {
    match fstat(file).ok().and_then(|locked| procfs::lock_holder(&locked)) {
        Some((pid, name)) => format!("held by PID {pid} ({})", Shown(&name)),
        None => "held by another process".to_owned(),
    }
}

fn warn_if_private(file: &File, path: &'static Path) {
    if !report::is_enabled(Level::WARN)
        || !fstatfs(file).is_ok_and(|system| system.filesystem_type() == OVERLAYFS_SUPER_MAGIC)
    {
        return;
    }
    // Only an overlay's directories carry its own device number. Another overlay is a volume.
    let Ok(real) = std::fs::canonicalize(path) else { return };
    let device = |directory: &Path| files::stat(directory).map(|found| found.st_dev).ok();
    if device(&real.join(".")).or_else(|| device(files::directory_of(&real))) == device(Path::new("/")) {
        report::warn(
            About::Lock(path),
            format_args!(
                "the lock {} is on this container's own overlay root, where it excludes no other container; put it on a shared volume",
                show(path)
            ),
        );
    }
}

fn open_failure(path: &'static Path, errno: Errno) -> Failure {
    let attempt = format_args!("unable to open the lock {}", show(path));
    Failure::new(Kind::Open(errno), About::Lock(path), attempt, &diagnose::path::explain(path, errno))
        .in_flock_words(format_args!("cannot open lock file {}: {}", show(path), cause(errno)))
}

fn lock_failure(name: &'static Path, errno: Errno) -> Failure {
    let failure =
        Failure::new(Kind::Lock(errno), About::Lock(name), format_args!("unable to lock {}", show(name)), cause(errno))
            .in_flock_words(format_args!("{}: {}", show(name), cause(errno)));
    match errno {
        Errno::ENOLCK | Errno::ENOSYS | Errno::EOPNOTSUPP | Errno::EINVAL => failure.with_hint(format_args!(
            "its file system does not support locks, or has run out of them; put the lock on a local one, such as /run"
        )),
        _ => failure,
    }
}
