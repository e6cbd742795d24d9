//! The program that tests run under flockinit, and that prepares the process that runs it.
//!
//! It is the test binary itself: given `--puppet STEP...`, it performs the steps before `main`
//! and exits. So it needs no build of its own, is static, and sees the signal state that it was
//! given, before Rust's start-up changes it.
//!
//! A step is `VERB` or `VERB:ARGUMENT`. A SIG is a name such as `TERM`, or a number. Lists have commas.
//!
//! | Steps that | Verbs |
//! | --- | --- |
//! | Take the remaining words | `exec` `print-args` |
//! | Fork | `child:N` `orphan:N` `parent:N` `orphans:COUNT` `hop` |
//! | Wait | `hold` `linger` `nap:MS` `await-size:SIZE,PATH` |
//! | End | `exit:STATUS` `raise:SIG` `end-main-thread` |
//! | Print text | `say:TEXT` `complain:TEXT` `prompt:TEXT` `show:PATH` `input` `lines:COUNT,LENGTH` `babble` |
//! | Print our state | `pid` `group` `session` `directory` `variable:NAME` `show-umask` `priorities` `descriptors` `signal-state` |
//! | Ask about a lock | `is-locked:PATH` `is-alone:PATH` |
//! | Take signals | `block:SIG` `block:all` `ignore:SIG` `report-until:SIG` `tally:SIG` |
//! | Change descriptors | `open:FD,MODE,PATH` `close:FD` `close-above-2` `copy:FROM,TO` `non-blocking:FD` `broken-pipe:FD` `full-pipe:FD` |
//! | Change files | `mkdir:PATH` `write:PATH=TEXT` `remove:PATH` `lease:PATH` `set-capability:PATH` |
//! | Serve | `listen:ADDRESS` `unlisten` `keep-listener` `name-server:ADDRESS` `zone:PATH` |
//! | Change the process | `chdir:PATH` `umask:OCTAL` `own-pid-in:NAME` `new-group` `new-session` `take-terminal` `subreaper` `undumpable` `traceable` |
//! | Limit it | `limit-file-size:N` `limit-descriptors:N` `limit-processes:N` |
//! | Change its rights | `unprivileged` `no-new-privileges` `keep-capabilities` `drop-capability:N` |
//! | Enter namespaces | `pid-1` `private-mounts` `private-network` `join:PID` `chroot:PATH` |
//! | Mount | `tmpfs:PATH,OPTIONS` `bind:SOURCE,TARGET` `overlay:PATH` `read-only:PATH` `noexec:PATH` `hide-processes:LEVEL` |

use std::ffi::{CStr, CString, c_char, c_int};
use std::fs;
use std::io::Write;
use std::net::TcpListener;
use std::os::fd::{AsRawFd, IntoRawFd};
use std::ptr::{null, null_mut};

use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};
use nix::sys::signal::Signal;
use nix::unistd::{self, ForkResult, Gid, Uid};

use super::name_server;

/// The status with which a puppet says that it could not make its namespaces.
pub const UNSUPPORTED: i32 = 99;

#[used]
#[unsafe(link_section = ".init_array")]
static ENTRY: extern "C" fn(c_int, *const *const c_char) = {
    extern "C" fn entry(count: c_int, words: *const *const c_char) {
        let words: Vec<&CStr> = (0..count as usize).map(|index| unsafe { CStr::from_ptr(*words.add(index)) }).collect();
        if words.get(1) == Some(&c"--puppet") {
            perform(words[0], &words[2..]);
        }
    }
    entry
};

fn say(line: impl std::fmt::Display) {
    let line = format!("{line}\n");
    unsafe { libc::write(1, line.as_ptr().cast(), line.len()) };
}

fn exit(status: i32) -> ! {
    unsafe { libc::_exit(status) }
}

fn check(result: impl Into<i64>) {
    assert!(result.into() >= 0, "{}", std::io::Error::last_os_error());
}

fn change_mask(how: c_int, set: u64) -> u64 {
    let mut before = 0_u64;
    check(unsafe { libc::syscall(libc::SYS_rt_sigprocmask, how, &set, &mut before, 8) });
    before
}

fn next_blocked_signal() -> i32 {
    let (blocked, limit) = (change_mask(libc::SIG_BLOCK, 0), libc::timespec { tv_sec: 120, tv_nsec: 0 });
    match unsafe { libc::syscall(libc::SYS_rt_sigtimedwait, &blocked, null::<u8>(), &limit, 8) } {
        -1 if nix::errno::Errno::last() == nix::errno::Errno::EINTR => next_blocked_signal(),
        -1 => exit(97),
        signal => signal as i32,
    }
}

