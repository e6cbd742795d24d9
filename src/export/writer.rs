//! Writes an inventory into a directory. Each directory stays open while we fill it and no symlink is followed, so
//! nothing is written outside.

use std::collections::BTreeMap;
use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::time::UNIX_EPOCH;

use nix::errno::Errno;
use nix::fcntl::{AtFlags, OFlag};
use nix::sys::stat::{Mode, UtimensatFlags, mkdirat, utimensat};
use nix::sys::time::TimeSpec;
use nix::unistd::{Gid, Uid, UnlinkatFlags, fchown, fchownat, linkat, symlinkat, unlinkat};

use super::inventory::{Content, Entry, Inventory};
use super::made::Made;
use crate::os::attributes;
use crate::os::clock::since_epoch;
use crate::os::descriptors;
use crate::os::errors::SystemError;
use crate::os::files::{self, bytes_of, path_of};
use crate::os::text::{file_name, show};
use crate::report::{self, Failure, Kind, Result};

struct Writer<'a> {
    root: &'a File,
    directory: &'a Path,
    made: &'a mut Made,
    /// The directories above the next entry, from the top.
    open: Vec<(&'a Path, &'a Content, File)>,
    /// Where each file with several names went first, by its device and inode.
    first_names: BTreeMap<(u64, u64), &'a Path>,
    size: u64,
}

/// Returns the size of the files' content.
pub fn write(inventory: &Inventory, directory: &Path) -> Result<u64> {
    let mut made = Made::default();
    fill(inventory, directory, &mut made).inspect_err(|_| made.remove())
}

fn fill(inventory: &Inventory, directory: &Path, made: &mut Made) -> Result<u64> {
    let opened = made.create_directories(directory).and_then(|()| files::open(directory, OFlag::O_DIRECTORY, 0));
    let root = &opened.map_err(|error| report::path::failure(Kind::Write, directory, error))?;
    let mut writer = Writer { root, directory, made, open: Vec::new(), first_names: BTreeMap::new(), size: 0 };
    for (path, entry) in &inventory.entries {
        let place = directory.join(relative(path));
        let unwritable = |error| report::path::failure(Kind::Write, &place, error);
        let written =
            writer.leave_all_but(path).map_err(unwritable).and_then(|()| writer.write(path, entry, unwritable));
        written.map_err(|failure| failure.during(show(path)))?;
    }
    let finished = writer.leave_all_but(Path::new("/"));
    finished.map(|()| writer.size).map_err(|error| report::path::failure(Kind::Write, directory, error))
}

impl<'a> Writer<'a> {
    /// A directory gets its mode and its time once it is filled.
    fn leave_all_but(&mut self, next: &Path) -> io::Result<()> {
        while let Some((_, content, directory)) = self.open.pop_if(|(path, ..)| !next.starts_with(path)) {
            set_details(&directory, content)?;
        }
        Ok(())
    }

    fn write(&mut self, path: &'a Path, entry: &'a Entry, unwritable: impl Fn(io::Error) -> Failure) -> Result<()> {
        let source = match &entry.content {
            _ if entry.is_directory() => return self.enter(path, &entry.content).map_err(unwritable)?,
            Content::Init(init) => Some(files::open_at_once(init, OFlag::O_RDONLY, 0)),
            Content::Copy(file) if file.is_file() => {
                Some(files::open_at_once(path, OFlag::O_RDONLY | OFlag::O_NOFOLLOW, 0))
            }
            _ => None,
        };
        let source = source.transpose().map_err(|error| report::path::failure(Kind::Open, path, error))?;
        self.write_file(path, entry, source).map_err(unwritable)
    }

    fn parent(&self) -> &File {
        self.open.last().map_or(self.root, |(.., directory)| directory)
    }

    /// The inner error is our own refusal.
    fn enter(&mut self, path: &'a Path, content: &'a Content) -> io::Result<Result<()>> {
        let refuse = |reason| Ok(Err(Failure::new(Kind::RefusedWrite, reason).about_file(path)));
        let name = path_of(file_name(bytes_of(path)));
        let is_new = match mkdirat(self.parent(), name, Mode::S_IRWXU) {
            Ok(()) => true,
            Err(Errno::EEXIST) => false,
            Err(errno) => return Err(errno.into()),
        };
        let directory = match files::open_in(self.parent().as_fd(), name, OFlag::O_DIRECTORY | OFlag::O_NOFOLLOW, 0) {
            Err(error) if matches!(error.errno(), Errno::ENOTDIR | Errno::ELOOP) => {
                return refuse(
                    "it is a directory in this stage, but a symlink or a file has its place; export to an empty directory",
                );
            }
            opened => opened?,
        };
        let found = directory.metadata()?;
        if matches!(content, Content::Copy(original) if files::is_same(original, &found)) {
            return refuse("the stage's own directory is mounted in its place");
        }
        if is_new {
            self.made.note(self.directory.join(relative(path)), found.clone());
        }
        // An earlier export may have left it read-only.
        if found.mode() & 0o700 != 0o700 {
            directory.set_permissions(Permissions::from_mode(0o700))?;
        }
        self.open.push((path, content, directory));
        Ok(Ok(()))
    }

