//! `--started`, and the process name through which a waiting wrapper shows itself to it.

use std::ffi::{CStr, CString};
use std::os::fd::AsFd;
use std::path::Path;

use nix::fcntl::{OFlag, readlink};
use nix::sys::prctl;

use crate::plan::{LockTarget, Plan};
use crate::report::{self, About, Failure, Kind, Result};
use crate::text::{cause, number};
use crate::wait::Awaited;
use crate::{cli, files, procfs};

/// A name holds 15 bytes, which leaves five for the stage: `start`, `lock`, a port, or `#` and the
/// position of a `--wait-for`. Different versions share a container, so these must stay.
const PREFIX: &str = "flockinit:";

/// Our name from the start until the command's, holding the one that we were given.
pub struct WaitingName(Option<CString>);

impl WaitingName {
    pub fn assume() -> Self {
        let name = Self(prctl::get_name().ok());
        set_stage("start");
        name
    }

    pub fn show(&self, awaited: Awaited) {
        let shown = match awaited {
            Awaited::Lock(_) => set_stage("lock"),
            Awaited::Port(port) => set_stage(&u32::from(port).to_string()),
            Awaited::Dependency(index, ..) => set_stage(&format!("#{index}")),
        };
        if !shown {
            report::warn(
                About::Nothing,
                format_args!("unable to set the process name, so --started cannot see this wait"),
            );
        }
    }

    pub fn give_up(self) {
        let _ = prctl::set_name(self.0.as_deref().unwrap_or(c"flockinit"));
    }
}

fn set_stage(stage: &str) -> bool {
    CString::new(format!("{PREFIX}{stage}")).is_ok_and(|name| prctl::set_name(&name).is_ok())
}

/// Returns 1, and prints what is awaited, if a wrapper in this container has yet to start its command.
pub fn probe() -> Result<u8> {
    let unreadable = |errno| {
        let attempt = format_args!("unable to look for a waiting wrapper in /proc");
        Failure::new(Kind::Open(errno), About::Nothing, attempt, cause(errno))
            .with_hint(format_args!("is /proc mounted?"))
    };
    // Containers can share their PID and network namespaces, but each has its own mounts.
    let mounts_of = |process: &str| readlink(Path::new(&format!("/proc/{process}/ns/mnt")));
    let own_mounts = mounts_of("self").map_err(unreadable)?;
    let mut lines = String::new();
    files::for_each_name(Path::new("/proc"), &mut |entry| {
        if let Some(pid) = number(entry, 10)
            && let Some(name) = procfs::process_name(pid)
            && let Some(stage) = name.strip_prefix(PREFIX.as_bytes())
            && mounts_of(&pid.to_string()).is_ok_and(|mounts| mounts == own_mounts)
        {
            lines += &match plan_of(pid).and_then(|plan| awaited(stage, &plan)) {
                Some(awaited) => report::text_line("flockinit", &format!("PID {pid} is waiting for {awaited}")),
                None => format!("flockinit: PID {pid} has yet to start its command\n"),
            };
        }
    })
    .map_err(unreadable)?;
    report::print(&lines)?;
    Ok(u8::from(!lines.is_empty()))
}

/// A name has no room for a path, but the wrapper's command line has it.
fn plan_of(pid: u64) -> Option<Box<Plan>> {
    let command_line = files::open(Path::new(&format!("/proc/{pid}/cmdline")), OFlag::O_RDONLY, 0).ok()?;
    let mut words: Vec<&CStr> = Vec::new();
    files::for_each_record(command_line.as_fd(), 0, &mut |word| {
        words.push(Box::leak(CString::new(word).unwrap_or_default().into_boxed_c_str()));
    })
    .ok()?;
    cli::plan_of_wrapper(words.leak())
}

fn awaited(stage: &[u8], plan: &Plan) -> Option<Awaited> {
    match (stage, plan.lock.as_ref().map(|lock| lock.target)) {
        (b"lock", Some(LockTarget::Path(path, _))) => Some(Awaited::Lock(path)),
        ([b'#', index @ ..], _) => {
            let index = number(index, 10)? as usize;
            Some(Awaited::dependency(index, plan.dependencies.get(index)?))
        }
        (port, _) => Some(Awaited::Port(number(port, 10)?.try_into().ok()?)),
    }
}
