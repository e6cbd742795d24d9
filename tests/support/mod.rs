//! Runs the real binary in a directory of the test's own.
//!
//! FLOCKINIT_BIN names another binary than the one that cargo built. The tests of the export take the flockinit-export
//! beside it.

#![allow(unsafe_code, clippy::undocumented_unsafe_blocks, dead_code)]

mod exports;
mod flock;
mod logs;
mod name_server;
pub mod proc;
mod process;
mod programs;
mod puppet;
mod session;
mod trace;

use std::ffi::OsString;
use std::fs::{self, File, Permissions};
use std::io::Write;
use std::net::TcpListener;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{PermissionsExt, lchown, symlink};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU16, Ordering};
use std::sync::{LazyLock, RwLock};
use std::time::{Duration, Instant};

use nix::sys::statfs::{OVERLAYFS_SUPER_MAGIC, Statfs, TMPFS_MAGIC, statfs};
pub use process::*;
#[allow(unused_imports)]
pub use {exports::*, flock::*, logs::*, programs::*, session::*, trace::*};

/// How long an event may take before a test calls it a hang. Mutants hang often, so they get less.
pub static TIMEOUT: LazyLock<Duration> = LazyLock::new(|| {
    Duration::from_secs(std::env::var("FLOCKINIT_TEST_TIMEOUT").map_or(30, |seconds| seconds.parse().unwrap()))
});

/// A fork inherits files that another thread has open for writing, and then they cannot be executed.
static FORKING: RwLock<()> = RwLock::new(());

/// The file's name selects the command line, and tells wrappers from other programs. So one of another name is copied.
pub fn binary() -> PathBuf {
    static PATH: LazyLock<PathBuf> = LazyLock::new(|| {
        let named = std::env::var_os("FLOCKINIT_BIN").filter(|path| !path.is_empty());
        let path = fs::canonicalize(named.unwrap_or(env!("CARGO_BIN_EXE_flockinit").into()));
        let path = path.expect("FLOCKINIT_BIN names no file");
        if path.ends_with("flockinit") {
            return path;
        }
        let copy = Path::new(env!("CARGO_TARGET_TMPDIR")).join("flockinit");
        // A child writes it, so that no fork of ours has it open for writing.
        assert!(Command::new("install").args([&path, &copy]).status().unwrap().success());
        copy
    });
    PATH.clone()
}

/// It lies beside the init that it is to put into a root.
pub fn export_binary() -> PathBuf {
    binary().with_file_name("flockinit-export")
}

#[track_caller]
pub fn eventually(what: &str, mut is_true: impl FnMut() -> bool) {
    let deadline = Instant::now() + *TIMEOUT;
    while !is_true() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// Ends a test that this host cannot run, and says so. In CI, that is a failure.
#[macro_export]
macro_rules! require {
    ($is_available:expr, $what:expr) => {
        if !$is_available {
            return $crate::support::skip($what);
        }
    };
}

pub fn skip(missing: &str) {
    assert!(std::env::var("CI").as_deref() != Ok("true"), "this test needs {missing}");
    // Past the test runner's capture, which hides what a passing test prints.
    let _ =
        writeln!(std::io::stderr(), "SKIPPED {}: needs {missing}", std::thread::current().name().unwrap_or_default());
}

pub const NAMESPACES: &str = "root or unprivileged user namespaces";

pub const UNMOUNTED_DIRECTORY: &str = "a temporary directory on the root file system";

pub const AS_IF_UID_1234: &str = "strace -o trace -e inject=geteuid:retval=1234";

pub fn has_namespaces() -> bool {
    static ANSWER: LazyLock<bool> = LazyLock::new(|| Sandbox::new().can("private-network pid-1"));
    *ANSWER
}

pub const DISK: &str = "a temporary directory that is neither on tmpfs nor on an overlay";

pub fn has_disk() -> bool {
    Sandbox::on_disk_if_possible().is_some()
}

pub fn has_strace() -> bool {
    static ANSWER: LazyLock<bool> =
        LazyLock::new(|| has_program("strace") && Sandbox::new().run("strace -o trace puppet").status == 0);
    *ANSWER
}

pub fn has_ipv6() -> bool {
    TcpListener::bind("[::1]:0").is_ok()
}

pub fn find_program(name: &str) -> Option<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH")?).map(|directory| directory.join(name)).find(|path| path.is_file())
}

pub fn has_program(name: &str) -> bool {
    find_program(name).is_some()
}

pub fn is_root() -> bool {
    nix::unistd::geteuid().is_root()
}

/// A loopback port below the range from which the kernel picks, and that no other test is given.
pub fn free_port() -> u16 {
    static GIVEN: AtomicU16 = AtomicU16::new(0);
    let next = || 12_000 + (std::process::id() % 300) as u16 * 60 + GIVEN.fetch_add(1, Ordering::Relaxed);
    // A child that another test is forking would keep our trial socket open, and so the port in use.
    let _no_forks = FORKING.write().unwrap();
    std::iter::repeat_with(next).find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).unwrap()
}

