//! What happens to a process just before it becomes the command. Nothing here opens a file.

use std::os::fd::{BorrowedFd, OwnedFd};

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::unistd::{Pid, dup2_stderr, dup2_stdin, dup2_stdout, getpid, setpgid, setsid};

use crate::os::terminal::Terminal;
use crate::plan::{Command, Grouping};
use crate::report::{self, About};
use crate::sys::fd::{self, STDOUT};
use crate::sys::privileges;
use crate::sys::signal_state::SignalState;

pub struct Setup<'a> {
    /// The lock's descriptor, if the program is to inherit it.
    pub lock: Option<BorrowedFd<'a>>,
    pub stdin: Option<OwnedFd>,
    pub stdout: Option<OwnedFd>,
    pub stderr_joins_stdout: bool,
    pub grouping: Grouping,
    /// A terminal to hand to the program's own group.
    pub terminal: Option<&'a Terminal>,
}

impl Setup<'_> {
    pub(super) fn apply(&self, command: &Command, signals: SignalState) -> nix::Result<()> {
        self.enter_group()?;
        // This comes before the redirection, so that its warnings go to our own stderr.
        set_priorities(command);
        if let Some(mask) = command.umask {
            privileges::set_umask(mask)?;
        }
        if let Some(lock) = self.lock {
            fcntl(lock, FcntlArg::F_SETFD(FdFlag::empty()))?;
        }
        self.redirect()?;
        if !command.reset_sigchld {
            signals.restore_sigchld()?;
        }
        signals.restore_mask()
    }

    fn enter_group(&self) -> nix::Result<()> {
        match self.grouping {
            Grouping::Shared => {}
            Grouping::OwnGroup | Grouping::SignalledGroup => {
                setpgid(Pid::from_raw(0), Pid::from_raw(0))?;
                if let Some(terminal) = self.terminal {
                    terminal.give_to(getpid());
                }
            }
            Grouping::SignalledSession => {
                setsid()?;
                // There may be no terminal, or it may belong to a shell's session. The command runs without it then.
                let _ = fd::attach_to_terminal();
            }
        }
        Ok(())
    }

    fn redirect(&self) -> nix::Result<()> {
        if let Some(stdin) = &self.stdin {
            dup2_stdin(stdin)?;
        }
        if let Some(stdout) = &self.stdout {
            dup2_stdout(stdout)?;
        }
        if self.stderr_joins_stdout {
            dup2_stderr(STDOUT)?;
        }
        Ok(())
    }
}

/// A component that runs at the usual priority is better than one that does not run.
fn set_priorities(command: &Command) {
    let (about, hint) = (About::Command(command.name()), "; add the SYS_NICE capability");
    report::warn_if_refused("--nice", about, command.niceness_adjustment.map(privileges::add_niceness), hint);
    let answer = command.io_priority.map(|io| privileges::set_io_priority(io.class, io.level));
    report::warn_if_refused("--ionice", about, answer, hint);
}