    fn write_file(&mut self, path: &'a Path, entry: &'a Entry, source: Option<File>) -> io::Result<()> {
        let parent = self.open.last().map_or(self.root, |(.., directory)| directory);
        let name = path_of(file_name(bytes_of(path)));
        // Writing into what is there could reach a file outside, through a link.
        let is_new = match unlinkat(parent, name, UnlinkatFlags::NoRemoveDir) {
            Ok(()) => false,
            Err(Errno::ENOENT) => true,
            Err(errno) => return Err(errno.into()),
        };
        let mut note = |file: io::Result<Metadata>| match is_new {
            true => file.map(|file| self.made.note(self.directory.join(relative(path)), file)),
            false => Ok(()),
        };
        let link = || files::metadata_in(parent.as_fd(), name);
        if let Content::Link(target) = &entry.content {
            return make_symlink(target, None, parent, name).and_then(|()| note(link()));
        } else if let Content::Copy(original) = &entry.content {
            if original.is_symlink() {
                return make_symlink(&fs::read_link(path)?, Some(original), parent, name).and_then(|()| note(link()));
            }
            let first_name = (original.nlink() > 1)
                .then(|| *self.first_names.entry((original.dev(), original.ino())).or_insert(path));
            // If the file system has no hard links, a second copy does as well.
            if first_name.is_some_and(|first| {
                first != path && linkat(self.root, relative(first), parent, name, AtFlags::empty()).is_ok()
            }) {
                return note(link());
            }
        }
        let mut file = files::open_in(parent.as_fd(), name, OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL, 0o600)?;
        note(file.metadata())?;
        if let Some(mut source) = source {
            self.size += io::copy(&mut source, &mut file)?;
        } else if let Content::Text(text) = &entry.content {
            descriptors::write_all(&file, text)?;
            self.size += text.len() as u64;
        }
        set_details(&file, &entry.content)?;
        // Writing and a change of owner both drop these.
        if matches!(&entry.content, Content::Copy(original) if original.mode() & 0o111 != 0) {
            attributes::keep(path, &file, attributes::CAPABILITIES);
        }
        Ok(())
    }
}

fn relative(path: &Path) -> &Path {
    path.strip_prefix("/").unwrap_or(path)
}

/// What we make has no time of its own, so that two exports are the same.
fn set_details(file: &File, content: &Content) -> io::Result<()> {
    let (mode, time) = match content {
        Content::Copy(original) => {
            let has_owner =
                fchown(file, Some(Uid::from_raw(original.uid())), Some(Gid::from_raw(original.gid()))).is_ok();
            // With us as its owner, a set-ID program would lend our rights.
            (original.mode() & if has_owner || original.is_dir() { 0o7777 } else { 0o777 }, original.modified()?)
        }
        Content::Directory { mode, owner } => {
            if let Some((user, group)) = *owner {
                // The owner is set where that is permitted.
                let _ = fchown(file, Some(Uid::from_raw(user)), Some(Gid::from_raw(group)));
            }
            (*mode, UNIX_EPOCH)
        }
        Content::Text(_) | Content::Link(_) => (0o644, UNIX_EPOCH),
        Content::Init(_) => (0o755, UNIX_EPOCH),
    };
    file.set_permissions(Permissions::from_mode(mode))?;
    file.set_modified(time)
}

fn make_symlink(target: &Path, original: Option<&Metadata>, parent: &File, name: &Path) -> io::Result<()> {
    symlinkat(target, parent, name)?;
    let (owner, group) = original.map(|link| (Uid::from_raw(link.uid()), Gid::from_raw(link.gid()))).unzip();
    // The owner is kept where that is permitted.
    let _ = fchownat(parent, name, owner, group, AtFlags::AT_SYMLINK_NOFOLLOW);
    let time = TimeSpec::from(since_epoch(original.map_or(Ok(UNIX_EPOCH), Metadata::modified)?));
    Ok(utimensat(parent, name, &time, &time, UtimensatFlags::NoFollowSymlink)?)
}
