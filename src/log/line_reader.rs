//! Reads the command's output from the pipe, in whole lines where that delays nothing for long.

use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};
use nix::poll::PollFlags;
use tracing::warn;

use super::handshake::Handshake;
use crate::os::clock::{nap, time_until};
use crate::os::descriptors;
use crate::os::errors::SystemError;

pub const BUFFER_SIZE: usize = 128 * 1024;
/// How long the start of a line waits for its end, so that both go out in one write.
const LINE_TIMEOUT: Duration = Duration::from_millis(50);
/// Giving up on the pipe ends the command with SIGPIPE, so one failed read is not enough.
const MOST_FAILURES: u32 = 20;

#[derive(Clone, Copy, PartialEq)]
enum State {
    Reading,
    /// We were told to finish. We owe what was in the pipe then, which is at most this much, but not
    /// what a left-over process adds.
    Finishing(usize),
    Ended,
}

pub struct LineReader<'a> {
    pipe: BorrowedFd<'a>,
    handshake: Handshake,
    state: State,
    buffer: Vec<u8>,
    /// The buffer starts with what was last returned, and then has the start of a line up to `filled`.
    returned: usize,
    filled: usize,
    failures: u32,
}

impl<'a> LineReader<'a> {
    pub fn new(pipe: BorrowedFd<'a>, handshake: Handshake) -> Self {
        let buffer = vec![0; BUFFER_SIZE];
        Self { pipe, handshake, state: State::Reading, buffer, returned: 0, filled: 0, failures: 0 }
    }

    /// The next piece of output, or `None` at the end. The piece may be empty, as it is at `wake_time`.
    pub fn next(&mut self, wake_time: Option<Instant>) -> Option<&[u8]> {
        self.buffer.copy_within(self.returned..self.filled, 0);
        self.filled -= self.returned;
        if self.state == State::Ended {
            return None;
        }
        let held = self.filled;
        self.returned = if !self.has_input(wake_time) {
            held
        } else {
            self.read();
            match self.buffer[held..self.filled].iter().rposition(|&byte| byte == b'\n') {
                _ if self.state == State::Ended => self.filled,
                Some(newline) => held + newline + 1,
                // A line is held back once. One that comes in many pieces must not stay hidden.
                None if held == 0 => 0,
                None => self.filled,
            }
        };
        Some(&self.buffer[..self.returned])
    }

    /// Whether to go on and read. A read that follows may block, if nothing else is waiting to be done.
    fn has_input(&mut self, wake_time: Option<Instant>) -> bool {
        if self.state == State::Reading && self.handshake.must_finish() {
            // A pipe can be made no larger than a mebibyte without privileges.
            let capacity = fcntl(self.pipe, FcntlArg::F_GETPIPE_SZ).map_or(1 << 20, |capacity| capacity as usize);
            self.state = State::Finishing(capacity);
        }
        let timeout = match wake_time {
            _ if self.filled == BUFFER_SIZE => return false,
            _ if self.state != State::Reading => Duration::ZERO,
            _ if self.filled > 0 => LINE_TIMEOUT,
            Some(time) => time_until(time),
            None => return true,
        };
        match descriptors::is_ready(self.pipe, PollFlags::POLLIN, timeout) {
            Ok(false) if self.state != State::Reading => self.state = State::Ended,
            Ok(false) | Err(Errno::EINTR) => {}
            // If poll is refused, the read finds out.
            Ok(true) | Err(_) => return true,
        }
        false
    }

    fn read(&mut self) {
        match nix::unistd::read(self.pipe, &mut self.buffer[self.filled..]) {
            Ok(0) => self.state = State::Ended,
            Ok(length) => {
                (self.filled, self.failures) = (self.filled + length, 0);
                if let State::Finishing(owed) = self.state {
                    self.state = owed.checked_sub(length).map_or(State::Ended, State::Finishing);
                }
            }
            // Anyone may send the signal that wakes us, so it is no failure. The nap keeps us from spinning.
            Err(Errno::EINTR) => nap(Duration::from_millis(1)),
            Err(_) if self.failures < MOST_FAILURES => {
                self.failures += 1;
                nap(LINE_TIMEOUT);
            }
            Err(errno) => {
                warn!("unable to read the command's output: {}", errno.text());
                self.state = State::Ended;
            }
        }
    }
}

