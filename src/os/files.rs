//! Paths, and opening and examining the files that they name.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Metadata};
use std::io::{self, BufRead, BufReader, Read};
use std::iter;
use std::os::fd::{BorrowedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use nix::dir::Dir;
use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, AtFlags, FcntlArg, OFlag, PosixFadviseAdvice, fcntl, posix_fadvise};
use nix::sys::statfs::statfs;
use nix::sys::statvfs::FsFlags;
use nix::unistd::{AccessFlags, access, faccessat, geteuid};

use super::text::{Shown, number, show, split_while};
use crate::os::errors::SystemError;
use crate::sys::fd;

/// How many symlinks the kernel follows in one path.
pub const MOST_SYMLINKS: usize = 40;

pub fn path_of(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

pub fn bytes_of(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}

/// The directory that holds `path`, which for a bare name is the current one.
pub fn directory_of(path: &Path) -> &Path {
    match path.parent() {
        Some(parent) if parent.as_os_str().is_empty() => Path::new("."),
        parent => parent.unwrap_or(path),
    }
}

/// The name beside `path` that has this at its end. A directory's final slash is dropped first.
pub fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    path_of(&[bytes_of(path.components().as_path()), suffix.as_bytes()].concat()).into()
}

/// Follows a path one name at a time, as the kernel does, and returns where it ends. That need not exist.
///
/// `visit` gets each name on the way, with no symlink before it, and says whether to follow it if it is one.
pub fn walk(path: &Path, mut visit: impl FnMut(&Path) -> bool) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or(path.into());
    let mut names_ahead: Vec<_> = path.iter().rev().map(OsStr::to_owned).collect();
    let (mut reached, mut links) = (PathBuf::new(), 0);
    while let Some(name) = names_ahead.pop() {
        let next = reached.join(&name);
        if name == ".." {
            reached.pop();
        } else if name == "." {
            continue;
        } else if visit(&next)
            && links < MOST_SYMLINKS
            && let Ok(target) = fs::read_link(&next)
        {
            links += 1;
            names_ahead.extend(target.iter().rev().map(OsStr::to_owned));
        } else {
            reached = next;
        }
    }
    reached
}

/// Where the file really is, or would be if it were created. Unlike `walk`, this leaves the directories to the kernel,
/// so a call on the result fails where one on `path` would.
pub fn link_target(path: &Path) -> PathBuf {
    let follow = |link: &PathBuf| Some(directory_of(link).join(fs::read_link(link).ok()?));
    iter::successors(Some(path.to_owned()), follow).take(MOST_SYMLINKS).last().unwrap_or_default()
}

/// Whether the file system that holds `path` is mounted with this flag.
pub fn is_mounted(path: &Path, flag: FsFlags) -> bool {
    statfs(path).is_ok_and(|system| system.flags().contains(flag))
}

/// Whether the path leads to nothing, as opposed to something that we may not look at.
pub fn is_absent(path: &Path) -> bool {
    fs::metadata(path).is_err_and(|error| error.errno() == Errno::ENOENT)
}

pub fn is_same(one: &Metadata, other: &Metadata) -> bool {
    (one.dev(), one.ino()) == (other.dev(), other.ino())
}

/// Whether two paths name one file, or would if it were created.
pub fn name_same_file(one: &Path, other: &Path) -> bool {
    let both_are =
        |one, other| matches!((fs::metadata(one), fs::metadata(other)), (Ok(one), Ok(other)) if is_same(&one, &other));
    let (one_target, other_target) = (link_target(one), link_target(other));
    both_are(one, other)
        || (one_target.file_name() == other_target.file_name()
            && both_are(directory_of(&one_target), directory_of(&other_target)))
}

/// Opens a file close-on-exec and above the standard streams. It never hangs on a FIFO, and never
/// gains a controlling terminal. It fails with EWOULDBLOCK if a file server holds a lease on the file.
pub fn open_at_once(path: &Path, flags: OFlag, mode: u32) -> io::Result<File> {
    open_in(AT_FDCWD, path, flags, mode)
}

/// As `open_at_once`, with a path that is relative to a directory.
pub fn open_in(directory: BorrowedFd, path: &Path, flags: OFlag, mode: u32) -> io::Result<File> {
    let file = open_plainly(directory, path, flags | OFlag::O_NONBLOCK, mode)?;
    if !flags.contains(OFlag::O_PATH) {
        fcntl(&file, FcntlArg::F_SETFL(flags & OFlag::O_APPEND))?;
    }
    Ok(file)
}

/// As `open_at_once`, but waits for a lease to end. The kernel breaks one after 45 s.
pub fn open(path: &Path, flags: OFlag, mode: u32) -> io::Result<File> {
    match open_at_once(path, flags, mode) {
        Err(error) if error.errno() == Errno::EWOULDBLOCK => open_plainly(AT_FDCWD, path, flags, mode),
        opened => opened,
    }
}

fn open_plainly(directory: BorrowedFd, path: &Path, flags: OFlag, mode: u32) -> io::Result<File> {
    let file = fd::open_in(directory, path, flags | OFlag::O_CLOEXEC | OFlag::O_NOCTTY, mode)?;
    Ok(fd::above_standard_streams(file)?.into())
}

/// Reads to the end, or until there is more than `limit`.
pub fn read_up_to(file: &File, limit: usize) -> io::Result<Vec<u8>> {
    let mut content = Vec::new();
    file.take(limit as u64 + 1).read_to_end(&mut content)?;
    Ok(content)
}

/// The whole of a file that the kernel writes.
pub fn read(path: impl AsRef<Path>) -> io::Result<Vec<u8>> {
    let mut content = Vec::new();
    open(path.as_ref(), OFlag::O_RDONLY, 0)?.read_to_end(&mut content)?;
    Ok(content)
}

