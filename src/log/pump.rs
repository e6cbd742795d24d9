//! The log pump, and the supervisor's handle on it. It is a process of its own because its writes
//! block, and the supervisor's never may.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use libc::{SIGALRM, SIGCONT};
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::PollFlags;
use tracing::warn;

use super::current_file::CurrentFile;
use super::handshake::Handshake;
use super::line_reader::{BUFFER_SIZE, LineReader};
use super::stdout_copy::{StdoutCopy, is_stdout};
use super::writer::LogWriter;
use crate::os::process_name::OriginalName;
use crate::os::text::show;
use crate::os::{descriptors, processes};
use crate::plan::PumpOptions;
use crate::process::reaper::{self, Watch};
use crate::report::{Failure, Result};
use crate::sys::process::Ending;
use crate::sys::signal::{Disposition, SignalSet};
use crate::sys::signal_state::SignalState;

/// A pump that keeps dying is started no more often than this.
const RESTART_INTERVAL: Duration = Duration::from_millis(250);

pub struct Pump {
    /// `None` while a new pump is due.
    process: Option<Watch>,
    started: Instant,
    /// We keep the read end open, so that the command gets no SIGPIPE if the pump is killed.
    pipe: File,
    path: PathBuf,
    file: CurrentFile,
    options: PumpOptions,
    handshake: Handshake,
    signals: SignalState,
    name: Option<OriginalName>,
}

impl Pump {
    /// A pipe, a terminal or a socket can be neither truncated nor rotated, and a pump could only lose what it holds.
    pub fn is_of_use(log: &File, options: &PumpOptions) -> bool {
        log.metadata().map_or(true, |log| log.is_file() || (options.also_stdout && !is_stdout(&log)))
    }

    /// Starts a pump that writes to `file`. Returns it, and the pipe that the command is to write to.
    pub fn start(
        file: File,
        path: &Path,
        options: PumpOptions,
        signals: SignalState,
        name: Option<OriginalName>,
    ) -> Result<(Self, OwnedFd)> {
        let start = || -> io::Result<_> {
            let (pipe, writer) = descriptors::pipe()?;
            let also_stdout = options.also_stdout && !is_stdout(&file.metadata()?);
            let (file, handshake) = (CurrentFile::new(file, path)?, Handshake::new()?);
            file.share_writers_with(&pipe);
            let options = PumpOptions { also_stdout, ..options };
            let mut pump = Self {
                process: None,
                started: Instant::now(),
                pipe,
                path: path.into(),
                file,
                options,
                handshake,
                signals,
                name,
            };
            pump.fork()?;
            // Our copy would keep a rotated file's space in use after it has been pruned.
            pump.file.close_if_it_can_be_reopened();
            Ok((pump, writer))
        };
        start().map_err(|error| Failure::system("start the log pump", error))
    }

    fn fork(&mut self) -> nix::Result<()> {
        self.started = Instant::now();
        let process = reaper::fork(|forked| {
            // Above all, the pump must hold neither the lock nor the write end of its own pipe.
            let mut kept = vec![1, 2, self.pipe.as_raw_fd()];
            kept.extend(self.file.descriptor().map(|file| file.as_raw_fd()));
            descriptors::keep_only(forked, &kept);
            // If either call fails, the supervisor's own call fails too, and is reported.
            let _ = self.name.as_ref().map(OriginalName::restore);
            let _ = nix::unistd::chdir(c"/");
            let mut log = LogWriter::new(&mut self.file, &self.path, self.options, self.handshake);
            copy(&self.pipe, &mut log, self.options.also_stdout, self.handshake, self.signals);
            0
        })?;
        self.process = Some(process);
        Ok(())
    }

    /// Whether it has done its work. If it has died before that, another becomes due.
    pub fn has_finished(&mut self) -> bool {
        let Some(status) = self.process.as_ref().and_then(Watch::take_ending).map(Ending::status) else { return false };
        if status != 0 {
            self.process = None;
            self.handshake.end_change();
            warn!(
                path = %show(&self.path),
                "the log pump ended with status {status}; starting another, but what it had read and not written is lost, which is at most {BUFFER_SIZE} bytes"
            );
        }
        status == 0
    }

