//! What goes into an export: each file at its own place, with every directory and symlink on the way to it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs::{self, Metadata};
use std::io;
use std::ops::Bound;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use tracing::warn;

use super::gate::{Gate, Reach, Verdict};
use super::omissions::{Cause, Omissions};
use super::secrets;
use crate::os::files::{self, bytes_of};
use crate::os::text::{file_name, show};
use crate::report::{self, Failure, Kind};

pub enum Content {
    /// What the stage has at this path.
    Copy(Metadata),
    /// This and the rest are of our own making. The owner is a user and a group.
    Directory {
        mode: u32,
        owner: Option<(u32, u32)>,
    },
    Text(Vec<u8>),
    Link(PathBuf),
    /// flockinit, from this path.
    Init(PathBuf),
}

pub struct Entry {
    pub content: Content,
    /// Why it goes in.
    pub reason: String,
}

impl Entry {
    pub fn is_directory(&self) -> bool {
        match &self.content {
            Content::Copy(file) => file.is_dir(),
            content => matches!(content, Content::Directory { .. }),
        }
    }
}

/// A file that may need others.
#[derive(Clone)]
pub struct Runnable {
    pub path: PathBuf,
    pub origin: Origin,
}

/// Why a file goes in. A later one asks for more.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Origin {
    /// The export succeeds even if this file lacks a library. If it is a script, it brings no interpreter.
    Package,
    /// It lies in a named directory. The export succeeds even if it lacks a library.
    Directory,
    /// It was named, or one that was cannot run without it.
    Named,
}

pub struct Inventory<'a> {
    /// No path has a symlink before its last name. In this order, a directory comes just before its content.
    pub entries: BTreeMap<PathBuf, Entry>,
    /// Those whose needs have yet to be found.
    pub runnables: VecDeque<Runnable>,
    pub faults: Vec<Failure>,
    pub gate: Gate<'a>,
    pub omissions: Omissions,
    walked: BTreeSet<PathBuf>,
    /// The symlinks that have gone in without bringing their targets.
    bare_links: Vec<PathBuf>,
}

impl<'a> Inventory<'a> {
    pub fn new(gate: Gate<'a>) -> Self {
        Self {
            entries: BTreeMap::new(),
            runnables: VecDeque::new(),
            faults: Vec::new(),
            gate,
            omissions: Omissions::default(),
            walked: BTreeSet::new(),
            bare_links: Vec::new(),
        }
    }

    pub fn add_named(&mut self, path: &Path) {
        match self.offer(path, Reach::Asked, "it was named") {
            Ok(Verdict::In(real, file)) if file.is_dir() => self.add_tree(&real, &[]),
            Ok(Verdict::In(real, _)) => self.runnables.push_back(Runnable { path: real, origin: Origin::Named }),
            Ok(Verdict::Out(cause, place)) => {
                warn!(path = %show(path), "leaving out {} though it was named, because of {}, {cause}", show(path), show(&place))
            }
            Ok(Verdict::Never) => {
                warn!(path = %show(path), "leaving out {}: an export has no device, kernel file, shadow file or network setting, and not itself", show(path))
            }
            Err(error) => self.note_unreadable(path, error),
        }
    }

    /// Whether this path will lead to something in the export.
    pub fn has(&self, path: &Path) -> bool {
        let mut has_all = true;
        files::walk(path, |name| {
            has_all &= name.parent().is_none() || self.entries.contains_key(name);
            has_all
        });
        has_all
    }

    /// For a file that the export can do without. Returns its real path if it goes in. A directory goes in empty.
    pub fn add_if_present(&mut self, path: &Path, reach: Reach, reason: &str) -> Option<PathBuf> {
        match self.offer(path, reach, reason) {
            Ok(Verdict::In(real, _)) => Some(real),
            _ => None,
        }
    }

    /// Adds a package's file, with what it leads to if it is a symlink. A directory goes in empty.
    pub fn add_from_package(&mut self, path: &Path, origin: Origin, reason: &str) -> Option<Verdict> {
        let verdict = if path.exists() {
            self.offer(path, Reach::Unasked, reason)
        } else if path.is_symlink() {
            self.offer_link(path, Reach::Unasked, reason)
        } else {
            // A slim stage lacks some of what its packages list.
            return None;
        };
        let verdict = verdict.map_err(|error| self.note_unreadable(path, error)).ok()?;
        if let Verdict::In(real, file) = &verdict {
            self.note_if_runnable(real, file, origin);
        }
        Some(verdict)
    }

