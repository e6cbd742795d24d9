//! The pump's own work: it copies the command's output to the log, and to stdout.

use std::fs::File;
use std::os::fd::AsFd;
use std::time::Duration;

use libc::SIGALRM;
use nix::errno::Errno;
use nix::poll::PollFlags;
use tracing::warn;

use super::handshake::Handshake;
use super::line_reader::LineReader;
use super::writer::LogWriter;
use crate::os::descriptors;
use crate::os::errors::SystemError;
use crate::report::Failure;
use crate::sys::fd::STDOUT;
use crate::sys::signal::{Disposition, SignalSet};
use crate::sys::signal_state::SignalState;

pub fn run(pipe: &File, log: &mut LogWriter, also_stdout: bool, handshake: Handshake, signals: SignalState) {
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
        stdout.take_if(|copy| !copy.write(lines, handshake));
    }
    log.finish();
}

#[derive(Default)]
struct StdoutCopy {
    last_error: Option<Errno>,
}

impl StdoutCopy {
    /// Returns false once the copy has ended for good.
    fn write(&mut self, mut bytes: &[u8], handshake: Handshake) -> bool {
        while !bytes.is_empty() {
            let written = match descriptors::write(STDOUT, bytes).map_err(|error| error.errno()) {
                // Someone who shares our stdout has made it non-blocking, or the supervisor has woken us.
                Err(Errno::EAGAIN | Errno::EINTR) if handshake.must_finish() => Ok(0),
                Err(Errno::EAGAIN | Errno::EINTR) => wait_for_room().map(|()| 0),
                written => written,
            };
            match written {
                Ok(written) => bytes = &bytes[written..],
                Err(errno) => {
                    if self.last_error.replace(errno) != Some(errno) {
                        warn!("unable to copy the log to stdout: {}", errno.text());
                    }
                    return !matches!(errno, Errno::EPIPE | Errno::EBADF);
                }
            }
            if !bytes.is_empty() && handshake.must_finish() {
                return false;
            }
        }
        true
    }
}

fn wait_for_room() -> nix::Result<()> {
    match descriptors::is_ready(STDOUT, PollFlags::POLLOUT, Duration::from_secs(60)) {
        Ok(_) | Err(Errno::EINTR) => Ok(()),
        Err(errno) => Err(errno),
    }
}