    /// Call this when we give up on a pump that is still there. It empties the pipe, to count what is lost.
    pub fn warn_of_unfinished_work(&self) {
        // A pipe can be made no larger than a mebibyte without privileges.
        let (mut unread, mut piece) = (0, vec![0; 1 << 20]);
        // The pump may wake and take it first, and we must not block.
        if fcntl(&self.pipe, FcntlArg::F_SETFL(OFlag::O_NONBLOCK)).is_ok() {
            unread = nix::unistd::read(&self.pipe, &mut piece).unwrap_or(0);
        }
        warn!(
            path = %show(&self.path),
            "the log pump did not finish in time, so {unread} bytes are lost, and at most {BUFFER_SIZE} more that it had read; a longer --drain-timeout gives it more time"
        );
    }

    /// When to call `restart_if_due` next.
    pub fn restart_time(&self) -> Option<Instant> {
        self.process.is_none().then_some(self.started + RESTART_INTERVAL)
    }

    pub fn restart_if_due(&mut self) {
        if self.restart_time().is_some_and(|time| Instant::now() >= time)
            && let Err(errno) = self.fork()
        {
            Failure::system("start the log pump", errno).warn("the command's output has to wait");
        }
    }

    /// Ends rotation and pruning. Returns false while one of them is still under way.
    pub fn hand_over_files(&self) -> bool {
        self.handshake.hand_over_files()
    }

    /// Tells the pump to write what is in the pipe to the file, and exit.
    ///
    /// Call this until the pump exits. A signal that arrives just before it blocks does not wake it.
    pub fn hurry(&self) {
        self.handshake.ask_to_finish();
        if let Some(process) = &self.process {
            // If these fail, the pump does not finish in time, and that is reported.
            let _ = process.send(SIGCONT);
            let _ = process.send(SIGALRM);
        }
    }

    /// For processes that will outlive the pump. Call this before `hurry`, and it warns at most once.
    pub fn warn_of_writers(&self) {
        const SEARCH_TIME: Duration = Duration::from_millis(300);
        // With no event asked for, only a hang-up counts, which means that the pipe has no writer.
        let has_writer = descriptors::is_ready(self.pipe.as_fd(), PollFlags::empty(), Duration::ZERO) == Ok(false);
        if self.handshake.must_finish() || !has_writer {
            return;
        }
        let mut writers = processes::others_with_open(&self.pipe, Instant::now() + SEARCH_TIME);
        writers.retain(|pid| !reaper::watched().contains(pid));
        let names = if writers.is_empty() { "a process".to_owned() } else { processes::describe_all(&writers) };
        warn!(
            path = %show(&self.path),
            "the log pump ends with us, so what the command left gets SIGPIPE at its next output: {names}; run a daemon in the foreground, or give a plain --log-file"
        );
    }
}

/// The pump's own work: it copies the command's output to the log, and to stdout.
fn copy(pipe: &File, log: &mut LogWriter, also_stdout: bool, handshake: Handshake, signals: SignalState) {
    // The supervisor wakes us with SIGALRM. All other signals stay blocked, so that we outlast the command.
    let wakeable = Disposition::interrupt().apply_to(SIGALRM);
    if let Err(errno) = wakeable.and_then(|_| signals.block_exactly(SignalSet::ALL.without(SIGALRM))) {
        Failure::system("handle signals", errno).warn("the log pump may be slow to finish");
    }
    let mut reader = LineReader::new(pipe.as_fd(), handshake);
    let mut stdout = also_stdout.then(StdoutCopy::default);
    while let Some(lines) = reader.next(log.sync_time()) {
        // The file comes first, since a stalled reader of stdout blocks us.
        log.write(lines);
        if let Some(copy) = &mut stdout {
            copy.write(lines, handshake);
        }
    }
    log.finish();
    if let Some(copy) = stdout {
        copy.report_loss();
    }
}
