//! A session on a real pseudo-terminal.

use std::fs::File;
use std::io::Write;
use std::os::fd::OwnedFd;
use std::os::unix::fs::OpenOptionsExt;

use nix::fcntl::OFlag;
use nix::pty::{grantpt, posix_openpt, ptsname_r, unlockpt};

use super::{Process, Sandbox, binary, set_window_size, spawn};

/// A line that runs as the leader of a session with a terminal. Only its stdin is that terminal,
/// so that closing `keyboard` hangs it up.
pub struct Session {
    pub keyboard: File,
    pub process: Process,
}

impl Session {
    pub fn start(sandbox: &Sandbox, line: &str, extra: Option<&str>) -> Self {
        let master = posix_openpt(OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC).unwrap();
        grantpt(&master).and(unlockpt(&master)).unwrap();
        let terminal = File::options()
            .read(true)
            .write(true)
            .custom_flags(libc::O_NOCTTY)
            .open(ptsname_r(&master).unwrap())
            .unwrap();
        let mut command = sandbox.command(&format!("puppet new-session take-terminal {line}"));
        let process = spawn(command.args(extra).stdin(terminal));
        Self { keyboard: OwnedFd::from(master).into(), process }
    }

    /// Runs a script in a shell with job control. `$init` and `$app` are flockinit and the puppet.
    pub fn shell(sandbox: &Sandbox, script: &str) -> Self {
        let (init, app) = (binary(), std::env::current_exe().unwrap());
        let script = format!("init='{}' app='{}'; set -m; {script}", init.display(), app.display());
        Self::start(sandbox, "copy:0,2 exec /bin/sh -c", Some(&script))
    }

    pub fn press(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    pub fn resize(&self) {
        set_window_size(&self.keyboard, 50, 132);
    }

    #[track_caller]
    pub fn expect(&mut self, text: &str) -> String {
        self.process.stdout.expect(text)
    }
}