pub fn numbered_lines(count: usize, length: usize) -> Vec<u8> {
    (0..count).flat_map(|number| format!("{number:08}{}\n", "x".repeat(length - 9)).into_bytes()).collect()
}

/// A program that we are compared with, if this variable names one.
pub fn reference_in(variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable).filter(|path| !path.is_empty()).map(PathBuf::from)
}

/// The value of `--run-before` or `exec:` that makes the puppet perform these steps.
pub fn helper_for(steps: &str) -> String {
    format!("{} --puppet {steps}", std::env::current_exe().unwrap().display())
}

pub fn set_window_size(terminal: &File, rows: u16, columns: u16) {
    let size = libc::winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
    assert_eq!(unsafe { libc::ioctl(terminal.as_raw_fd(), libc::TIOCSWINSZ, &size) }, 0);
}

pub fn json_objects(lines: &str) -> Vec<serde_json::Value> {
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Where the tests themselves run in a container, each lock draws a warning about that.
fn without_host_warnings(stderr: String) -> String {
    let about_host = format!("the lock {}", std::env::temp_dir().display());
    let is_about_host =
        |line: &str| line.contains("overlay root") && (line.contains(&about_host) || !line.contains("the lock /"));
    stderr.split_inclusive('\n').filter(|line| !is_about_host(line)).collect()
}

pub struct Sandbox(tempfile::TempDir);

impl Sandbox {
    pub fn new() -> Self {
        Self::within(&std::env::temp_dir()).unwrap()
    }

    /// For a test that has asked `has_disk`.
    pub fn on_disk() -> Self {
        Self::on_disk_if_possible().expect(DISK)
    }

    /// `--revision` refuses tmpfs and a container's own root, and the usual directory may be on either.
    fn on_disk_if_possible() -> Option<Self> {
        let is_forgetful = |system: Statfs| [TMPFS_MAGIC, OVERLAYFS_SUPER_MAGIC].contains(&system.filesystem_type());
        let usual = std::env::temp_dir();
        let parents = [&usual, Path::new("/var/tmp"), Path::new(env!("CARGO_TARGET_TMPDIR"))];
        parents.into_iter().filter(|parent| statfs(*parent).map(is_forgetful) == Ok(false)).find_map(Self::within)
    }

    /// An export takes no library from a mount, and the usual directory may be one.
    pub fn outside_mounts() -> Option<Self> {
        let table = fs::read_to_string("/proc/self/mountinfo").unwrap();
        let points = || table.lines().filter_map(|line| line.split(' ').nth(4));
        let is_mounted =
            |parent: &Path| points().any(|point| !["/", "/var"].contains(&point) && parent.starts_with(point));
        let usual = std::env::temp_dir();
        [&usual, Path::new("/var/tmp")].into_iter().filter(|parent| !is_mounted(parent)).find_map(Self::within)
    }

    fn within(parent: &Path) -> Option<Self> {
        let directory = tempfile::Builder::new().prefix("flockinit-test-").tempdir_in(parent).ok()?;
        fs::set_permissions(&directory, Permissions::from_mode(0o777)).unwrap();
        symlink(binary(), directory.path().join("flock")).unwrap();
        Some(Self(directory))
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    /// Splits a line into words, which 'single quotes' keep together. `flockinit`, `flockinit-export`,
    /// `flock` and `puppet` stand for those programs, `~` for this directory, and leading `NAME=value` words
    /// set variables.
    pub fn command(&self, line: &str) -> Command {
        let line = line.replace('~', self.0.path().to_str().unwrap());
        let words = line.split('\'').enumerate().flat_map(|(index, part)| {
            if index % 2 == 1 { vec![part] } else { part.split(' ').filter(|word| !word.is_empty()).collect() }
        });
        let words: Vec<&str> = words.collect();
        let (variables, words) = words.split_at(words.iter().take_while(|word| word.contains('=')).count());
        let mut words = words.iter().flat_map(|&word| -> Vec<OsString> {
            match word {
                "flockinit" => vec![binary().into()],
                "flockinit-export" => vec![export_binary().into()],
                "flock" => vec![self.path("flock").into()],
                "puppet" => vec![std::env::current_exe().unwrap().into(), "--puppet".into()],
                _ => vec![word.into()],
            }
        });
        let mut command = Command::new(words.next().unwrap());
        command.args(words).current_dir(&self.0).env_remove("FLOCKINIT_LOG").env_remove("FLOCKINIT_TIMEOUT");
        command.envs(variables.iter().map(|variable| variable.split_once('=').unwrap()));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        // Whatever started the tests may have left signals ignored or blocked, and descriptors open.
        unsafe {
            command.pre_exec(|| {
                for signal in 1..=64 {
                    libc::syscall(libc::SYS_rt_sigaction, signal, &[0_u64; 4], 0_usize, 8_usize);
                }
                libc::syscall(libc::SYS_rt_sigprocmask, libc::SIG_SETMASK, &0_u64, 0_usize, 8_usize);
                for fd in 3..256 {
                    libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC);
                }
                libc::umask(0o022);
                Ok(())
            })
        };
        command
    }

    pub fn start(&self, line: &str) -> Process {
        spawn(self.command(line).process_group(0))
    }

    #[track_caller]
    pub fn run(&self, line: &str) -> Outcome {
        self.start(line).finish()
    }

    /// Starts a line, and waits until the puppet in it says `ready`.
    #[track_caller]
    pub fn ready(&self, line: &str) -> Process {
        let mut process = self.start(line);
        process.stdout.expect("ready\n");
        process
    }

    /// Starts a line, and waits until flockinit says that it waits.
    #[track_caller]
    pub fn waiting(&self, line: &str) -> Process {
        let mut process = self.start(line);
        process.stderr.expect("waiting for");
        process
    }

    /// Makes every open of a file block, until the returned process is dropped.
    pub fn lease(&self, name: &str) -> Process {
        self.ready(&format!("puppet lease:{name} say:ready hold"))
    }

    /// Whether this host lets the puppet perform these steps.
    pub fn can(&self, steps: &str) -> bool {
        self.run(&format!("puppet {steps}")).status != puppet::UNSUPPORTED
    }

    /// Takes an exclusive lock with the system call itself.
    pub fn hold(&self, name: &str) -> HeldLock {
        let file = File::open(self.path(name)).or_else(|_| File::create(self.path(name))).unwrap();
        file.lock().unwrap();
        HeldLock(file)
    }

    pub fn is_locked(&self, name: &str) -> bool {
        let file = File::open(self.path(name)).unwrap();
        file.try_lock().map(|()| HeldLock(file)).is_err()
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>, mode: u32) {
        let _no_forks = FORKING.write().unwrap();
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
        self.chmod(name, mode);
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Waits until a file has exactly this content.
    #[track_caller]
    pub fn await_content(&self, name: &str, content: &str) {
        let has_it = || fs::read_to_string(self.path(name)).is_ok_and(|found| found == content);
        eventually(&format!("{name} has {content:?}"), has_it);
    }

    pub fn exists(&self, name: &str) -> bool {
        self.path(name).symlink_metadata().is_ok()
    }

    pub fn mkdir(&self, name: &str, mode: u32) {
        fs::create_dir_all(self.path(name)).unwrap();
        self.chmod(name, mode);
    }

    pub fn mkfifo(&self, name: &str) {
        nix::unistd::mkfifo(&self.path(name), nix::sys::stat::Mode::S_IRWXU).unwrap();
    }

    pub fn link(&self, name: &str, target: impl AsRef<Path>) {
        symlink(target, self.path(name)).unwrap();
    }

    pub fn chmod(&self, name: &str, mode: u32) {
        fs::set_permissions(self.path(name), Permissions::from_mode(mode)).unwrap();
    }

    /// Makes a file another user's for a line that starts with the returned words. Without root, strace makes us
    /// seem to be someone else, and then all our files are another's.
    pub fn give_away(&self, name: &str) -> &'static str {
        if is_root() {
            lchown(self.path(name), Some(1234), None).unwrap();
            ""
        } else {
            AS_IF_UID_1234
        }
    }

    pub fn mode(&self, name: &str) -> u32 {
        fs::metadata(self.path(name)).unwrap().permissions().mode() & 0o7777
    }

    /// Each file's name, mode and content.
    pub fn snapshot(&self) -> Vec<String> {
        describe(self.0.path(), "")
    }

    /// The names in a directory, sorted.
    pub fn list(&self, name: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(name)).unwrap();
        let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// Copies both programs into a directory, as `init` and `app`, for another root or another user.
    pub fn copy_programs(&self, directory: &str) {
        for (name, source) in [("init", binary()), ("app", std::env::current_exe().unwrap())] {
            self.write(&format!("{directory}/{name}"), fs::read(source).unwrap(), 0o755);
        }
    }
}

fn describe(directory: &Path, prefix: &str) -> Vec<String> {
    let mut lines = Vec::new();
    for entry in fs::read_dir(directory).unwrap().map(Result::unwrap) {
        let (name, file) = (format!("{prefix}/{}", entry.file_name().display()), entry.metadata().unwrap());
        lines.push(format!("{name} {:o} {:?}", file.permissions().mode(), fs::read_to_string(entry.path()).ok()));
        // cp can copy a tree into itself until the path is too long to open.
        if file.is_dir() && name.len() < 1000 {
            lines.extend(describe(&entry.path(), &name));
        }
    }
    lines.sort();
    lines
}

pub fn spawn(command: &mut Command) -> Process {
    let _forking = FORKING.read().unwrap();
    Process::new(command.spawn().unwrap())
}

pub struct HeldLock(File);

impl Drop for HeldLock {
    /// Closing would not do: another test's fork may have a copy of the descriptor.
    fn drop(&mut self) {
        self.0.unlock().unwrap();
    }
}