/// A number, or a signal's name.
fn number_in(word: &str) -> Option<i32> {
    word.parse().ok().or_else(|| Some(format!("SIG{word}").parse::<Signal>().ok()? as i32))
}

fn perform(name: &CStr, mut steps: &[&CStr]) -> ! {
    let mut listener = None;
    while let Some((step, rest)) = steps.split_first() {
        steps = rest;
        let step = step.to_str().unwrap();
        let (verb, argument) = step.split_once(':').unwrap_or((step, ""));
        let numbers: Vec<i32> = argument.split(',').filter_map(number_in).collect();
        match verb {
            // These take the remaining words.
            "exec" => {
                let error = unistd::execvp(steps[0], steps).unwrap_err();
                panic!("unable to run {:?}: {error}", steps[0]);
            }
            "print-args" => {
                let mut out = std::io::stdout();
                [&[name], steps].concat().iter().for_each(|word| out.write_all(word.to_bytes_with_nul()).unwrap());
                out.flush().unwrap();
                exit(0);
            }
            // A new process performs the next N steps, and we skip them.
            "child" | "orphan" => {
                let (theirs, ours) = steps.split_at(numbers[0] as usize);
                steps = ours;
                match unsafe { unistd::fork() }.unwrap() {
                    ForkResult::Child if verb == "orphan" && unsafe { libc::fork() } != 0 => exit(0),
                    ForkResult::Child => perform(name, theirs),
                    ForkResult::Parent { child } if verb == "orphan" => {
                        check(unsafe { libc::waitpid(child.as_raw(), null_mut(), 0) })
                    }
                    ForkResult::Parent { .. } => {}
                }
            }
            // A new process performs all the remaining steps, and we perform the next N.
            "parent" => {
                let (ours, theirs) = steps.split_at(numbers[0] as usize);
                steps = if unsafe { unistd::fork() }.unwrap().is_child() { theirs } else { ours };
            }
            "listen" => match TcpListener::bind(argument) {
                Ok(socket) => listener = Some(socket),
                Err(error) => {
                    say(format!("bind failed: {error}"));
                    exit(98);
                }
            },
            "name-server" => {
                name_server::start((argument != "silent").then(|| format!("* A {argument}\n* AAAA empty")))
            }
            "zone" => name_server::start(Some(fs::read_to_string(argument).unwrap())),
            "unlisten" => drop(listener.take()),
            "keep-listener" => check(unsafe { libc::fcntl(listener.take().unwrap().into_raw_fd(), libc::F_SETFD, 0) }),
            _ if speak(verb, argument, &numbers)
                || act(verb, argument, &numbers)
                || confine(verb, argument, &numbers) => {}
            _ => panic!("unknown step {step}"),
        }
    }
    exit(0)
}

