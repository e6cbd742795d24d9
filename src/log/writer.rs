//! Writes the log, and rotates it between lines.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Instant;

use bstr::ByteSlice;
use nix::errno::Errno;
use nix::unistd::fsync;

use super::current_file::CurrentFile;
use super::handshake::Handshake;
use super::rotated_files::RotatedFiles;
use super::warnings::{LogWarnings, Task};
use crate::os::descriptors;
use crate::os::errors::SystemError;
use crate::plan::PumpOptions;

/// A longer line may be split between files.
const LONGEST_LINE: usize = 1 << 20;

/// Where in a line the file ends.
#[derive(Clone, Copy, PartialEq)]
enum Position {
    LineStart,
    /// This much of a line has been written, and the rest is to come.
    Within(usize),
    /// Part of a line has been written, and the rest was lost.
    Torn,
}

pub struct LogWriter<'a> {
    file: &'a mut CurrentFile,
    options: PumpOptions,
    handshake: Handshake,
    rotated: RotatedFiles,
    warnings: LogWarnings<'a>,
    position: Position,
    /// When to sync what has been written since the last sync.
    sync_time: Option<Instant>,
}

impl<'a> LogWriter<'a> {
    pub fn new(file: &'a mut CurrentFile, path: &'a Path, options: PumpOptions, handshake: Handshake) -> Self {
        let (rotated, warnings) = (RotatedFiles::new(options, handshake), LogWarnings::new(path));
        let position = if file.ends_within_line() { Position::Torn } else { Position::LineStart };
        let mut log = Self { file, options, handshake, rotated, warnings, position, sync_time: None };
        log.list_rotated_files();
        log
    }

    pub fn sync_time(&self) -> Option<Instant> {
        self.sync_time
    }

    /// Never fails. What cannot be written is counted and dropped, so that the command goes on.
    pub fn write(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            self.follow_path();
            let length = match self.how_much_fits(bytes) {
                0 if self.rotate() => self.how_much_fits(bytes).max(first_line_length(bytes)),
                0 => bytes.len(),
                length => length,
            };
            let (piece, rest) = bytes.split_at(length);
            self.write_or_lose(piece);
            bytes = rest;
        }
        if self.sync_time.is_some_and(|time| Instant::now() >= time) {
            self.sync();
        }
    }

    pub fn finish(&mut self) {
        self.sync();

        self.warnings.report_loss();
    }

    fn follow_path(&mut self) {
        if let Err(error) = self.with_room(|log| log.file.follow_path()) {
            self.warnings.warn(Task::Reopen, &error, self.file.descriptor().is_none());
        }
        if self.file.size() == 0 && self.position == Position::Torn {
            self.position = Position::LineStart;
        }
    }

    /// How many of these bytes belong in the current file.
    fn how_much_fits(&self, bytes: &[u8]) -> usize {
        let Some(limit) = self.options.size_limit else { return bytes.len() };
        // The size is the file's own, since a predecessor may still append, or someone may truncate.
        let room = usize::try_from(limit.saturating_sub(self.file.size())).unwrap_or(usize::MAX);
        if bytes.len() <= room {
            bytes.len()
        } else if let Some(newline) = bytes[..room].rfind_byte(b'\n') {
            newline + 1
        } else if self.file.size() == 0 || matches!(self.position, Position::Within(..=LONGEST_LINE)) {
            first_line_length(bytes)
        } else {
            0
        }
    }

    fn write_or_lose(&mut self, mut bytes: &[u8]) {
        let written = self.with_room(|log| {
            if log.position == Position::Torn {
                log.append(&mut &b"\n"[..])?;
            }
            log.append(&mut bytes)
        });
        match written {
            Ok(()) => self.warnings.note_successful_write(),
            Err(error) => {
                // With no file, the failure to reopen it has been reported.
                if self.file.descriptor().is_some() {
                    self.warnings.warn(Task::Write, &error, true);
                }
                self.warnings.count_as_lost(bytes);
                if self.position != Position::LineStart {
                    self.position = Position::Torn;
                }
            }
        }
    }

    /// Leaves in `bytes` what it could not write.
    fn append(&mut self, bytes: &mut &[u8]) -> io::Result<()> {
        let file = self.file.descriptor().ok_or(Errno::EBADF)?;
        while !bytes.is_empty() {
            let (written, rest) = match descriptors::write(file, bytes) {
                // The log is a stream whose reader is slow. Once we must finish, we count what it has not taken.
                Err(error)
                    if matches!(error.errno(), Errno::EAGAIN | Errno::EINTR) && !self.handshake.must_finish() =>
                {
                    descriptors::wait_for_room(file)?;
                    continue;
                }
                length => bytes.split_at(length?),
            };
            let tail = written.iter().rev().take_while(|&&byte| byte != b'\n').count();
            self.position = match self.position {
                _ if tail == 0 => Position::LineStart,
                Position::Within(earlier) if tail == written.len() => Position::Within(earlier.saturating_add(tail)),
                _ => Position::Within(tail),
            };
            self.sync_time = self.sync_time.or_else(|| Some(Instant::now() + self.options.sync_interval?));
            *bytes = rest;
        }
        Ok(())
    }

    /// While the disk is full, removes the oldest rotated file and tries again.
    fn with_room(&mut self, mut attempt: impl FnMut(&mut Self) -> io::Result<()>) -> io::Result<()> {
        loop {
            let answer = attempt(self);
            let is_full = answer.as_ref().is_err_and(|error| matches!(error.errno(), Errno::ENOSPC | Errno::EDQUOT));
            if is_full && let Some(removed) = self.rotated.make_room() {
                self.warnings.note_removal_for_room(&removed);
            } else {
                return answer;
            }
        }
    }

    /// Returns whether the old file has been put aside.
    fn rotate(&mut self) -> bool {
        let Some(path) = self.list_rotated_files() else { return false };
        self.sync();
        let handshake = self.handshake;
        let renamed = handshake
            .while_files_are_ours(|| self.with_room(|log| log.rotated.rotate(&path)).map(|()| self.follow_path()));
        match &renamed {
            Some(Ok(())) => {
                self.rotated.prune(true).unwrap_or_else(|error| self.warnings.warn(Task::Prune, &error, false))
            }
            Some(Err(error)) => self.warnings.warn(Task::Rotate, error, false),
            None => {}
        }
        matches!(renamed, Some(Ok(())))
    }

    /// Returns the log's own path, if it is one that may be rotated.
    fn list_rotated_files(&mut self) -> Option<PathBuf> {
        let path = self.file.real_path()?;
        self.rotated.start_on(&path).unwrap_or_else(|error| self.warnings.warn(Task::Prune, &error, false));
        Some(path)
    }

    fn sync(&mut self) {
        if let (Some(_), Some(file)) = (self.sync_time.take(), self.file.descriptor()) {
            match fsync(file) {
                // EINVAL means a pipe or a terminal, which has nothing to sync.
                Ok(()) | Err(Errno::EINVAL) => {}
                Err(errno) => self.warnings.warn(Task::Sync, &errno.into(), false),
            }
        }
    }
}

fn first_line_length(bytes: &[u8]) -> usize {
    bytes.iter().position(|&byte| byte == b'\n').map_or(bytes.len(), |newline| newline + 1)
}