    /// Adds a symlink, and not its target. If that does not go in by another way, the message names it.
    pub fn add_bare_link(&mut self, path: &Path, reach: Reach, reason: &str) {
        match self.offer_link(path, reach, reason) {
            Ok(Verdict::In(link, _)) => self.bare_links.push(link),
            Ok(_) => {}
            Err(error) => self.note_unreadable(path, error),
        }
    }

    /// Call this once all else is in. A bare link may pass through others, as an alternative does.
    pub fn complete_bare_links(&mut self) {
        for link in std::mem::take(&mut self.bare_links) {
            let Ok(real) = fs::canonicalize(&link) else { continue };
            let mut later = self.entries.range::<Path, _>((Bound::Excluded(&*real), Bound::Unbounded));
            let has_content = later.next().is_some_and(|(path, _)| path.starts_with(&real));
            let lacks_content = !has_content && files::names_in(&real).is_ok_and(|names| !names.is_empty());
            if self.has(&real) && !lacks_content {
                self.add_if_present(&link, Reach::Unasked, &format!("{} leads through it", show(&link)));
            } else if self.would_admit(&link) {
                let cause = if secrets::is_in_key_directory(&real) { Cause::Key } else { Cause::LinkTarget };
                self.omissions.note(&real, cause, &real);
            }
        }
    }

    /// Adds a file of our own making. Its directories are the stage's, as far as it has them.
    pub fn add_made(&mut self, path: &Path, content: Content, reason: &str) {
        if self.note_if_excluded(path) {
            return;
        }
        let existing = files::nearest_existing(files::directory_of(path));
        let real = self.add_if_present(existing, Reach::OnTheWay, reason).unwrap_or(existing.into());
        let path = real.join(path.strip_prefix(existing).unwrap_or(path));
        for above in path.ancestors().skip(1).filter(|above| above.parent().is_some()) {
            let content = Content::Directory { mode: 0o755, owner: None };
            self.entries.entry(above.into()).or_insert(Entry { content, reason: reason.to_owned() });
        }
        self.entries.insert(path, Entry { content, reason: reason.to_owned() });
    }

    /// Returns whether it is.
    pub fn note_if_excluded(&mut self, path: &Path) -> bool {
        let excluded = self.gate.exclusions.covering(path);
        excluded.inspect(|excluded| self.omissions.note(path, Cause::Excluded, excluded)).is_some()
    }

    /// The regular files that are copied from the stage.
    pub fn copied_files(&self) -> impl Iterator<Item = (&Path, &Metadata)> {
        self.entries.iter().filter_map(|(path, entry)| match &entry.content {
            Content::Copy(file) if file.is_file() => Some((path.as_path(), file)),
            _ => None,
        })
    }

    /// Whether this file could go in. If so, its content may go into a file of our own making.
    pub fn would_admit(&mut self, path: &Path) -> bool {
        matches!(self.judge(path, Reach::Asked), Ok((_, Verdict::In(..))))
    }

    /// Adds a file with each name on the way to it, or else none of them.
    pub fn offer(&mut self, path: &Path, reach: Reach, reason: &str) -> io::Result<Verdict> {
        let (names, verdict) = self.judge(path, reach)?;
        if matches!(verdict, Verdict::In(..)) {
            names.into_iter().for_each(|(name, file)| self.insert(name, file, reason));
        }
        Ok(verdict)
    }

    /// Asks the gate about each name on the way to a file. Returns those that are new, and the outcome for the file.
    fn judge(&mut self, path: &Path, reach: Reach) -> io::Result<(Vec<(PathBuf, Metadata)>, Verdict)> {
        // The kernel finds a loop or a gap first, so that no link is added that leads nowhere.
        let target = fs::metadata(path)?;
        let mut names = Vec::new();
        let real = files::walk(path, |name| {
            if name.parent().is_some() && !self.entries.contains_key(name) {
                names.push(name.to_owned());
            }
            true
        });
        let mut admitted = Vec::new();
        for name in names {
            match self.judge_one(&name, if name == real { reach } else { Reach::OnTheWay })? {
                Verdict::In(name, file) => admitted.push((name, file)),
                refusal => return Ok((Vec::new(), refusal)),
            }
        }
        Ok((admitted, Verdict::In(real, target)))
    }

