//! Carries out a copy step, or checks it for a dry run.

use std::fs::{self, File, Metadata};
use std::io::Seek;
use std::os::fd::{AsFd, RawFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::poll::PollFlags;
use nix::sys::stat::{Mode, mkdirat};
use nix::unistd::AccessFlags;
use tracing::warn;

use super::permissions::{self, Replaced};
use super::place::{Done, Missing, Place, is_trusted_owner, open_directory, refuse};
use super::selection::LockFiles;
use super::source::{Source, unreadable};
use super::transfer::Transfer;
use crate::os::errors::SystemError;
use crate::os::temp_file::{self, TempFile};
use crate::os::text::show;
use crate::os::{descriptors, files, mounts};
use crate::plan::{CopyCondition, CopyStep};
use crate::report::Result;

/// How often a copy to a stalled stream looks at the clock and the signals.
const STREAM_TIMEOUT: Duration = Duration::from_millis(20);

/// How one file gets to its destination.
enum Route {
    /// To a new name, or in place of a symlink, or in place of this regular file.
    Rename(Option<Metadata>),
    Descriptor(RawFd),
    Device,
}

impl Route {
    fn to(target: &Path, lock: LockFiles) -> Done<Self> {
        if let Some(number) = files::descriptor_named_by(target) {
            return Ok(Self::Descriptor(number));
        }
        let place = Place::find(target)?;
        let Some(old) = place.occupant()? else { return Ok(Self::Rename(None)) };
        match (
            files::descriptor_behind(target),
            fs::metadata(target).ok().filter(|file| !file.is_file() && !file.is_dir()),
        ) {
            (None, None) if !old.is_dir() => lock.spare(&old).map(|()| Self::Rename(old.is_file().then_some(old))),
            _ if old.is_symlink() && !place.vouches_for(&old)? => {
                refuse("it is a symlink to a device or a stream, and another user could have planted it")
            }
            (Some(number), _) => Ok(Self::Descriptor(number)),
            (None, Some(file)) if file.file_type().is_char_device() => Ok(Self::Device),
            _ => refuse("the destination is not a regular file"),
        }
    }
}

pub struct Copier<'a> {
    pub step: &'a CopyStep,
    pub lock: LockFiles<'a>,
    /// This fails once the copy has to end.
    pub may_go_on: &'a dyn Fn() -> Result<()>,
}

