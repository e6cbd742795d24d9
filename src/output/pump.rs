//! The process that copies the command's output to the log file and to stdout. It is a process of
//! its own because its writes block, and the supervisor's never may.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};
use nix::poll::PollFlags;
use nix::unistd::{self, Pid};

use super::Output;
use super::rotation::Log;
use crate::plan::Pumping;
use crate::report::{self, About, Failure, Result};
use crate::sys::fd::STDOUT;
use crate::sys::signal::{self, Disposition, SignalSet};
use crate::sys::{self, process};
use crate::text::cause;
use crate::{files, procfs};

const BUFFER_SIZE: usize = 128 * 1024;
/// How long the start of a line waits for its end, so that both go out in one write.
const LINE_PATIENCE: Duration = Duration::from_millis(50);
/// Giving up on the pipe ends the command with SIGPIPE, so one failed read is not enough.
const MOST_READ_FAILURES: u32 = 20;

/// What the supervisor and the pump tell each other, in shared memory. A signal could not carry
/// it, since those sent to our process group reach the pump too.
#[derive(Clone, Copy)]
pub struct Flags(&'static AtomicU32);

impl Flags {
    const FINISH: u32 = 1;
    const HANDED_OVER: u32 = 2;
    const RENAMING: u32 = 4;

    fn must_finish(self) -> bool {
        self.0.load(SeqCst) & Self::FINISH != 0
    }

    /// Runs `work` unless the log files are a successor's by now, and delays that until it is done.
    pub fn while_ours(self, work: &mut dyn FnMut()) {
        if self.0.fetch_or(Self::RENAMING, SeqCst) & Self::HANDED_OVER == 0 {
            work();
        }
        self.0.fetch_and(!Self::RENAMING, SeqCst);
    }
}

/// The supervisor's handle on the pump.
pub struct Pump {
    pub pid: Pid,
    flags: Flags,
}

impl Pump {
    /// Puts a pump between `output` and its file, so that `output` leads to the pump.
    pub fn insert(output: &mut Output, pumping: Pumping) -> Result<Self> {
        let mut start = || {
            let flags = Flags(process::shared_word()?);
            let (reader, writer) = files::pipe()?;
            let mut file = Some(std::mem::replace(&mut output.destination, writer));
            let pid = process::fork(&mut || {
                if let Some(file) = file.take() {
                    run(reader.as_fd(), file, output.log.path, pumping, flags);
                }
            })?;
            Ok(Self { pid, flags })
        };
        start().map_err(|errno| Failure::system("start the log pump", errno))
    }

    /// Ends rotation and pruning. Returns false while one of them is still under way.
    pub fn hand_over_files(&self) -> bool {
        self.flags.0.fetch_or(Flags::HANDED_OVER, SeqCst) & Flags::RENAMING == 0
    }

    /// Tells the pump to write what is in the pipe to the file, and exit. The interruption can fall
    /// just before a blocking call, so repeat this until it has exited.
    pub fn hurry(&self) {
        self.flags.0.fetch_or(Flags::FINISH, SeqCst);
        let _ = signal::send(self.pid, libc::SIGCONT);
        let _ = signal::send(self.pid, libc::SIGALRM);
    }
}

fn run(pipe: BorrowedFd, file: OwnedFd, path: &'static std::path::Path, pumping: Pumping, flags: Flags) {
    // Above all the lock, and the write end of our own pipe.
    for number in procfs::open_descriptors() {
        if ![1, 2, pipe.as_raw_fd(), file.as_raw_fd()].contains(&number) {
            sys::fd::close_unowned(number);
        }
    }
    if Disposition::interrupt().apply_to(libc::SIGALRM).is_ok() {
        let _ = signal::unblock(SignalSet::of(libc::SIGALRM));
    }
    let mut log = Log::new(file, path, pumping, flags);
    let mut copies_to_stdout = pumping.also_stdout.then(StdoutCopy::default);
    read_lines(pipe, flags, &mut |lines| {
        log.write(lines);
        copies_to_stdout.take_if(|copy| !copy.write(lines, flags));
    });
}

/// Passes on everything from the pipe, in whole lines where that delays nothing for long.
fn read_lines(pipe: BorrowedFd, flags: Flags, deliver: &mut dyn FnMut(&[u8])) {
    let mut buffer = vec![0; BUFFER_SIZE];
    let mut held = 0;
    let mut failures = 0;
    // Once told to finish, we owe what was in the pipe, but not what a left-over process adds.
    let mut owed: Option<usize> = None;
    while owed != Some(0) {
        if owed.is_none() && flags.must_finish() {
            owed = Some(fcntl(pipe, FcntlArg::F_GETPIPE_SZ).map_or(1 << 20, |capacity| capacity as usize));
        }
        if owed.is_some() {
            if files::is_ready(pipe, PollFlags::POLLIN, Duration::ZERO) == Ok(false) {
                break;
            }
        } else if held > 0 && files::is_ready(pipe, PollFlags::POLLIN, LINE_PATIENCE) != Ok(true) {
            deliver(&buffer[..std::mem::take(&mut held)]);
        }
        let length = match unistd::read(pipe, &mut buffer[held..]) {
            Err(Errno::EINTR) => continue,
            Ok(0) => break,
            Err(_) if failures < MOST_READ_FAILURES => {
                failures += 1;
                sys::time::nap(LINE_PATIENCE);
                continue;
            }
            Err(errno) => {
                report::warn(About::Nothing, format_args!("unable to read the command's output: {}", cause(errno)));
                break;
            }
            Ok(length) => length,
        };
        failures = 0;
        owed = owed.map(|owed| owed.saturating_sub(length));
        let filled = held + length;
        let ready = match buffer[held..filled].iter().rposition(|&byte| byte == b'\n') {
            Some(newline) => held + newline + 1,
            None if held == 0 && filled < BUFFER_SIZE => 0,
            None => filled,
        };
        deliver(&buffer[..ready]);
        buffer.copy_within(ready..filled, 0);
        held = filled - ready;
    }
    deliver(&buffer[..held]);
}

#[derive(Default)]
struct StdoutCopy {
    has_warned: bool,
}

impl StdoutCopy {
    /// Returns false once the copy is given up for good.
    fn write(&mut self, mut bytes: &[u8], flags: Flags) -> bool {
        while !bytes.is_empty() {
            match files::write(STDOUT, bytes) {
                Ok(written) => bytes = &bytes[written..],
                Err(Errno::EINTR) => {}
                // Someone who shares our stdout has made it non-blocking.
                Err(Errno::EAGAIN) => drop(files::is_ready(STDOUT, PollFlags::POLLOUT, Duration::from_secs(60))),
                Err(errno) => {
                    if !std::mem::replace(&mut self.has_warned, true) {
                        report::warn(
                            About::Nothing,
                            format_args!("unable to copy the log to stdout: {}", cause(errno)),
                        );
                    }
                    return !matches!(errno, Errno::EPIPE | Errno::EBADF);
                }
            }
            if !bytes.is_empty() && flags.must_finish() {
                return false;
            }
        }
        true
    }
}