    fn judge_one(&mut self, path: &Path, reach: Reach) -> io::Result<Verdict> {
        let verdict = self.gate.judge(path, fs::symlink_metadata(path)?, reach);
        if let Verdict::Out(cause, to_name) = &verdict {
            self.omissions.note(path, *cause, to_name);
        }
        Ok(verdict)
    }

    /// Adds one name in a directory that is in already, and follows no symlink.
    fn offer_one(&mut self, path: &Path, reach: Reach, reason: &str) -> io::Result<Verdict> {
        if let Some(Entry { content: Content::Copy(file), .. }) = self.entries.get(path) {
            return Ok(Verdict::In(path.into(), file.clone()));
        }
        let verdict = self.judge_one(path, reach)?;
        if let Verdict::In(path, file) = &verdict {
            self.insert(path.clone(), file.clone(), reason);
        }
        Ok(verdict)
    }

    fn offer_link(&mut self, path: &Path, reach: Reach, reason: &str) -> io::Result<Verdict> {
        match self.offer(files::directory_of(path), Reach::OnTheWay, reason)? {
            Verdict::In(real, _) => self.offer_one(&real.join(path.file_name().unwrap_or_default()), reach, reason),
            refusal => Ok(refusal),
        }
    }

    /// Only what the gate has admitted comes here, and nothing is copied that did not.
    fn insert(&mut self, path: PathBuf, file: Metadata, reason: &str) {
        self.omissions.forget(&path);
        self.entries.insert(path, Entry { content: Content::Copy(file), reason: reason.to_owned() });
    }

    /// Adds all that is in a directory but the `skipped` names at its top, and what its symlinks lead to.
    pub fn add_tree(&mut self, top: &Path, skipped: &[&str]) {
        let reason = format!("it is in {}", show(top));
        let mut directories = vec![top.to_owned()];
        while let Some(directory) = directories.pop() {
            if !self.walked.insert(directory.clone()) {
                continue;
            }
            let mut names = files::names_in(&directory)
                .map_err(|error| self.note_unreadable(&directory, error))
                .unwrap_or_default();
            names.retain(|name| directory != top || !skipped.iter().any(|skipped| name == skipped));
            names.sort_unstable();
            for path in names.iter().map(|name| directory.join(name)) {
                match self.offer_from_tree(&path, &reason) {
                    Ok(Verdict::In(path, file)) if file.is_dir() => directories.push(path),
                    Ok(Verdict::In(path, file)) => self.note_if_runnable(&path, &file, Origin::Directory),
                    Ok(_) => {}
                    Err(error) => self.note_unreadable(&path, error),
                }
            }
        }
    }

    fn offer_from_tree(&mut self, path: &Path, reason: &str) -> io::Result<Verdict> {
        let verdict = self.offer_one(path, Reach::Unasked, reason)?;
        if !matches!(&verdict, Verdict::In(_, file) if file.is_symlink()) {
            return Ok(verdict);
        }
        // A link that leads nowhere goes in as it is.
        let Ok(real) = fs::canonicalize(path) else { return Ok(verdict) };
        // One to a directory above it, or at the top, would bring in everything.
        if real.is_dir() && (path.starts_with(&real) || real.components().count() <= 2) {
            self.bare_links.push(path.into());
            return Ok(verdict);
        }
        self.offer(path, Reach::Unasked, &format!("{} leads to it", show(path)))
    }

    fn note_if_runnable(&mut self, path: &Path, file: &Metadata, origin: Origin) {
        if file.is_file() && (file.mode() & 0o111 != 0 || file_name(bytes_of(path)).contains_str(".so")) {
            self.runnables.push_back(Runnable { path: path.into(), origin });
        }
    }

    /// For a file that has stayed out, though the export cannot work without it.
    pub fn note_withheld(&mut self, to_name: &Path, cause: Cause, reason: &str) {
        let remedy =
            if cause == Cause::Excluded { "exclude both or neither" } else { "name it if it is meant to go in" };
        let advice = format!("unable to export {}, {cause}, though {reason}; {remedy}", show(to_name));
        self.faults.push(Failure::new(Kind::NoInput, advice).about_file(to_name));
    }

    fn note_unreadable(&mut self, path: &Path, error: io::Error) {
        self.faults
            .push(report::path::failure(Kind::Open, path, error).during(format!("unable to export {}", show(path))));
    }
}