impl Copier<'_> {
    pub fn run(&self) -> Result<()> {
        let transfers = Transfer::all_of(self.step, self.lock)?;
        // All the targets are in one directory.
        if let Some(first) = transfers.first() {
            self.tidy(files::directory_of(&first.target));
        }
        for transfer in transfers.iter().filter(|transfer| transfer.is_due(self.lock)) {
            let target = &transfer.target;
            let source = transfer.open(self.may_go_on)?;
            let copied = if source.metadata.is_dir() {
                self.copy_tree(&source, target)
            } else {
                self.copy_file(&source, target)
            };
            copied.map_err(|error| error.explain(target))?;
        }
        Ok(())
    }

    fn keeps_existing(&self) -> bool {
        self.step.condition == CopyCondition::DestinationIsAbsent
    }

    /// The killed loser of a race leaves a temporary file, where no later start would write and so remove it.
    fn tidy(&self, directory: &Path) {
        if self.keeps_existing()
            && let Ok(directory) = open_directory(directory, Missing::Fail)
        {
            temp_file::remove_abandoned(directory.as_fd());
        }
    }

    fn copy_tree(&self, source: &Source, target: &Path) -> Done {
        let place = Place::find(target)?;
        if !self.keeps_existing() || place.occupant()?.is_some() {
            self.make_directory_like(source, target)?;
            return self.fill(source, target);
        }
        // A tree that is half there would count as present for ever.
        let temp_file = TempFile::create_directory(place.directory.as_fd(), directory_mode(source))?;
        self.fill(source, &target.with_file_name(&temp_file.name))?;
        Ok(temp_file.publish_if_absent(&place.name)?)
    }

    fn fill(&self, tree: &Source, directory: &Path) -> Done {
        Ok(tree.walk(&mut |entry| {
            (self.may_go_on)()?;
            let target = tree.place_of(entry, directory);
            let copied = match entry.metadata.is_dir() {
                true => self.make_directory_like(entry, &target),
                false if self.keeps_existing() && fs::symlink_metadata(&target).is_ok() => Ok(()),
                false => self.copy_file(entry, &target),
            };
            copied.map_err(|error| error.explain(&target).during(format!("unable to write {}", show(&target))))
        })?)
    }

    fn make_directory_like(&self, source: &Source, target: &Path) -> Done {
        let place = Place::find(target)?;
        match mkdirat(&place.directory, &place.name, directory_mode(source)) {
            Err(Errno::EEXIST) => open_directory(target, Missing::Fail).map(|_| self.tidy(target)),
            made => Ok(made?),
        }
    }

    fn copy_file(&self, source: &Source, target: &Path) -> Done {
        let old = match Route::to(target, self.lock)? {
            Route::Descriptor(number) => return self.print(source, &descriptors::copy_of_inherited(number)?),
            Route::Device => return self.print(source, &open_device(target)?),
            Route::Rename(old) => old,
        };
        let place = Place::find(target)?;
        let Err(error) = self.copy_by_rename(source, &place, target, old.as_ref()) else { return Ok(()) };
        match (error.errno(), old) {
            _ if self.keeps_existing() => Err(error),
            (Some(errno @ (Errno::EBUSY | Errno::EACCES | Errno::EPERM | Errno::EROFS | Errno::EXDEV)), Some(_)) => {
                self.copy_in_place(source, &place, target, errno)
            }
            (Some(Errno::ENOSPC), Some(old)) if has_room(source, target, Some(&old)) => {
                self.copy_in_place(source, &place, target, Errno::ENOSPC)
            }
            _ => Err(error),
        }
    }

    fn copy_by_rename(&self, source: &Source, place: &Place, target: &Path, old: Option<&Metadata>) -> Done {
        let (temp_file, file) = TempFile::create(place.directory.as_fd())?;
        self.copy_content(&source.file, &file)?;
        // In a directory such as /tmp, anyone could have made the old file, so as to be given the new one.
        let is_public = place.directory.metadata()?.mode() & 0o1002 == 0o1002;
        let replaced =
            old.filter(|old| !is_public || is_trusted_owner(old)).map(|metadata| Replaced { path: target, metadata });
        permissions::apply(&file, source, replaced)?;
        file.sync_all()?;
        // A file that is open for writing cannot be executed.
        drop(file);
        Ok(if self.keeps_existing() {
            temp_file.publish_if_absent(&place.name)
        } else {
            temp_file.publish(&place.name)
        }?)
    }

    /// `obstacle` is what the rename failed with.
    fn copy_in_place(&self, source: &Source, place: &Place, target: &Path, obstacle: Errno) -> Done {
        let file = place.open(OFlag::O_WRONLY, 0)?;
        let old = file.metadata()?;
        place.check_is_no_link(&old)?;
        self.lock.spare(&old)?;
        if files::is_same(&old, &source.metadata) {
            return Ok(());
        } else if permissions::narrow_in_place(&file, source).is_err() {
            return refuse(
                "it can only be written in place, others could then read a source that they may not, and we may not change its mode",
            );
        }
        let reason = if obstacle == Errno::EBUSY { "it is a mount point".to_owned() } else { obstacle.text() };
        warn!(path = %show(target), "writing {} in place, which is not atomic, since it cannot be replaced: {reason}", show(target));
        (&source.file).rewind()?;
        file.set_len(0)?;
        self.copy_content(&source.file, &file)?;
        Ok(file.sync_all()?)
    }

    /// Copies in parts, so that a stop request or the deadline can end it.
    fn copy_content(&self, source: &File, target: &File) -> Done {
        loop {
            (self.may_go_on)()?;
            match files::read_up_to(source, 64 * 1024)? {
                part if part.is_empty() => return Ok(()),
                part => descriptors::write_all(target, &part)?,
            }
        }
    }

    /// Writes only what a stream has room for, so that a stalled reader holds back no signal.
    fn print(&self, source: &Source, stream: &File) -> Done {
        loop {
            (self.may_go_on)()?;
            if descriptors::is_ready(stream.as_fd(), PollFlags::POLLOUT, STREAM_TIMEOUT) != Ok(false) {
                match files::read_up_to(&source.file, libc::PIPE_BUF - 1)
                    .map_err(|error| unreadable(&source.path, error))?
                {
                    part if part.is_empty() => return Ok(()),
                    part => descriptors::write_all(stream, &part)?,
                }
            }
        }
    }
}

