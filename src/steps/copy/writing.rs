//! Carries out a copy step.

use std::fs::{self, File, Metadata};
use std::io::{Read, Seek};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;
use std::time::Duration;

use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::poll::PollFlags;
use nix::sys::stat::{Mode, mkdirat};
use tracing::warn;

use super::route::{Route, has_room};
use super::transfer::Transfer;
use crate::diagnose::Forecast;
use crate::os::draft::{self, Draft};
use crate::os::errors::{SystemError, retry};
use crate::os::text::show;
use crate::os::{descriptors, files};
use crate::plan::{CopyCondition, CopyStep};
use crate::report::Result;
use crate::steps::permissions::{self, Replaced};
use crate::steps::place::{Done, Missing, Place, is_trusted_owner, open_directory, refuse};
use crate::steps::selection::LockFiles;
use crate::steps::source::{Source, unreadable};

/// How often a copy to a stalled stream looks at the clock and the signals.
const STREAM_PATIENCE: Duration = Duration::from_millis(20);

pub struct Copier<'a> {
    pub step: &'a CopyStep,
    pub lock: LockFiles<'a>,
    /// This fails once the copy has to end.
    pub may_go_on: &'a dyn Fn() -> Result<()>,
}

impl Copier<'_> {
    pub fn run(&self) -> Result<()> {
        let files = Forecast::default();
        for transfer in Transfer::all_of(self.step, self.lock, &files)? {
            let target = &transfer.target;
            self.tidy(files::directory_of(target));
            if !transfer.is_due(&files) {
                continue;
            }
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

    /// The killed loser of a race has left a draft, and no later start would write there and so remove it.
    fn tidy(&self, directory: &Path) {
        if self.keeps_existing()
            && let Ok(directory) = open_directory(directory, Missing::Fail)
        {
            draft::remove_abandoned(directory.as_fd());
        }
    }

    fn copy_tree(&self, source: &Source, target: &Path) -> Done {
        let place = Place::find(target)?;
        if !self.keeps_existing() || place.occupant()?.is_some() {
            self.make_directory_like(source, target)?;
            return self.fill(source, target);
        }
        // A tree that is half there would count as present for ever.
        let draft = Draft::create_directory(place.directory.as_fd(), directory_mode(source))?;
        self.fill(source, &target.with_file_name(&draft.name))?;
        Ok(draft.publish_if_absent(&place.name)?)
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
        let old = match Route::to(target, self.lock, &Forecast::default())? {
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
            (Some(Errno::ENOSPC), Some(old)) if has_room(target, Some(&old), source.metadata.len()) => {
                self.copy_in_place(source, &place, target, Errno::ENOSPC)
            }
            _ => Err(error),
        }
    }

    fn copy_by_rename(&self, source: &Source, place: &Place, target: &Path, old: Option<&Metadata>) -> Done {
        let (draft, file) = Draft::create(place.directory.as_fd())?;
        copy_content(&source.file, &file, self.may_go_on)?;
        // In a directory such as /tmp, anyone could have made the old file, so as to be given the new one.
        let is_public = place.directory.metadata()?.mode() & 0o1002 == 0o1002;
        let replaced =
            old.filter(|old| !is_public || is_trusted_owner(old)).map(|metadata| Replaced { path: target, metadata });
        permissions::apply(&file, source, replaced)?;
        file.sync_all()?;
        // A file that is open for writing cannot be executed.
        drop(file);
        Ok(if self.keeps_existing() { draft.publish_if_absent(&place.name) } else { draft.publish(&place.name) }?)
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
        copy_content(&source.file, &file, self.may_go_on)?;
        Ok(file.sync_all()?)
    }

    /// Writes only what a stream has room for, so that a stalled reader holds back no signal.
    fn print(&self, source: &Source, stream: &File) -> Done {
        let mut buffer = [0; libc::PIPE_BUF];
        loop {
            (self.may_go_on)()?;
            if descriptors::is_ready(stream.as_fd(), PollFlags::POLLOUT, STREAM_PATIENCE) != Ok(false) {
                match retry(|| (&source.file).read(&mut buffer)).map_err(|error| unreadable(&source.path, error))? {
                    0 => return Ok(()),
                    length => descriptors::write_all(stream, &buffer[..length])?,
                }
            }
        }
    }
}

/// Copies in parts, and asks `may_go_on` before each.
pub fn copy_content(mut source: &File, target: &File, may_go_on: &dyn Fn() -> Result<()>) -> Done {
    let mut buffer = [0; 64 * 1024];
    loop {
        may_go_on()?;
        match retry(|| source.read(&mut buffer))? {
            0 => return Ok(()),
            length => descriptors::write_all(target, &buffer[..length])?,
        }
    }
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