/// Asks the kernel to bring a file into its cache. It takes only so much at each call.
pub fn read_ahead(path: &Path, may_go_on: impl Fn() -> bool) {
    const PIECE: u64 = 128 * 1024;
    const LARGEST: u64 = 512 << 20;
    let Ok(file) = open_at_once(path, OFlag::O_RDONLY, 0) else { return };
    for offset in (0..file.metadata().map_or(0, |file| file.len().min(LARGEST)))
        .step_by(PIECE as usize)
        .take_while(|_| may_go_on())
    {
        // This is only advice.
        let _ = posix_fadvise(&file, offset as _, PIECE as _, PosixFadviseAdvice::POSIX_FADV_WILLNEED);
    }
}

/// The lines of a file, one at a time.
pub fn lines_of(path: &str) -> io::Result<impl Iterator<Item = io::Result<Vec<u8>>>> {
    Ok(BufReader::new(open(Path::new(path), OFlag::O_RDONLY, 0)?).split(b'\n'))
}

/// The names in a directory, in no order. std's version panics if the directory cannot be closed.
pub fn names_in(directory: &Path) -> io::Result<Vec<OsString>> {
    names_at(AT_FDCWD, directory)
}

/// As `names_in`, with a path that is relative to a directory.
pub fn names_at(start: BorrowedFd, directory: &Path) -> io::Result<Vec<OsString>> {
    let mut listing = Dir::from_fd(open_plainly(start, directory, OFlag::O_DIRECTORY, 0)?.into())?;
    let names = listing.iter().map(|entry| Ok(OsStr::from_bytes(entry?.file_name().to_bytes()).to_owned()));
    names.filter(|name| !name.as_ref().is_ok_and(|name| name == "." || name == "..")).collect()
}

/// A final slash or `/.` says that a path names a directory. `Path` overlooks both.
pub fn names_directory(path: &Path) -> bool {
    bytes_of(path).ends_with(b"/") || bytes_of(path).ends_with(b"/.")
}

/// Whether we have these permissions. Old seccomp profiles reject the call that uses our effective ids and
/// capabilities, so that is only asked for a second opinion.
pub fn check_access(path: &Path, wanted: AccessFlags) -> io::Result<()> {
    match access(path, wanted) {
        Err(Errno::EACCES) if faccessat(AT_FDCWD, path, wanted, AtFlags::AT_EACCESS).is_ok() => Ok(()),
        answer => Ok(answer?),
    }
}

/// Fails as creating or removing this name would.
pub fn check_directory_of(path: &Path) -> io::Result<()> {
    check_access(&directory_of(path).join("."), AccessFlags::W_OK | AccessFlags::X_OK)
}

/// Fails as opening this file for writing would, if it is created when it is absent.
pub fn check_writable(path: &Path) -> io::Result<()> {
    if path.is_dir() || (names_directory(path) && is_absent(path)) {
        Err(Errno::EISDIR.into())
    } else if is_absent(path) {
        check_directory_of(&link_target(path))
    } else if fs::metadata(path).is_ok_and(|file| file.file_type().is_socket()) {
        Err(Errno::ENXIO.into())
    } else {
        check_access(path, AccessFlags::W_OK)
    }
}

/// A command's name for a message. One that names no file may be a whole command line, or a variable with its value,
/// so only its first word is shown.
pub fn show_command(name: &Path) -> String {
    match split_while(bytes_of(name), |byte| !byte.is_ascii_whitespace() && *byte != b'=') {
        (start, [separator, rest @ ..]) if !rest.is_empty() && !is_taken(name) => {
            format!("{}{}...", Shown(start), char::from(*separator))
        }
        _ => show(name).to_string(),
    }
}

/// Whether anything has this name, if only a dangling symlink.
pub fn is_taken(path: &Path) -> bool {
    fs::symlink_metadata(path).is_ok()
}

/// The nearest thing that exists, on the way from `path` up to the root.
pub fn nearest_existing(path: &Path) -> &Path {
    path.ancestors().find(|path| path.exists()).unwrap_or(Path::new("."))
}

/// The bytes that we may still write on the file system that has `path`. `None` if it does not say.
pub fn free_space(path: &Path) -> Option<u64> {
    let system = statfs(path).ok().filter(|system| system.blocks() > 0)?;
    let blocks = if geteuid().is_root() { system.blocks_free() } else { system.blocks_available() };
    Some(blocks.saturating_mul(system.block_size() as u64))
}

/// The descriptor of ours that a path such as /dev/stdout names. This needs neither /dev nor /proc.
pub fn descriptor_named_by(path: &Path) -> Option<RawFd> {
    match bytes_of(path) {
        b"/dev/stdout" => Some(1),
        b"/dev/stderr" => Some(2),
        text => number(text.strip_prefix(b"/dev/fd/").or(text.strip_prefix(b"/proc/self/fd/"))?, 10)?.try_into().ok(),
    }
}

/// What has this name in a directory, which may be a symlink.
pub fn metadata_in(directory: BorrowedFd, name: &Path) -> io::Result<Metadata> {
    open_in(directory, name, OFlag::O_PATH | OFlag::O_NOFOLLOW, 0)?.metadata()
}

/// As `descriptor_named_by`, also through symlinks.
pub fn descriptor_behind(path: &Path) -> Option<RawFd> {
    let names_ours =
        |name: &Path| matches!(bytes_of(name), b"/dev/fd" | b"/proc/self") || descriptor_named_by(name).is_some();
    descriptor_named_by(&walk(path, |name| !names_ours(name)))
}