/// Fails as the step would with the files as they are. Of a tree's copy, only the top is judged.
pub fn check(step: &CopyStep, lock: LockFiles) -> Result<()> {
    for transfer in Transfer::all_of(step, lock)?.iter().filter(|transfer| transfer.is_due(lock)) {
        let (source, target) = (transfer.open(&|| Ok(()))?, &transfer.target);
        let checked = if source.metadata.is_dir() { check_tree(target) } else { check_file(&source, target, lock) };
        checked.map_err(|error| error.explain(target))?;
    }
    Ok(())
}

fn check_tree(target: &Path) -> Done {
    match Place::find(target)?.occupant()? {
        Some(_) => open_directory(target, Missing::Fail).map(drop),
        None => Ok(files::check_directory_of(target)?),
    }
}

fn check_file(source: &Source, target: &Path, lock: LockFiles) -> Done {
    lock.spare_name(target)?;
    Ok(match Route::to(target, lock)? {
        Route::Descriptor(number) => descriptors::copy_of_inherited(number).map(drop),
        Route::Device => files::check_access(target, AccessFlags::W_OK),
        Route::Rename(old) if !has_room(source, files::directory_of(target), old.as_ref()) => Err(Errno::ENOSPC.into()),
        Route::Rename(Some(_)) if mounts::is_mount_point(target) || files::check_directory_of(target).is_err() => {
            files::check_writable(target)
        }
        Route::Rename(..) => files::check_directory_of(target),
    }?)
}

/// Each target, and where the symlinks lead through which a tree's copy would write.
pub fn paths_written_by(step: &CopyStep, lock: LockFiles) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for transfer in
        Transfer::all_of(step, lock).unwrap_or_default().into_iter().filter(|transfer| transfer.is_due(lock))
    {
        if let Ok(tree) = Source::named(&transfer.path)
            && tree.metadata.is_dir()
        {
            paths.extend(fs::canonicalize(&transfer.target));
            // A tree that cannot be read whole fails its check.
            let _ = tree.walk(&mut |entry| {
                let place = tree.place_of(entry, &transfer.target);
                paths.extend(place.is_symlink().then(|| files::link_target(&place)));
                Ok(())
            });
        }
        paths.push(transfer.target);
    }
    paths
}

/// Whether the source fits there, in place of the old file if need be.
fn has_room(source: &Source, path: &Path, old: Option<&Metadata>) -> bool {
    let freed = old.map_or(0, |old| old.blocks() * 512);
    files::free_space(path).is_none_or(|free| free.saturating_add(freed) >= source.metadata.len())
}

fn open_device(path: &Path) -> Done<File> {
    let device = files::open_at_once(path, OFlag::O_WRONLY, 0)?;
    if device.metadata()?.file_type().is_char_device() {
        Ok(device)
    } else {
        refuse("it was replaced while we opened it")
    }
}

/// We may always write to it, or the next start could not copy again.
fn directory_mode(source: &Source) -> Mode {
    Mode::from_bits_truncate(source.metadata.mode() & 0o777) | Mode::S_IRWXU
}
