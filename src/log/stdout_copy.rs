//! `--also-stdout`: the pump's copy of the log. Trouble with stdout costs only this copy.

use std::fs::{File, Metadata};

use nix::errno::Errno;
use tracing::warn;

use super::handshake::Handshake;
use super::warnings::Loss;
use crate::os::errors::SystemError;
use crate::os::{descriptors, files};
use crate::sys::fd::STDOUT;

pub fn is_stdout(file: &Metadata) -> bool {
    let stdout = STDOUT.try_clone_to_owned().and_then(|stdout| File::from(stdout).metadata());
    stdout.is_ok_and(|stdout| files::is_same(&stdout, file))
}

#[derive(Default)]
pub struct StdoutCopy {
    last_error: Option<Errno>,
    /// There is no reader, or no time left to wait for it.
    has_ended: bool,
    loss: Option<Loss>,
}

impl StdoutCopy {
    pub fn write(&mut self, mut bytes: &[u8], handshake: Handshake) {
        while !bytes.is_empty() && !self.has_ended {
            let written = match descriptors::write(STDOUT, bytes).map_err(|error| error.errno()) {
                // Someone who shares our stdout has made it non-blocking, or the supervisor has woken us.
                Err(Errno::EAGAIN | Errno::EINTR) if handshake.must_finish() => Ok(0),
                Err(Errno::EAGAIN | Errno::EINTR) => descriptors::wait_for_room(STDOUT).map(|()| 0),
                written => written,
            };
            match written {
                Ok(written) => bytes = &bytes[written..],
                Err(errno) => {
                    if self.last_error.replace(errno) != Some(errno) {
                        warn!("unable to copy the log to stdout: {}", errno.text());
                    }
                    self.has_ended = matches!(errno, Errno::EPIPE | Errno::EBADF);
                    break;
                }
            }
            self.has_ended = !bytes.is_empty() && handshake.must_finish();
        }
        if !bytes.is_empty() {
            self.loss.get_or_insert_default().add(bytes);
        }
    }

    pub fn report_loss(&self) {
        if let Some(loss) = &self.loss {
            let hint =
                if self.last_error.is_none() { "; a longer --drain-timeout gives its reader more time" } else { "" };
            warn!("the copy of the log on stdout lost {loss}{hint}");
        }
    }
}
