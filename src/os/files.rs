//! Paths, and opening and examining the files that they name.

use std::ffi::{CStr, CString, OsStr};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use nix::dir::Dir;
use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, AtFlags, OFlag, openat, readlinkat, renameat};
use nix::sys::stat::{FileStat, Mode, fstat, fstatat};
use nix::sys::statfs::statfs;
use nix::sys::statvfs::FsFlags;
use nix::unistd::{UnlinkatFlags, unlinkat};

use super::streams;

/// How many symlinks the kernel follows in one path.
pub const MOST_SYMLINKS: usize = 40;

pub fn path_of(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

pub fn path_of_word(word: &CStr) -> &Path {
    path_of(word.to_bytes())
}

pub fn bytes_of(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}

/// A path as a C string, for nix. nix takes a `Path` too, but then each call gets its own copy of the conversion.
pub fn c_path(path: &Path) -> nix::Result<Box<CStr>> {
    CString::new(bytes_of(path)).map(CString::into_boxed_c_str).or(Err(Errno::EINVAL))
}

/// The path from the root, with its symlinks as they are. `None` if it is empty, or we cannot tell where we are.
pub fn absolute(path: &Path) -> Option<PathBuf> {
    bytes_of(path).first()?;
    Some(if path.is_absolute() { path.to_owned() } else { std::env::current_dir().ok()?.join(path) })
}

/// The path from the root, without symlinks.
pub fn real_path(path: &Path) -> Option<PathBuf> {
    std::fs::canonicalize(path).ok()
}

/// The directory that holds `path`, which for a bare name is the current one.
pub fn directory_of(path: &Path) -> &Path {
    match path.parent() {
        Some(parent) if parent.as_os_str().is_empty() => Path::new("."),
        parent => parent.unwrap_or(path),
    }
}

pub fn read_link(path: &Path) -> nix::Result<PathBuf> {
    read_link_in(AT_FDCWD, path)
}

pub fn read_link_in(directory: BorrowedFd, path: &Path) -> nix::Result<PathBuf> {
    readlinkat(directory, &*c_path(path)?).map(PathBuf::from)
}

/// The path that a symlink leads to, which need not exist. `None` if `link` is no symlink.
pub fn follow_once(link: &Path) -> Option<PathBuf> {
    Some(directory_of(link).join(read_link(link).ok()?))
}

/// `path`, then what it links to, and so on. The last one need not exist.
pub fn symlink_chain(path: &Path) -> Vec<PathBuf> {
    let (mut chain, mut next) = (Vec::new(), Some(path.to_owned()));
    while let Some(link) = next.filter(|_| chain.len() < MOST_SYMLINKS) {
        next = follow_once(&link);
        chain.push(link);
    }
    chain
}

/// Where the file really is, or would be if it were created.
pub fn link_target(path: &Path) -> PathBuf {
    symlink_chain(path).pop().unwrap_or_default()
}

pub fn stat(path: &Path) -> nix::Result<FileStat> {
    nix::sys::stat::stat(&*c_path(path)?)
}

pub fn stat_open(file: BorrowedFd) -> nix::Result<FileStat> {
    fstat(file)
}

pub fn lstat(path: &Path) -> nix::Result<FileStat> {
    lstat_in(AT_FDCWD, path)
}

pub fn lstat_in(directory: BorrowedFd, path: &Path) -> nix::Result<FileStat> {
    fstatat(directory, &*c_path(path)?, AtFlags::AT_SYMLINK_NOFOLLOW)
}

/// Whether the file system that holds `path` is mounted with this flag.
pub fn is_mounted(path: &Path, flag: FsFlags) -> bool {
    c_path(path).and_then(|path| statfs(&*path)).is_ok_and(|system| system.flags().contains(flag))
}

/// Removes anything but a directory.
pub fn remove_in(directory: BorrowedFd, path: &Path) -> nix::Result<()> {
    unlinkat(directory, &*c_path(path)?, UnlinkatFlags::NoRemoveDir)
}

pub fn rename_in(directory: BorrowedFd, path: &Path, new_path: &Path) -> nix::Result<()> {
    renameat(directory, &*c_path(path)?, directory, &*c_path(new_path)?)
}

/// One of the S_IF constants.
pub fn kind(file: &FileStat) -> libc::mode_t {
    file.st_mode & libc::S_IFMT
}

pub fn is_regular(file: &FileStat) -> bool {
    kind(file) == libc::S_IFREG
}

pub fn is_dangling(path: &Path) -> bool {
    lstat(path).is_ok_and(|link| kind(&link) == libc::S_IFLNK) && stat(path).err() == Some(Errno::ENOENT)
}

pub fn is_same(one: &FileStat, other: &FileStat) -> bool {
    (one.st_dev, one.st_ino) == (other.st_dev, other.st_ino)
}

/// Whether two paths name one file, or would if it were created.
pub fn name_same_file(one: &Path, other: &Path) -> bool {
    let both_are = |one, other| matches!((stat(one), stat(other)), (Ok(one), Ok(other)) if is_same(&one, &other));
    let (one_target, other_target) = (link_target(one), link_target(other));
    both_are(one, other)
        || (one_target.file_name() == other_target.file_name()
            && both_are(directory_of(&one_target), directory_of(&other_target)))
}

/// The first bytes of a regular file, which are enough for any `#!` line.
pub fn head_of(path: &Path) -> nix::Result<Vec<u8>> {
    if !is_regular(&stat(path)?) {
        return Ok(Vec::new());
    }
    let mut head = [0; 256];
    let length = streams::read(open_plainly(AT_FDCWD, path, OFlag::O_NONBLOCK, 0)?.as_fd(), &mut head)?;
    Ok(head[..length].to_vec())
}

/// Whether a file is an ELF program or a script. Its mode is no guide, since some volumes show every
/// file as executable. So the mode counts only if we cannot read the file.
pub fn is_program(path: &Path) -> bool {
    match head_of(path) {
        Ok(head) => head.starts_with(b"\x7fELF") || head.starts_with(b"#!"),
        Err(_) => stat(path).is_ok_and(|file| looks_executable(&file)),
    }
}

/// Whether a file has an execute bit, and something in it to execute.
pub fn looks_executable(file: &FileStat) -> bool {
    is_regular(file) && file.st_size > 0 && file.st_mode & 0o111 != 0
}

/// Opens a file close-on-exec and above the standard streams. It never hangs on a FIFO, and never
/// gains a controlling terminal. It fails with EWOULDBLOCK if a file server holds a lease on the file.
pub fn open_at_once(path: &Path, flags: OFlag, mode: u32) -> nix::Result<OwnedFd> {
    open_in(AT_FDCWD, path, flags, mode)
}

/// As `open_at_once`, with a path that is relative to a directory.
pub fn open_in(directory: BorrowedFd, path: &Path, flags: OFlag, mode: u32) -> nix::Result<OwnedFd> {
    let file = open_plainly(directory, path, flags | OFlag::O_NONBLOCK, mode)?;
    if !flags.contains(OFlag::O_PATH) {
        streams::set_flags(file.as_fd(), flags & OFlag::O_APPEND)?;
    }
    Ok(file)
}

/// As `open_at_once`, but waits for a lease to end. The kernel breaks one after 45 s.
pub fn open(path: &Path, flags: OFlag, mode: u32) -> nix::Result<OwnedFd> {
    match open_at_once(path, flags, mode) {
        Err(Errno::EWOULDBLOCK) => open_plainly(AT_FDCWD, path, flags, mode),
        opened => opened,
    }
}

fn open_plainly(directory: BorrowedFd, path: &Path, flags: OFlag, mode: u32) -> nix::Result<OwnedFd> {
    let flags = flags | OFlag::O_CLOEXEC | OFlag::O_NOCTTY;
    streams::above_standard_streams(openat(directory, &*c_path(path)?, flags, Mode::from_bits_truncate(mode))?)
}

pub fn for_each_line(path: &str, visit: &mut dyn FnMut(&[u8])) -> nix::Result<()> {
    streams::for_each_line(open(Path::new(path), OFlag::O_RDONLY, 0)?.as_fd(), visit)
}

pub fn for_each_name(directory: &Path, visit: &mut dyn FnMut(&[u8])) -> nix::Result<()> {
    for entry in Dir::from_fd(open(directory, OFlag::O_DIRECTORY, 0)?)?.iter() {
        visit(entry?.file_name().to_bytes());
    }
    Ok(())
}
