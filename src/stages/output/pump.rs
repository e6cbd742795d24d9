//! The supervisor's handle on the log pump. The pump is a process of its own because its writes
//! block, and the supervisor's never may.

use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;
use std::time::Duration;

use libc::{SIGALRM, SIGCONT};
use nix::unistd::Pid;

use super::copier;
use super::current_file::CurrentFile;
use super::handshake::Handshake;
use super::log_writer::LogWriter;
use crate::os::clock::now;
use crate::os::process_name::OriginalName;
use crate::os::{descriptors, streams};
use crate::plan::PumpOptions;
use crate::report::{self, About, Failure, Result};
use crate::sys::signal_state::SignalState;
use crate::sys::{process, signal};

/// A pump that keeps dying is started no more often than this.
const RESTART_INTERVAL: Duration = Duration::from_millis(250);

pub struct Pump {
    /// `None` while a new pump is due.
    pid: Option<Pid>,
    started: Duration,
    /// We keep the read end open, so that the command gets no SIGPIPE if the pump is killed.
    pipe: OwnedFd,
    path: &'static Path,
    file: CurrentFile,
    options: PumpOptions,
    handshake: Handshake,
    signals: SignalState,
    name: Option<OriginalName>,
}

impl Pump {
    /// Starts a pump that writes to `file`. Returns it, and the pipe that the command is to write to.
    pub fn start(
        file: OwnedFd,
        path: &'static Path,
        options: PumpOptions,
        signals: SignalState,
        name: Option<OriginalName>,
    ) -> Result<(Self, OwnedFd)> {
        let start = || {
            let (pipe, writer) = streams::pipe()?;
            let (file, handshake) = (CurrentFile::new(file, path)?, Handshake::new()?);
            let mut pump = Self { pid: None, started: now(), pipe, path, file, options, handshake, signals, name };
            pump.fork()?;
            // Our copy would keep a rotated file's space in use after it has been pruned.
            pump.file.close_if_it_can_be_reopened();
            Ok((pump, writer))
        };
        start().map_err(|errno| Failure::system("start the log pump", errno))
    }

    fn fork(&mut self) -> nix::Result<()> {
        self.started = now();
        let pid = process::fork(|forked| {
            // Above all, the pump must hold neither the lock nor the write end of its own pipe.
            let kept =
                [Some(1), Some(2), Some(self.pipe.as_raw_fd()), self.file.descriptor().map(|file| file.as_raw_fd())];
            let mut others = descriptors::open_numbers();
            others.retain(|number| !kept.contains(&Some(*number)));
            forked.close_parents_descriptors(&others);
            // If either call fails, the supervisor's own call fails too, and is reported.
            let _ = self.name.as_ref().map(OriginalName::restore);
            let _ = nix::unistd::chdir(c"/");
            let mut log = LogWriter::new(&mut self.file, self.path, self.options, self.handshake);
            copier::run(&self.pipe, &mut log, self.options.also_stdout, self.handshake, self.signals);
            0
        })?;
        self.pid = Some(pid);
        Ok(())
    }

    pub fn is(&self, pid: Pid) -> bool {
        self.pid == Some(pid)
    }

    /// Notes that the pump has died before its work was done.
    pub fn note_death(&mut self, status: u8) {
        self.pid = None;
        self.handshake.end_change();
        let message = format_args!(
            "the log pump ended with status {}; starting another, but what it had read and not written is lost",
            u32::from(status)
        );
        report::warn(About::File(self.path), message);
    }

    /// When to call `restart_if_due` next.
    pub fn restart_time(&self) -> Option<Duration> {
        self.pid.is_none().then_some(self.started + RESTART_INTERVAL)
    }

    pub fn restart_if_due(&mut self) {
        if self.restart_time().is_some_and(|time| now() >= time)
            && let Err(errno) = self.fork()
        {
            report::warn_of(&Failure::system("start the log pump", errno), "the command's output has to wait");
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
        if let Some(pid) = self.pid {
            // If these fail, the pump does not finish in time, and that is reported.
            let _ = signal::send(pid, SIGCONT);
            let _ = signal::send(pid, SIGALRM);
        }
    }
}
