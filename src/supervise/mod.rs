//! The duties of an init. `machine` decides, and `driver` makes the system calls.

mod command;
mod driver;
mod early_unlock;
mod leftovers;
mod machine;
mod trial;

use std::fs::File;
use std::os::fd::OwnedFd;

use nix::sys::prctl::set_child_subreaper;
use nix::unistd::{getpid, getppid};
use tracing::warn;

use self::command::{SupervisedCommand, finish_start_up};
use self::driver::Driver;
use self::trial::TrialRunner;
use crate::lock::{Candidate, End, Held};
use crate::log::{Pump, Tail};
use crate::os::descriptors::{self, close_inherited_channels};
use crate::os::errors::SystemError;
use crate::os::process_name::OriginalName;
use crate::os::processes::is_init;
use crate::os::terminal::{self, Terminal};
use crate::plan::{Grouping, Log, Parentage, Pause, Supervision};
use crate::process::{Search, SignalReceiver, reaper};
use crate::program::Launch;
use crate::report::Result;
use crate::sys::fd;
use crate::sys::process::Ending;
use crate::sys::signal::{self, Signal, SignalSet};

/// Supervises the command to its end, and returns the status to exit with. All signals must be blocked.
pub fn run(
    mut launch: Launch,
    policy: &Supervision,
    lock: Option<&Held>,
    candidate: Option<Candidate>,
    log: Option<File>,
    name: Option<OriginalName>,
) -> Result<u8> {
    let trial = candidate.zip(lock).map(|(candidate, lock)| TrialRunner::new(candidate, lock, launch.signals));
    let may_time_out = trial.as_ref().and_then(TrialRunner::policy).is_some_and(|trial| trial.ready_timeout.is_some());
    let may_end_command = policy.may_end_command() || may_time_out;
    let search = match (is_init(), may_end_command) {
        (true, _) => Search::Namespace,
        (false, true) => Search::choose(),
        (false, false) => Search::Group(None),
    };
    let needs_group = policy.grouping == Grouping::Shared && may_end_command && search.needs_group();
    let grouping = if needs_group { Grouping::OwnGroup } else { policy.grouping };
    let hidden_log =
        policy.log.as_ref().filter(|log| policy.explains_end && !log.pump.is_some_and(|pump| pump.also_stdout));
    let tail = hidden_log.zip(log.as_ref()).and_then(|(log, file)| Tail::mark(&log.path, file));
    let terminal = if grouping.has_own_group() { Terminal::find() } else { None };
    let mut pump = None;
    launch.stdout = match (log, &policy.log) {
        (Some(file), Some(Log { path, pump: Some(options) }))
            if policy.drain.awaits_end_of_output || Pump::is_of_use(&file, options) =>
        {
            let (started, pipe) = Pump::start(file, path, *options, launch.signals, name.clone())?;
            pump = Some(started);
            Some(pipe)
        }
        (file, _) => file.map(OwnedFd::from),
    };
    launch.grouping = grouping;
    launch.take_our_place_with_systemd();
    if grouping == Grouping::SignalledSession {
        terminal::release_for_new_session();
    }
    if let Some(record) = lock.and_then(|lock| lock.record.as_ref()) {
        record.note_start();
    }
    let command = SupervisedCommand::spawn(launch, terminal.as_ref(), name)?;
    Driver::new(command, policy, pump, lock, search, tail, trial).drive()
}

/// `--pause`: runs nothing, and reaps. Returns when a stop signal comes.
pub fn pause(policy: &Pause, lock: Option<&Held>, name: Option<OriginalName>) {
    let record = lock.and_then(|lock| lock.record.as_ref());
    if let Some(record) = record {
        record.note_start();
    }
    if policy.closes_inherited_files {
        descriptors::open_numbers().into_iter().for_each(|number| fd::close_if_inherited(number, |_| true));
    } else {
        close_inherited_channels();
    }
    finish_start_up(name.as_ref());
    let mut receiver = SignalReceiver::new(SignalSet::ALL);
    loop {
        // After an error, the next signal brings a new try.
        let _ = reaper::collect_all(drop);
        if receiver.next(None, None).is_some_and(|arrival| policy.stop_signals.contains(arrival.signal)) {
            break;
        }
    }
    if let Some(record) = record {
        record.note_end(End { ending: Ending::Exited(0), was_requested: true });
    }
}

/// `--subreaper` and `--parent-death-signal`. A command without them is better than no command.
pub fn establish_parentage(parentage: Parentage) {
    let death_signal = parentage.parent_death_signal.map(watch_parent);
    let subreaper = parentage.adopts_orphans.then(|| set_child_subreaper(true));
    for (option, answer) in [("--parent-death-signal", death_signal), ("--subreaper", subreaper)] {
        if let Some(Err(errno)) = answer {
            warn!("going on without {option}: {}", errno.text());
        }
    }
}

fn watch_parent(death_signal: Signal) -> nix::Result<()> {
    let parent = getppid();
    signal::send_on_parent_death(death_signal)?;
    // The kernel sends nothing for a parent that died just before the call.
    if getppid() == parent { Ok(()) } else { signal::send(getpid(), death_signal) }
}
