//! Starts the log pump and the command, and hands them to the driver.

use std::os::fd::OwnedFd;

use super::child::Child;
use super::driver::Driver;
use crate::os::process_name::OriginalName;
use crate::os::terminal::{self, Terminal};
use crate::plan::{Grouping, Log, Supervision};
use crate::report::Result;
use crate::stages::launch::Prepared;
use crate::stages::lock::Held;
use crate::stages::output::Pump;
use crate::sys::signal_state::SignalState;

/// Supervises the command to its end, and returns the status to exit with. All signals must be blocked.
pub fn run(
    command: Prepared,
    policy: &Supervision,
    lock: Option<&Held>,
    log: Option<OwnedFd>,
    name: Option<OriginalName>,
    signals: SignalState,
) -> Result<u8> {
    let terminal = policy.grouping.has_own_group().then(Terminal::find).flatten();
    let mut command = command;
    let mut pump = None;
    command.setup.stdout = match (log, &policy.log) {
        (Some(file), &Some(Log { path, pump: Some(options) })) => {
            let (started, pipe) = Pump::start(file, path, options, signals, name.clone())?;
            pump = Some(started);
            Some(pipe)
        }
        (file, _) => file,
    };
    command.setup.grouping = policy.grouping;
    command.setup.terminal = terminal.as_ref().filter(|terminal| terminal.is_ours());
    command.take_our_place_with_systemd();
    if policy.grouping == Grouping::SignalledSession {
        terminal::release_for_new_session();
    }
    if let Some(record) = lock.and_then(|lock| lock.record.as_ref()) {
        record.note_start();
    }

    let child = Child::new(command.spawn()?, policy.grouping, terminal.as_ref(), name, signals);
    Driver::new(child, policy, pump, lock).drive()
}
