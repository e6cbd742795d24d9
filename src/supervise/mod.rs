//! The duties of an init. `machine` decides, and `driver` makes the system calls.

mod driver;
mod early_unlock;
mod machine;
mod terminal;

use libc::{SIGINT, SIGTERM};
use nix::sys::prctl::set_child_subreaper;
use nix::sys::stat::fstat;
use nix::unistd::{getpid, getppid};

use driver::{Driver, next_signal};
pub use terminal::Terminal;

use crate::launch::{self, Inherited, Setup, Spawned};
use crate::lock::Held;
use crate::output::{Output, Pump};
use crate::plan::{Adoption, Command, Pumping, Supervision};
use crate::report::{self, About, Result};
use crate::sys::{self, process, signal};
use crate::text::{cause, show};
use crate::{files, procfs};

pub fn is_init() -> bool {
    getpid().as_raw() == 1
}

pub fn adopt(adoption: Adoption) {
    let warn =
        |option, errno| report::warn(About::Nothing, format_args!("going on without --{option}: {}", cause(errno)));
    if let Some(death_signal) = adoption.parent_death_signal {
        let parent = getppid();
        match signal::send_on_parent_death(death_signal) {
            Ok(()) if getppid() != parent => drop(signal::send(getpid(), death_signal)),
            Ok(()) => {}
            Err(errno) => warn("parent-death-signal", errno),
        }
    }
    if adoption.subreaper
        && let Err(errno) = set_child_subreaper(true)
    {
        warn("subreaper", errno);
    }
}

pub fn pause() -> Result<u8> {
    loop {
        while let Ok(Some(_)) = process::next_change() {}
        if next_signal(None).is_some_and(|arrival| matches!(arrival.signal, SIGTERM | SIGINT)) {
            return Ok(0);
        }
    }
}

pub fn run(
    command: &Command,
    policy: &Supervision,
    inherited: Inherited,
    lock: Option<&Held>,
    mut output: Option<Output>,
) -> Result<u8> {
    let inherited = inherited.watch_children()?;
    let pump = match (&mut output, policy.log) {
        (Some(output), Some((_, pumping))) if pumping != Pumping::default() => Some(Pump::insert(output, pumping)?),
        _ => None,
    };
    let terminal = policy.signal_group.then(Terminal::find).flatten();

    let mut setup = Setup::new(inherited, output.as_ref());
    setup.own_group = policy.signal_group;
    setup.terminal = terminal.as_ref().filter(|terminal| terminal.is_ours());
    setup.takes_over_sockets = launch::is_socket_activated();
    let pid = match launch::spawn(command, &setup)? {
        Spawned::Running(pid) => pid,
        Spawned::Failed(status) => return Ok(status),
    };
    drop(output);
    close_inherited_channels(lock);
    report::debug(
        About::Command(command.name()),
        format_args!("started {} as PID {}", show(command.name()), pid.as_raw()),
    );

    Driver::new(pid, policy, terminal, pump, lock).drive()
}

/// A peer should see a socket or pipe close when the command closes it. Files and directories
/// stay open, since they may carry an outer lock.
fn close_inherited_channels(lock: Option<&Held>) {
    for number in procfs::open_descriptors() {
        if number > 2
            && Some(number) != lock.map(Held::descriptor)
            && fstat(sys::fd::by_number(number))
                .is_ok_and(|file| matches!(files::kind(&file), libc::S_IFSOCK | libc::S_IFIFO))
        {
            sys::fd::close_unowned(number);
        }
    }
}
