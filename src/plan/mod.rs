//! What a command line asks for, as plain data. Nothing here says which command line it was.

mod redacted;
mod url;

use std::ffi::OsString;
use std::os::fd::RawFd;
use std::path::{Path, PathBuf};
use std::time::Duration;

use libc::{SIGINT, SIGTERM};
use nix::sys::socket::UnixAddr;

use crate::os::sockets::Port;
use crate::report::{MessageFormat, Subject};
use crate::sys::signal::{Signal, SignalSet};

pub use redacted::Redacted;
pub use url::{Scheme, Server, Url, address_in, port_number, split_port};

/// The signals that always ask for a stop.
pub const STOP_SIGNALS: SignalSet = SignalSet::of(SIGTERM).with(SIGINT);

pub enum Request {
    Run(Box<Plan>),
    /// Say whether this plan would start its command.
    DryRun(Box<Plan>),
    Check(Command),
    Started,
    Standby,
    /// One try of each. All must succeed within this time.
    Probe(Vec<Dependency>, Duration),
    /// Say who holds this lock.
    Status(PathBuf, MessageFormat),
    Install(PathBuf),
    Print(String),
}

/// The default one has no wait, no lock and nothing to do.
#[derive(Default)]
pub struct Plan {
    pub waiting: Waiting,
    pub dependencies: Vec<Dependency>,
    pub lock: Option<Lock>,
    pub free_ports: Vec<Port>,
    pub steps: Vec<Step>,
    /// Words the lines for stdout that tell how long the lock took and which command is run.
    pub verbose_lines: Option<fn(Duration, Option<&Command>) -> String>,
    pub job: Job,
}

impl Plan {
    pub fn lock_path(&self) -> Option<&Path> {
        self.lock.as_ref()?.path()
    }

    pub fn revision(&self) -> Option<&Revision> {
        self.lock.as_ref()?.revision.as_ref()
    }

    /// The command, if it can be checked before a wait. A step may provide it, and an env file may change PATH.
    pub fn command_to_check(&self) -> Option<&Command> {
        let is_final = |command: &&Command| command.env_files.is_empty() || command.name().is_absolute();
        self.job.command().filter(|command| self.waiting.checks_command && self.steps.is_empty() && is_final(command))
    }
}

#[derive(Clone, Copy, Default)]
pub struct Waiting {
    /// `None` is no limit, and zero allows no waiting at all.
    pub timeout: Option<Duration>,
    pub conflict_status: u8,
    pub signals: WaitSignals,
    /// Whether to leave our process name alone, and not show the wait in it.
    pub keeps_process_name: bool,
    /// Whether to check the command before the wait for the lock, and to have its file read ahead during a wait.
    pub checks_command: bool,
}

/// What signals do before the command has started.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum WaitSignals {
    /// These end us with status 128+n, and the others are held back.
    EndedBy(SignalSet),
    /// All are held back, and then forwarded. This suits a plan that never waits.
    #[default]
    HeldForCommand,
    /// Each does to us what it would do to any program.
    Untouched,
}

impl WaitSignals {
    pub const USUAL_ENDINGS: SignalSet = STOP_SIGNALS.with(libc::SIGHUP).with(libc::SIGQUIT);
}

pub struct Dependency {
    /// For messages. It has no query, and of a helper only the program.
    pub name: String,
    pub endpoint: Endpoint,
}

pub enum Endpoint {
    File(PathBuf),
    NonEmptyFile(PathBuf),
    Unix(PathBuf, Box<UnixAddr>),
    Tcp(Server),
    Http(Url),
    Exec(Command),
}

impl Endpoint {
    pub fn path(&self) -> Option<&Path> {
        if let Self::File(path) | Self::NonEmptyFile(path) | Self::Unix(path, _) = self { Some(path) } else { None }
    }
}

pub struct Lock {
    pub target: LockTarget,
    pub kind: LockKind,
    /// An fcntl lock on these bytes, in place of flock(2).
    pub range: Option<ByteRange>,
    /// Whether to open the file for writing and try again if the lock call asks for that, as NFS does.
    pub reopen_for_writing: bool,
    pub command_inherits: bool,
    /// Whether to make sure, as far as we can, that no other container holds it too. flock(1) does not.
    pub guards_containers: bool,
    /// The name under which to record ourselves as the holder.
    pub holder: Option<Vec<u8>>,
    pub revision: Option<Revision>,
}

pub struct Revision {
    /// From 1.
    pub number: i64,
    /// How long it must be ready without a break before it becomes the current one.
    pub trial: Duration,
    /// It is ready while all of these pass.
    pub checks: Vec<Dependency>,
    /// How long it may be unready in all. Never zero.
    pub ready_timeout: Duration,
}

impl Lock {
    pub fn path(&self) -> Option<&Path> {
        if let LockTarget::Path(path, _) = &self.target { Some(path) } else { None }
    }
}