/// Steps that print.
fn speak(verb: &str, argument: &str, numbers: &[i32]) -> bool {
    match verb {
        "say" => say(argument),
        "complain" => eprintln!("{argument}"),
        "prompt" => check(unsafe { libc::write(1, argument.as_ptr().cast(), argument.len()) } as i64),
        "pid" => say(format!("pid {}", unistd::getpid())),
        "variable" => say(format!("{argument}={}", std::env::var(argument).unwrap_or_default())),
        "group" => {
            let foreground = unsafe { libc::tcgetpgrp(0) } == unistd::getpgrp().as_raw();
            say(format!("leader={} foreground={foreground}", unistd::getpgrp() == unistd::getpid()));
        }
        "session" => say(format!("session={}", unistd::getsid(None) == Ok(unistd::getpid()))),
        "directory" => say(std::env::current_dir().unwrap().display()),
        "input" => say(format!("input {:?}", std::io::read_to_string(std::io::stdin()).unwrap())),
        "show" => say(fs::read_to_string(argument).unwrap()),
        "show-umask" => say(format!("umask {:04o}", unsafe { libc::umask(0) })),
        "priorities" => unsafe {
            let io = libc::syscall(libc::SYS_ioprio_get, 1, 0);
            say(format!("nice {} io {}:{}", libc::getpriority(libc::PRIO_PROCESS, 0), io >> 13, io & 7));
        },
        "descriptors" => say(format!(
            "open {:?}",
            (0..64).filter(|&fd| unsafe { libc::fcntl(fd, libc::F_GETFD) } >= 0).collect::<Vec<_>>()
        )),
        "signal-state" => {
            let status = fs::read_to_string("/proc/self/status").unwrap();
            let is_relevant =
                |line: &&str| ["SigPnd", "ShdPnd", "SigBlk", "SigIgn"].iter().any(|key| line.starts_with(key));
            status.lines().filter(is_relevant).for_each(say);
            say(format!(
                "alarm {}, timers {:?}",
                unsafe { libc::alarm(0) },
                fs::read_to_string("/proc/self/timers").ok()
            ));
        }
        // Prints each blocked signal that arrives, up to this one.
        "report-until" => loop {
            let signal = next_blocked_signal();
            say(format!("signal {signal}"));
            if signal == numbers[0] {
                break;
            }
        },
        // Each time that this signal arrives, prints how many others came before it.
        "tally" => loop {
            say(format!("tally {}", (0..).take_while(|_| next_blocked_signal() != numbers[0]).count()));
        },
        "is-locked" => say(format!("locked={}", fs::File::open(argument).unwrap().try_lock().is_err())),
        // A POSIX lock is released before any flock(2) lock of a process that dies.
        "is-alone" => {
            let witness = fs::File::create(argument).unwrap().into_raw_fd();
            say(format!("alone={}", unsafe { libc::lockf(witness, libc::F_TLOCK, 0) } == 0));
        }
        // COUNT,LENGTH: numbered lines, in writes that ignore where lines end.
        "lines" => {
            for piece in super::numbered_lines(numbers[0] as usize, numbers[1] as usize).chunks(4096) {
                check(unsafe { libc::write(1, piece.as_ptr().cast(), piece.len()) } as i64);
            }
        }
        "babble" => while unsafe { libc::write(1, c"babble\n".as_ptr().cast(), 7) } > 0 {},
        _ => return false,
    }
    true
}