/// A real command cannot be made to write its pieces exactly between our reads.
#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::os::fd::{AsFd, OwnedFd};

    use super::*;

    fn pipe_of(capacity: usize) -> (File, OwnedFd) {
        let (pipe, writer) = descriptors::pipe().unwrap();
        fcntl(&pipe, FcntlArg::F_SETPIPE_SZ(capacity as i32)).unwrap();
        (pipe, writer)
    }

    fn next_after(piece: &str, writer: &OwnedFd, reader: &mut LineReader) -> Option<String> {
        descriptors::write_all(writer.as_fd(), piece.as_bytes()).unwrap();
        reader.next(Some(Instant::now())).map(|bytes| String::from_utf8(bytes.to_vec()).unwrap())
    }

    #[test]
    fn the_start_of_a_line_is_held_back_once() {
        let (pipe, writer) = pipe_of(4096);
        let mut reader = LineReader::new(pipe.as_fd(), Handshake::new().unwrap());
        for (piece, returned) in [("a\nbc", "a\n"), ("d\ne", "bcd\n"), ("f", "ef"), ("g", ""), ("", "g"), ("h", "")] {
            assert_eq!(next_after(piece, &writer, &mut reader).unwrap(), returned);
        }
        drop(writer);
        assert_eq!(reader.next(None), Some(&b"h"[..]));
        assert_eq!(reader.next(None), None);
    }

    #[test]
    fn an_idle_reader_sleeps_until_it_is_to_wake() {
        let ((pipe, _writer), wake_time) = (pipe_of(4096), Instant::now() + LINE_TIMEOUT * 2);
        let mut reader = LineReader::new(pipe.as_fd(), Handshake::new().unwrap());
        assert_eq!(reader.next(Some(wake_time)), Some(&b""[..]));
        assert!(Instant::now() >= wake_time);
    }

    #[test]
    fn a_full_buffer_is_not_taken_for_the_end() {
        let (pipe, writer) = pipe_of(2 * BUFFER_SIZE);
        let mut reader = LineReader::new(pipe.as_fd(), Handshake::new().unwrap());
        let pieces = [&("x".repeat(BUFFER_SIZE) + "\n"), "", ""].map(|piece| next_after(piece, &writer, &mut reader));
        assert_eq!(pieces.map(|piece| piece.map(|piece| piece.len())), [Some(0), Some(BUFFER_SIZE), Some(1)]);
    }

    #[test]
    fn a_finishing_reader_ends_when_the_pipe_is_empty_or_it_has_read_a_pipeful() {
        let (pipe, _writer) = pipe_of(4096);
        let mut reader = LineReader::new(pipe.as_fd(), Handshake::new().unwrap());
        reader.handshake.ask_to_finish();
        let wake_time = Instant::now() + Duration::from_secs(2);
        assert_eq!(reader.next(Some(wake_time)), Some(&b""[..]));
        assert!(reader.next(Some(Instant::now())).is_none() && Instant::now() < wake_time);

        let (pipe, writer) = pipe_of(4096);
        let mut reader = LineReader::new(pipe.as_fd(), Handshake::new().unwrap());
        reader.handshake.ask_to_finish();
        let pipeful = "\n".repeat(fcntl(&writer, FcntlArg::F_GETPIPE_SZ).unwrap() as usize);
        let pieces = [&pipeful, "a\nb", "c"].map(|piece| next_after(piece, &writer, &mut reader));
        assert_eq!(pieces, [Some(pipeful), Some("a\nb".to_owned()), None]);
    }
}