pub enum LockTarget {
    Path(PathBuf, Creation),
    Descriptor(RawFd),
}

#[derive(Clone, Copy)]
pub enum Creation {
    /// With exactly this mode, and never through a dangling symlink.
    Exact(u32),
    /// As open(2) does it: 0666 less the umask, wherever a symlink leads.
    Ordinary,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum LockKind {
    #[default]
    Exclusive,
    Shared,
    Unlock,
}

#[derive(Clone, Copy, Default)]
pub struct ByteRange {
    pub start: i64,
    pub length: i64,
}

/// Something to do with the lock held, before the command starts.
pub struct Step {
    /// The option and its value, less a helper's arguments.
    pub text: String,
    pub action: StepAction,
}

pub enum StepAction {
    MakeDirectory(PathBuf),
    Touch(PathBuf),
    ChangeMode(NewMode, PathBuf),
    Copy(CopyStep),
    Remove(PathBuf),
    Run(Command),
}

#[derive(Clone, Copy)]
pub struct NewMode {
    pub bits: u32,
    /// As with chmod(1), a directory keeps its set-ID bits unless the mode has five digits.
    pub is_exact: bool,
}

pub struct CopyStep {
    pub source: PathBuf,
    pub destination: PathBuf,
    pub condition: CopyCondition,
}

#[derive(Clone, Copy, PartialEq)]
pub enum CopyCondition {
    Always,
    SourceExists,
    DestinationIsAbsent,
}

/// A file that gives the command variables.
pub enum EnvSource {
    File(PathBuf),
    OptionalFile(PathBuf),
    /// The file's content is the value of this variable.
    Value(Vec<u8>, PathBuf),
}

impl EnvSource {
    pub fn path(&self) -> &Path {
        let (Self::File(path) | Self::OptionalFile(path) | Self::Value(_, path)) = self;
        path
    }

    /// In `KEY=secret`, a value stands where a path should. Few values start with a slash.
    pub fn subject(&self) -> Subject {
        match self {
            Self::Value(_, path) if path.is_relative() => Subject::Hidden(path.clone()),
            _ => Subject::File(self.path().into()),
        }
    }
}

#[derive(Default)]
pub enum Job {
    /// Exit 0. A lock on a descriptor that our caller shares with us stays with the caller.
    #[default]
    Nothing,
    Pause(Pause),
    /// Become the command, with its output appended to this log.
    Exec(Command, Option<PathBuf>),
    /// Start the command and wait for it, without the duties of an init.
    Await(Command),
    Supervise(Command, Box<Supervision>),
}

/// Reap until a stop signal comes.
pub struct Pause {
    pub parentage: Parentage,
    pub stop_signals: SignalSet,
    /// Whether to close the files that we were started with too, and not only the sockets and pipes.
    pub closes_inherited_files: bool,
}

impl Job {
    /// A request to do this at once, with no wait and no lock.
    pub fn into_request(self) -> Request {
        Request::Run(Box::new(Plan { job: self, ..Plan::default() }))
    }

    pub fn parentage(&self) -> Parentage {
        match self {
            Self::Pause(pause) => pause.parentage,
            Self::Supervise(_, supervision) => supervision.parentage,
            Self::Nothing | Self::Exec(..) | Self::Await(_) => Parentage::default(),
        }
    }

    pub fn command(&self) -> Option<&Command> {
        match self {
            Self::Nothing | Self::Pause(..) => None,
            Self::Exec(command, _) | Self::Await(command) | Self::Supervise(command, _) => Some(command),
        }
    }

    pub fn log_path(&self) -> Option<&Path> {
        match self {
            Self::Exec(_, path) => path.as_deref(),
            Self::Supervise(_, supervision) => supervision.log.as_ref().map(|log| log.path.as_path()),
            Self::Nothing | Self::Pause(..) | Self::Await(_) => None,
        }
    }
}

/// The command, or a helper.
#[derive(Default)]
pub struct Command {
    /// Never empty. A first word without a slash is looked for in PATH.
    pub words: Vec<OsString>,
    /// The lock path that came before it, if an error should ask whether that was the program.
    pub after_lock: Option<PathBuf>,
    /// Do as execvp does, and hand a file of no known format to /bin/sh.
    pub shell_fallback: bool,
    /// Start it with SIGCHLD's default action, even if we were started with it ignored.
    pub reset_sigchld: bool,
    /// Start it with no signal blocked, whatever mask we were started with.
    pub unblocks_signals: bool,
    pub stdin_is_empty: bool,
    pub stderr_joins_stdout: bool,
    pub env_files: Vec<EnvSource>,
    pub umask: Option<u32>,
    pub niceness_adjustment: Option<i32>,
    pub io_priority: Option<IoPriority>,
}

impl Command {
    pub fn new(words: Vec<OsString>) -> Self {
        Self { words, ..Self::default() }
    }

