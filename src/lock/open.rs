//! Opens the lock file, and creates it if need be.

use std::fs::File;
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::fcntl::OFlag;

use crate::os::errors::SystemError;
use crate::os::files;
use crate::plan::Creation;
use crate::report::Result;
use crate::sys::process::set_umask;
use crate::wait::{Awaited, Waiter};

/// A file server gives up its lease as soon as the kernel asks, so even `-n` leaves it this long.
const LEASE_PATIENCE: Duration = Duration::from_millis(100);
const LEASED: &str = "another process holds a lease on it";

type Opener = fn(&Path, OFlag, u32) -> io::Result<File>;

/// The outer error ends the run. The inner one is the open's own.
pub fn open(path: &Path, access: OFlag, creation: Creation, waiter: &mut Waiter) -> Result<io::Result<File>> {
    match open_with(files::open_at_once, path, access, creation) {
        // A file server holds a lease on the file.
        Err(error) if error.errno() == Errno::EWOULDBLOCK => {}
        opened => return Ok(opened),
    }
    let open_and_wait = || open_with(files::open, path, access, creation);
    match waiter.call_until(Some(Instant::now() + LEASE_PATIENCE), open_and_wait)? {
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
            Err(error) if error.errno() == Errno::EEXIST && !files::is_dangling(path) => {}
            // EISDIR means that the path ends in a slash, and we create no directories.
            Err(error) if matches!(error.errno(), Errno::EEXIST | Errno::EISDIR) => return Err(Errno::ENOENT.into()),
            created => return created,
        }
    }
    Err(Errno::ESTALE.into())
}
