//! The copy steps: which source goes where, and how one file is written.

use std::fs::{self, File, Metadata};
use std::io::{self, Read, Seek};
use std::os::fd::{AsFd, RawFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag};
use nix::poll::PollFlags;
use nix::sys::stat::{Mode, mkdirat};
use nix::unistd::AccessFlags;
use tracing::warn;

use super::file_steps::present_occupant;
use super::permissions::{self, Replaced};
use super::place::{Done, Missing, Place, StepError, is_trusted_owner, open_directory, refuse};
use super::selection::{LockFiles, expand};
use super::source::{Source, unreadable};
use crate::diagnose::{Finding, Forecast, Foreseen, Prediction};
use crate::os::draft::Draft;
use crate::os::errors::{SystemError, retry};
use crate::os::files::{self, bytes_of};
use crate::os::text::show;
use crate::os::{descriptors, mounts};
use crate::plan::{CopyCondition, CopyStep};
use crate::report::{Failure, Kind, Result};

/// How often a copy to a stalled stream looks at the clock and the signals.
const STREAM_PATIENCE: Duration = Duration::from_millis(20);

pub struct Copier<'a> {
    pub step: &'a CopyStep,
    pub lock: LockFiles<'a>,
    /// This fails once the copy has to end.
    pub may_go_on: &'a dyn Fn() -> Result<()>,
}

/// How a file gets to its destination.
enum Route {
    /// To a new name, or in place of this file or symlink.
    Rename(Option<Metadata>),
    Descriptor(RawFd),
    Device,
}