    pub fn name(&self) -> &Path {
        Path::new(&self.words[0])
    }
}

/// A class and a level, as ioprio_set(2) numbers them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct IoPriority {
    pub class: u8,
    pub level: u8,
}

/// Whose parent we become, and what we do when our own parent dies.
#[derive(Clone, Copy, Default)]
pub struct Parentage {
    pub adopts_orphans: bool,
    pub announces_reaped_orphans: bool,
    pub parent_death_signal: Option<Signal>,
}

#[derive(Default)]
pub struct Supervision {
    pub parentage: Parentage,
    pub grouping: Grouping,
    /// Later entries win. A target of 0 drops the signal.
    pub rewrites: Vec<(Signal, Signal)>,
    pub suspension: Suspension,
    /// Signals that are to count as TERM does.
    pub chosen_stop_signals: SignalSet,
    pub stop_delay: Option<Duration>,
    pub kill_after: Option<Duration>,
    pub max_runtime: Option<Duration>,
    pub unlock_port: Option<Port>,
    pub drain: DrainPolicy,
    pub successful_statuses: Vec<u8>,
    /// Whether to say what is odd about the command's end: a signal that did not come through us, its log's
    /// last lines if it failed, and the processes that it left.
    pub explains_end: bool,
    pub log: Option<Log>,
}

impl Supervision {
    /// The signal that we send when we receive this one, or `None` if it is dropped.
    pub fn rewrite(&self, received: Signal) -> Option<Signal> {
        let sent = self.rewrites.iter().rfind(|(from, _)| *from == received).map_or(received, |(_, to)| *to);
        (sent != 0).then_some(sent)
    }

    pub fn stop_signals(&self) -> SignalSet {
        STOP_SIGNALS.union(self.chosen_stop_signals)
    }

    /// A signal counts if it is a stop signal before or after it is rewritten, unless it is dropped.
    pub fn is_stop_request(&self, received: Signal) -> bool {
        let stop_signals = self.stop_signals();
        self.rewrite(received).is_some_and(|sent| stop_signals.contains(received) || stop_signals.contains(sent))
    }

    /// Whether we may have to end the command ourselves, and so must be able to find its descendants.
    pub fn may_end_command(&self) -> bool {
        self.max_runtime.is_some() || self.kill_after.is_some()
    }
}

/// Which process group the command is in, and who gets the signals that we forward.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Grouping {
    /// It stays in our group, and it alone gets them.
    #[default]
    Shared,
    /// It has a group of its own, but it alone gets them.
    OwnGroup,
    /// It has a group of its own, which gets them.
    SignalledGroup,
    /// It has a session of its own, whose first group gets them.
    SignalledSession,
}

impl Grouping {
    /// A session of its own does not count, because that has no use for our terminal.
    pub fn has_own_group(self) -> bool {
        matches!(self, Self::OwnGroup | Self::SignalledGroup)
    }

    pub fn signals_group(self) -> bool {
        matches!(self, Self::SignalledGroup | Self::SignalledSession)
    }
}

/// When the supervisor stops itself, so that a shell sees its job stop.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Suspension {
    /// Once job control has stopped the command.
    #[default]
    WithCommand,
    /// As soon as it has forwarded TSTP, TTIN or TTOU.
    OnSignal,
}

/// What happens to the processes that are left when the command exits.
#[derive(Clone, Copy)]
pub struct DrainPolicy {
    /// How long they get between TERM and KILL.
    pub timeout: Duration,
    pub announces_kill: bool,
    /// The command's group gets TERM even if we are not PID 1.
    pub terminates_group: bool,
    /// TERM is followed by CONT, since a stopped process would not act on it.
    pub continues_stopped: bool,
    /// The drain begins only once they have closed the log's pipe, or a stop is requested.
    pub awaits_end_of_output: bool,
}

impl DrainPolicy {
    pub const USUAL: Self = Self {
        timeout: Duration::from_secs(5),
        announces_kill: true,
        terminates_group: false,
        continues_stopped: true,
        awaits_end_of_output: false,
    };
}

impl Default for DrainPolicy {
    fn default() -> Self {
        Self::USUAL
    }
}

pub struct Log {
    pub path: PathBuf,
    /// `None` if the command writes to the file itself.
    pub pump: Option<PumpOptions>,
}

/// The log features that need a process between the command and the file.
#[derive(Clone, Copy, Default)]
pub struct PumpOptions {
    pub also_stdout: bool,
    pub size_limit: Option<u64>,
    pub age_limit: Option<Duration>,
    pub count_limit: Option<usize>,
    pub sync_interval: Option<Duration>,
    /// Whether files named like `app-20260131-235959.log` count as rotated files of `app.log` too.
    pub prunes_dashed_names: bool,
}
