//! Our controlling terminal, and which process group has it.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;

use nix::fcntl::OFlag;
use nix::unistd::{Pid, getpgrp, tcgetpgrp, tcsetpgrp};

use crate::{files, sys};

pub struct Terminal(OwnedFd);

impl Terminal {
    /// The standard streams come first, since an image may have no /dev/tty.
    pub fn find() -> Option<Self> {
        let controls_us = |stream: &BorrowedFd| tcgetpgrp(stream).is_ok();
        match (0..3).map(sys::fd::by_number).find(controls_us) {
            Some(stream) => sys::fd::duplicate(stream).ok(),
            None => files::open(Path::new("/dev/tty"), OFlag::O_RDONLY, 0).ok().filter(|tty| controls_us(&tty.as_fd())),
        }
        .map(Self)
    }

    pub fn is_ours(&self) -> bool {
        tcgetpgrp(&self.0) == Ok(getpgrp())
    }

    /// SIGTTOU must be blocked. A failure means a hang-up, after which it does not matter.
    pub fn give_to(&self, group: Pid) {
        let _ = tcsetpgrp(&self.0, group);
    }

    pub fn take_back_from(&self, group: Pid) {
        if tcgetpgrp(&self.0) == Ok(group) {
            self.give_to(getpgrp());
        }
    }
}
