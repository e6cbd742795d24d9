//! Which source of a copy step goes where.

use std::fs;
use std::path::{Path, PathBuf};

use nix::fcntl::AT_FDCWD;

use super::place::StepError;
use super::selection::{LockFiles, expand};
use super::source::{Source, unreadable};
use crate::os::files::{self, bytes_of};
use crate::os::text::show;
use crate::plan::{CopyCondition, CopyStep};
use crate::report::{Failure, Kind, Result};

#[derive(Clone, Copy, PartialEq)]
enum CopyKind {
    /// It goes into DEST if that is a directory, or is written as one.
    File,
    /// It goes into DEST if that is a directory already.
    Tree,
    /// As with cp, `tree/.` means what is in the tree.
    Content,
    /// With `--copy-if-absent`, DEST is the tree's own name. Otherwise the second start would put the tree inside the
    /// first start's copy.
    Seed,
}

impl CopyKind {
    fn of(path: &Path, step: &CopyStep) -> Self {
        let may_seed = step.condition == CopyCondition::DestinationIsAbsent;
        if bytes_of(path).ends_with(b"/.") {
            Self::Content
        } else if !path.is_dir() {
            Self::File
        } else if may_seed && path == step.source && !files::names_directory(&step.destination) {
            Self::Seed
        } else {
            Self::Tree
        }
    }

    fn goes_inside(self, destination: &Path) -> bool {
        match self {
            Self::File => destination.is_dir() || files::names_directory(destination),
            Self::Tree => destination.is_dir(),
            Self::Content | Self::Seed => false,
        }
    }
}

/// One source, and the name that it gets.
pub struct Transfer<'a> {
    step: &'a CopyStep,
    kind: CopyKind,
    pub path: PathBuf,
    pub target: PathBuf,
}

impl<'a> Transfer<'a> {
    pub fn all_of(step: &'a CopyStep, lock: LockFiles) -> Result<Vec<Self>> {
        let CopyStep { source, destination, .. } = step;
        let sources = expand(source, lock).map_err(|error| match error {
            StepError::System(error) => unreadable(files::directory_of(source), error),
            error => error.explain(source),
        })?;
        if sources.len() > 1 && !destination.is_dir() && files::descriptor_named_by(destination).is_none() {
            let kind = if files::is_absent(destination) { Kind::NoDirectory } else { Kind::RefusedWrite };
            let reason = format!("{} files match, so {} must be a directory", sources.len(), show(destination));
            return Err(Failure::new(kind, reason).about_file(destination));
        }
        let transfer = |path: PathBuf| {
            let kind = CopyKind::of(&path, step);
            let target = match path.file_name() {
                Some(name) if kind.goes_inside(destination) => destination.join(name),
                _ => destination.components().as_path().to_owned(),
            };
            Self { step, kind, path, target }
        };
        Ok(sources.into_iter().map(transfer).collect())
    }

    pub fn is_due(&self, lock: LockFiles) -> bool {
        match self.step.condition {
            CopyCondition::Always => true,
            CopyCondition::SourceExists => !files::is_absent(&self.path),
            CopyCondition::DestinationIsAbsent => {
                self.kind == CopyKind::Content || !(files::is_taken(&self.target) || lock.include(&self.target))
            }
        }
    }

    /// Refuses a tree that cannot be copied whole, before any of it is.
    pub fn open(&self, may_go_on: &dyn Fn() -> Result<()>) -> Result<Source> {
        may_go_on()?;
        let path = &self.path;
        let source = if *path == self.step.source { Source::named(path) } else { Source::found(AT_FDCWD, path, path) }?;
        if source.metadata.is_dir() {
            check_is_outside(&self.target, &source)?;
            source.check_tree(&|entry| {
                // A symlink in the tree may lead to the copy.
                if entry.metadata.is_dir() {
                    check_is_outside(&source.place_of(entry, &self.target), entry)?;
                }
                may_go_on()
            })?;
        }
        Ok(source)
    }
}

fn check_is_outside(target: &Path, directory: &Source) -> Result<()> {
    let real = fs::canonicalize(files::nearest_existing(target)).unwrap_or_default();
    if real.ancestors().any(|above| fs::metadata(above).is_ok_and(|above| files::is_same(&above, &directory.metadata)))
    {
        let reason = format!("the directory {} cannot be copied into itself", show(&directory.path));
        return Err(StepError::Refused(reason).explain(target));
    }
    Ok(())
}