/// Steps that change this process.
fn act(verb: &str, argument: &str, numbers: &[i32]) -> bool {
    let each = |call: &dyn Fn(i32) -> i32| numbers.iter().for_each(|&number| check(call(number)));
    let limit = |resource, value| {
        check(unsafe { libc::setrlimit(resource, &libc::rlimit { rlim_cur: value, rlim_max: value }) })
    };
    match verb {
        "exit" => exit(numbers[0]),
        // Until the test sends a line, or is over.
        "hold" => {
            while unsafe { libc::read(0, [0_u8].as_mut_ptr().cast(), 1) } < 0
                && nix::errno::Errno::last_raw() == libc::EINTR
            {}
        }
        // For a process that must not take the lines that are meant for another.
        "linger" => drop(unsafe { libc::sleep(120) }),
        "raise" => each(&|signal| unsafe { libc::kill(libc::getpid(), signal) }),
        "block" if argument == "all" => drop(change_mask(libc::SIG_BLOCK, !(1 << (libc::SIGCHLD - 1)))),
        "block" => drop(change_mask(libc::SIG_BLOCK, numbers.iter().map(|signal| 1 << (signal - 1)).sum())),
        "ignore" => each(&|signal| unsafe { libc::signal(signal, libc::SIG_IGN) as i32 }),
        "close" => each(&|fd| unsafe { libc::close(fd) }),
        "non-blocking" => each(&|fd| unsafe { libc::fcntl(fd, libc::F_SETFL, libc::O_NONBLOCK) }),
        "close-above-2" => close_all(3..1024),
        // NUMBER,MODE,PATH
        "open" => {
            let [_, mode, path] = argument.splitn(3, ',').collect::<Vec<_>>()[..] else { panic!() };
            let file = fs::File::options()
                .read(mode.contains('r'))
                .append(mode.contains('w'))
                .create(mode.contains('w'))
                .open(path);
            place(file.unwrap().into_raw_fd(), numbers[0]);
        }
        // A pipe whose reader is gone, or a full one whose reader is our stdin.
        "broken-pipe" | "full-pipe" => {
            let (reader, writer) = unistd::pipe().unwrap();
            if verb == "full-pipe" {
                let capacity = unsafe { libc::fcntl(writer.as_raw_fd(), libc::F_GETPIPE_SZ) };
                unistd::write(&writer, &vec![0; capacity as usize]).unwrap();
                place(reader.into_raw_fd(), 0);
            }
            place(writer.into_raw_fd(), numbers[0]);
        }
        "copy" => check(unsafe { libc::dup2(numbers[0], numbers[1]) }),
        "umask" => drop(unsafe { libc::umask(u32::from_str_radix(argument, 8).unwrap()) }),
        "limit-file-size" => limit(libc::RLIMIT_FSIZE, numbers[0] as u64),
        "limit-descriptors" => limit(libc::RLIMIT_NOFILE, numbers[0] as u64),
        "limit-processes" => limit(libc::RLIMIT_NPROC, numbers[0] as u64),
        "own-pid-in" => unsafe { std::env::set_var(argument, unistd::getpid().to_string()) },
        "chdir" => unistd::chdir(argument).unwrap(),
        // SIZE,PATH
        "await-size" => super::eventually("the file has its size", || {
            fs::metadata(argument.split_once(',').unwrap().1).is_ok_and(|file| file.len() == numbers[0] as u64)
        }),
        "remove" => fs::remove_file(argument).unwrap(),
        "nap" => std::thread::sleep(std::time::Duration::from_millis(numbers[0] as u64)),
        // Any open of the file blocks until we exit, or for 45 s.
        "lease" => unsafe {
            libc::signal(libc::SIGIO, libc::SIG_IGN);
            check(libc::fcntl(fs::File::open(argument).unwrap().into_raw_fd(), libc::F_SETLEASE, libc::F_WRLCK));
        },
        "new-group" => check(unsafe { libc::setpgid(0, 0) }),
        "keep-capabilities" => nix::sys::prctl::set_keepcaps(true).unwrap(),
        "subreaper" => nix::sys::prctl::set_child_subreaper(true).unwrap(),
        "no-new-privileges" => nix::sys::prctl::set_no_new_privs().unwrap(),
        "orphans" => (0..numbers[0]).for_each(|_| match unsafe { libc::fork() } {
            0 => exit(unsafe { libc::fork() }.min(0)),
            child => check(unsafe { libc::waitpid(child, null_mut(), 0) }),
        }),
        // The process goes on in another thread, and shows as a zombie.
        "end-main-thread" => unsafe {
            std::thread::spawn(|| libc::sleep(120));
            libc::syscall(libc::SYS_exit, 0);
        },
        // Each process starts the next and exits, for ten seconds.
        "hop" => {
            let started = std::time::Instant::now();
            while started.elapsed().as_secs() < 10 && unsafe { libc::fork() } == 0 {}
            exit(0)
        }
        // `hidepid` hides such a process even from its own user.
        "undumpable" => nix::sys::prctl::set_dumpable(false).unwrap(),
        // Yama would otherwise let only its ancestors trace it. The call fails where there is no Yama.
        "traceable" => drop(unsafe { libc::prctl(libc::PR_SET_PTRACER, libc::PR_SET_PTRACER_ANY) }),
        "new-session" => check(unsafe { libc::setsid() }),
        "take-terminal" => check(unsafe { libc::ioctl(0, libc::TIOCSCTTY, 0) }),
        _ => return false,
    }
    true
}

fn close_all(numbers: std::ops::Range<i32>) {
    for fd in numbers {
        unsafe { libc::close(fd) };
    }
}

fn place(fd: i32, number: i32) {
    if fd != number {
        check(unsafe { libc::dup2(fd, number) });
        check(unsafe { libc::close(fd) });
    }
    check(unsafe { libc::fcntl(number, libc::F_SETFD, 0) });
}