impl Copier<'_> {
    pub fn run(&self) -> Result<()> {
        for (path, target) in self.pairs(&Forecast::default())? {
            let source = self.open(&path, &target)?;
            let copied = if source.metadata.is_dir() {
                self.copy_tree(&source, &target)
            } else {
                self.copy_file(&source, &target)
            };
            copied.map_err(|error| error.explain(&target))?;
        }
        Ok(())
    }

    pub fn predict(&self, files: &mut Forecast) -> Prediction {
        files.check_known(&self.step.source)?;
        files.check_known(&self.step.destination)?;
        for (path, target) in self.pairs(files)? {
            files.check_known(&path)?;
            files.check_known(&target)?;
            if files.is_directory(&path) {
                self.predict_tree(&path, &target, files)?;
                continue;
            }
            let size = match files.locate(&path) {
                Foreseen::Removed => return Err(unreadable(&path, Errno::ENOENT.into()).into()),
                Foreseen::At(origin) if origin == path => self.open(&path, &target)?.metadata.len(),
                _ => 0,
            };
            self.predict_file(&path, &target, size, files).map_err(|error| error.explain(&target))?;
        }
        Ok(())
    }

    /// Each source that is to be copied, and the name that it gets.
    fn pairs(&self, files: &Forecast) -> Result<Vec<(PathBuf, PathBuf)>> {
        let CopyStep { source, destination, condition } = self.step;
        let sources = expand(source, self.lock, files).map_err(|error| match error {
            StepError::System(error) => unreadable(files::directory_of(source), error),
            error => error.explain(source),
        })?;
        let is_directory = files.is_directory(destination);
        if sources.len() > 1 && !is_directory && files::descriptor_named_by(destination).is_none() {
            let errno = if files.is_absent(destination) { Errno::ENOENT } else { Errno::ENOTDIR };
            let reason = format!("{} files match, so {} must be a directory", sources.len(), show(destination));
            return Err(Failure::new(Kind::Write(errno.into()), reason).about_file(destination));
        }
        let pair = |path: PathBuf| {
            let (is_tree, has_slash) = (files.is_directory(&path), files::names_directory(destination));
            // As with cp, `tree/.` means what is in the tree.
            let is_content = bytes_of(&path).ends_with(b"/.");
            // Otherwise the second start would put the tree inside the first start's copy.
            let is_whole_name = self.keeps_existing() && is_tree && path == *source && !has_slash;
            let goes_inside = (is_directory || (has_slash && !is_tree)) && !is_content && !is_whole_name;
            let target = match path.file_name().filter(|_| goes_inside) {
                Some(name) => destination.join(name),
                None => destination.components().as_path().to_owned(),
            };
            let is_due = match condition {
                CopyCondition::Always => true,
                CopyCondition::SourceExists => !files.is_absent(&path),
                CopyCondition::DestinationIsAbsent => is_content || !files.is_taken(&target),
            };
            is_due.then_some((path, target))
        };
        Ok(sources.into_iter().filter_map(pair).collect())
    }

    fn keeps_existing(&self) -> bool {
        self.step.condition == CopyCondition::DestinationIsAbsent
    }

    fn open(&self, path: &Path, target: &Path) -> Result<Source> {
        (self.may_go_on)()?;
        let source = if path == self.step.source { Source::named(path) } else { Source::found(AT_FDCWD, path, path) }?;
        if source.metadata.is_dir() {
            let real = fs::canonicalize(files::nearest_existing(target)).unwrap_or_default();
            if real
                .ancestors()
                .any(|above| fs::metadata(above).is_ok_and(|above| files::is_same(&above, &source.metadata)))
            {
                return Err(StepError::Refused("a directory cannot be copied into itself".to_owned()).explain(target));
            }
            source.check_tree(self.may_go_on)?;
        }
        Ok(source)
    }

    /// We judge the source and the top of the copy. What comes to be beneath that is unknown.
    fn predict_tree(&self, path: &Path, target: &Path, files: &mut Forecast) -> Prediction {
        if files.changes_tree(path) {
            return Err(Forecast::unknown(path));
        }
        let tree = self.open(path, target).map_err(|failure| match Finding::from(failure) {
            // A symlink leads out of the tree, to something that a step changes.
            finding if finding.path().is_some_and(|path| files.changes(path)) => Finding::unknown(finding.failure),
            finding => finding,
        })?;
        let explain = |error: io::Error| StepError::from(error).explain(target);
        present_occupant(target, files).map_err(|error| error.explain(target))?;
        match files.is_taken(target) {
            false => files.check_directory_of(target).map_err(explain)?,
            true if !files.is_directory(target) => return Err(explain(Errno::ENOTDIR.into()).into()),
            // It may have all the files already.
            true => files.check_directory_of(&target.join("name")).map_err(|error| Finding::unknown(explain(error)))?,
        }
        let mut written = vec![target.to_owned()];
        tree.walk(&mut |entry| {
            let place = target.join(entry.path.strip_prefix(path).unwrap_or(&entry.path));
            if place.is_symlink() {
                written.push(place);
            }
            Ok(())
        })?;
        // The deepest go first, while their symlinks are still followed.
        written.iter().rev().for_each(|place| files.lose_track_of(place));
        Ok(())
    }

    fn predict_file(&self, path: &Path, target: &Path, size: u64, files: &mut Forecast) -> Done {
        let old = match self.route(target, files)? {
            Route::Descriptor(number) => return Ok(descriptors::copy_of_inherited(number).map(drop)?),
            Route::Device => return Ok(files::check_access(target, AccessFlags::W_OK)?),
            Route::Rename(old) => old.filter(Metadata::is_file),
        };
        self.lock.spare_name(target)?;
        if !has_room(files::nearest_existing(target), old.as_ref(), size) {
            return Err(Errno::ENOSPC.into());
        }
        let renamed =
            if mounts::is_mount_point(target) { Err(Errno::EBUSY.into()) } else { files.check_directory_of(target) };
        match renamed {
            Ok(()) => {
                let (foreseen, mode) = (files.locate(path), files.new_mode(path));
                files.note(target, foreseen);
                if let Some(mode) = mode {
                    files.note_mode(target, mode);
                }
            }
            // It is written in place, which mixes the two modes.
            Err(_) if files.is_taken(target) && !target.is_symlink() => {
                files.check_writable(target)?;
                files.lose_track_of(target);
            }
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    fn copy_tree(&self, source: &Source, target: &Path) -> Done {
        let place = Place::find(target)?;
        if !self.keeps_existing() || place.occupant()?.is_some() {
            make_directory_like(source, target)?;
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
            let target = directory.join(entry.path.strip_prefix(&tree.path).unwrap_or(&entry.path));
            let copied = match entry.metadata.is_dir() {
                true => make_directory_like(entry, &target),
                false if self.keeps_existing() && fs::symlink_metadata(&target).is_ok() => Ok(()),
                false => self.copy_file(entry, &target),
            };
            copied.map_err(|error| error.explain(&target).during(format!("unable to write {}", show(&target))))
        })?)
    }

    fn route(&self, target: &Path, files: &Forecast) -> Done<Route> {
        if let Some(number) = files::descriptor_named_by(target) {
            return Ok(Route::Descriptor(number));
        }
        let Some((place, old)) = present_occupant(target, files)? else { return Ok(Route::Rename(None)) };
        let leads_as_today = !files.changes(target);
        let descriptor = files::descriptor_behind(target).filter(|_| leads_as_today);
        let led_to = fs::metadata(target).ok().filter(|file| leads_as_today && !file.is_file() && !file.is_dir());
        match (descriptor, led_to) {
            (None, None) if !old.is_dir() => self.lock.spare(&old).map(|()| Route::Rename(Some(old))),
            _ if old.is_symlink() && !place.vouches_for(&old)? => {
                refuse("it is a symlink to a device or a stream, and another user could have planted it")
            }
            (Some(number), _) => Ok(Route::Descriptor(number)),
            (None, Some(file)) if file.file_type().is_char_device() => Ok(Route::Device),
            _ => refuse("the destination is not a regular file"),
        }
    }

    fn copy_file(&self, source: &Source, target: &Path) -> Done {
        let old = match self.route(target, &Forecast::default())? {
            Route::Descriptor(number) => return self.print(source, &descriptors::copy_of_inherited(number)?),
            Route::Device => return self.print(source, &open_device(target)?),
            Route::Rename(old) => old.filter(Metadata::is_file),
        };
        let place = Place::find(target)?;
        let Err(error) = self.copy_by_rename(source, &place, target, old.as_ref()) else { return Ok(()) };
        match (error.errno(), old.filter(|_| !self.keeps_existing())) {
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

/// Whether a file of this size fits, in place of the old one if need be.
fn has_room(path: &Path, old: Option<&Metadata>, size: u64) -> bool {
    files::free_space(path).is_none_or(|free| free.saturating_add(old.map_or(0, |old| old.blocks() * 512)) >= size)
}

/// We may always write to it, or the next start could not copy again.
fn directory_mode(source: &Source) -> Mode {
    Mode::from_bits_truncate(source.metadata.mode() & 0o777) | Mode::S_IRWXU
}

fn make_directory_like(source: &Source, target: &Path) -> Done {
    let place = Place::find(target)?;
    match mkdirat(&place.directory, &place.name, directory_mode(source)) {
        Err(Errno::EEXIST) => open_directory(target, Missing::Fail).map(drop),
        made => Ok(made?),
    }
}