/// Steps that build a container around this process.
fn confine(verb: &str, argument: &str, numbers: &[i32]) -> bool {
    let mount_at = |kind: &str, target: &str, flags, options: &str| {
        if mount(Some(kind), target, Some(kind), flags, Some(options)).is_err() {
            exit(UNSUPPORTED);
        }
    };
    match verb {
        "private-mounts" => enter(CloneFlags::CLONE_NEWNS),
        "private-network" => {
            enter(CloneFlags::CLONE_NEWNET);
            let socket = unsafe { libc::socket(libc::AF_INET, libc::SOCK_DGRAM | libc::SOCK_CLOEXEC, 0) };
            let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
            (request.ifr_name[0], request.ifr_name[1]) = (b'l' as _, b'o' as _);
            request.ifr_ifru.ifru_flags = libc::IFF_UP as i16;
            check(unsafe { libc::ioctl(socket, libc::SIOCSIFFLAGS, &request) });
            check(unsafe { libc::close(socket) });
        }
        // The remaining steps run as PID 1. This process stays outside, and exits as that one does.
        "pid-1" => {
            enter(CloneFlags::CLONE_NEWPID | CloneFlags::CLONE_NEWNS);
            if let ForkResult::Parent { child } = unsafe { unistd::fork() }.unwrap() {
                change_mask(libc::SIG_BLOCK, u64::MAX);
                close_all(0..64);
                let mut status = 0;
                unsafe { libc::waitpid(child.as_raw(), &mut status, 0) };
                exit(if libc::WIFEXITED(status) { libc::WEXITSTATUS(status) } else { 128 + libc::WTERMSIG(status) });
            }
            check(unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL) });
            mount_at("proc", "/proc", MsFlags::MS_NOSUID | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC, "");
        }
        // As `kubectl exec` does. The remaining steps run in that process's PID namespace.
        "join" => {
            for kind in ["user", "pid"].into_iter().skip(usize::from(unistd::geteuid().is_root())) {
                let namespace = fs::File::open(format!("/proc/{argument}/ns/{kind}")).unwrap();
                nix::sched::setns(namespace, CloneFlags::empty()).unwrap();
            }
            if unsafe { unistd::fork() }.unwrap().is_parent() {
                exit(unsafe { libc::wait(null_mut()) }.min(0));
            }
        }
        "tmpfs" => {
            let (target, options) = argument.split_once(',').unwrap_or((argument, ""));
            mount_at("tmpfs", target, MsFlags::empty(), options);
        }
        "hide-processes" => mount_at("proc", "/proc", MsFlags::empty(), &format!("hidepid={argument}")),
        // SOURCE,TARGET
        "bind" => {
            let (source, target) = argument.split_once(',').unwrap();
            mount(Some(source), target, None::<&str>, MsFlags::MS_BIND | MsFlags::MS_REC, None::<&str>).unwrap();
        }
        "overlay" => {
            mount_at("overlay", argument, MsFlags::empty(), "lowerdir=lower,upperdir=upper/files,workdir=upper/work")
        }
        "read-only" | "noexec" => {
            let flag = if verb == "noexec" { MsFlags::MS_NOEXEC } else { MsFlags::MS_RDONLY };
            let none = None::<&str>;
            mount(Some(argument), argument, none, MsFlags::MS_BIND, none).unwrap();
            let flags = MsFlags::MS_BIND | MsFlags::MS_REMOUNT | MsFlags::MS_NOSUID | MsFlags::MS_NODEV | flag;
            mount(none, argument, none, flags, none).unwrap();
        }
        "mkdir" => fs::create_dir_all(argument).unwrap(),
        "write" => argument.split_once('=').map(|(path, text)| fs::write(path, text).unwrap()).unwrap(),
        "chroot" => unistd::chroot(argument).and(unistd::chdir("/")).unwrap(),
        "drop-capability" => check(unsafe { libc::prctl(libc::PR_CAPBSET_DROP, numbers[0] as libc::c_ulong) }),
        "set-capability" => {
            // Version 2, effective, with NET_BIND_SERVICE permitted.
            let (value, path) = ([0x0200_0001_u32, 1 << 10, 0, 0, 0].map(u32::to_le), CString::new(argument).unwrap());
            if unsafe { libc::setxattr(path.as_ptr(), c"security.capability".as_ptr(), value.as_ptr().cast(), 20, 0) }
                < 0
            {
                exit(UNSUPPORTED);
            }
        }
        "unprivileged" if unistd::geteuid().is_root() => {
            unistd::setgroups(&[])
                .and(unistd::setgid(Gid::from_raw(65534)))
                .and(unistd::setuid(Uid::from_raw(65534)))
                .unwrap();
        }
        "unprivileged" => {}
        _ => return false,
    }
    true
}

/// Makes new namespaces, inside a user namespace unless we are root.
fn enter(namespaces: CloneFlags) {
    let (user, group) = (unistd::geteuid(), unistd::getegid());
    let attempt = || -> std::io::Result<()> {
        if !user.is_root() {
            unshare(CloneFlags::CLONE_NEWUSER)?;
            fs::write("/proc/self/setgroups", "deny")?;
            fs::write("/proc/self/uid_map", format!("0 {user} 1"))?;
            fs::write("/proc/self/gid_map", format!("0 {group} 1"))?;
        }
        unshare(namespaces)?;
        if namespaces.contains(CloneFlags::CLONE_NEWNS) {
            mount(None::<&str>, "/", None::<&str>, MsFlags::MS_REC | MsFlags::MS_PRIVATE, None::<&str>)?;
        }
        Ok(())
    };
    if attempt().is_err() {
        exit(UNSUPPORTED);
    }
}
