//! Our own options.

use crate::cli::grammar::Need::{self, Command, ExclusiveLock, Lock, LogFile, Revision, Run, Supervisor};
use crate::cli::grammar::{BOOL, Table, row};

#[derive(Clone, Copy, PartialEq)]
pub enum Key {
    Exclusive,
    Shared,
    NoLock,
    Close,
    LockMode,
    Holder,
    Revision,
    Trial,
    Ready,
    ReadyTimeout,
    Nonblock,
    Timeout,
    ConflictExitCode,
    WaitFor,
    WaitPortFree,
    Mkdir,
    Touch,
    Chmod,
    Copy,
    CopyIfExists,
    CopyIfAbsent,
    Remove,
    RunBefore,
    NoFork,
    SearchPath,
    EnvFile,
    EnvFileIfExists,
    EnvFromFile,
    Umask,
    Nice,
    Ionice,
    StopSignal,
    StopDelay,
    KillAfter,
    MaxRuntime,
    DrainTimeout,
    UnlockOnPortFree,
    SignalGroup,
    Subreaper,
    ParentDeathSignal,
    Rewrite,
    RemapExit,
    LogFile,
    AlsoStdout,
    RedirectStderr,
    LogFileSize,
    LogFileAge,
    LogFileCount,
    Verbose,
    Quiet,
    LoggingFormat,
    TerminationLog,
    Pause,
    NoCommand,
    DryRun,
    Check,
    Started,
    Standby,
    Probe,
    Status,
    Install,
    ShortHelp,
    Help,
    Version,
    Licenses,
}

/// `--pause` is a supervisor with no command, and `-F` has a command with no supervisor.
const SUPERVISED: &[Need] = &[Supervisor, Command];
const PUMP: &[Need] = &[Supervisor, Command, LogFile];

#[rustfmt::skip]
pub const TABLE: Table<Key> = Table {
    name: "flockinit",
    about: "Take a flock(2) lock, then run a program, as a correct PID 1 or by exec",
    usage: "\
flockinit [OPTIONS] LOCK [--] COMMAND [ARG...]
flockinit [OPTIONS] --no-lock [--] COMMAND [ARG...]
flockinit [OPTIONS] --pause [LOCK]
flockinit [OPTIONS] --no-command [LOCK]
flockinit --check COMMAND | --started | --standby | --probe WHAT | --status LOCK | --install PATH",
    allows_abbreviations: false,
    one_dash_prefixes: &["-log-file", "-also-stdout", "-redirect-stderr"],
    groups: &[
    ("The lock", &[
        row(Key::Exclusive, &["-x", "--exclusive"], "", &[Lock], "Take an exclusive lock (default)"),
        row(Key::Shared, &["-s", "--shared"], "", &[Lock], "Take a shared lock"),
        row(Key::NoLock, &["--no-lock"], "", &[Run], "Take no lock"),
        row(Key::Close, &["-o", "--close"], "", &[Supervisor, Command, Lock], "Only the supervisor holds the lock"),
        row(Key::LockMode, &["--lock-mode"], "OCTAL", &[Lock], "Mode of a new lock file (default 0600)"),
        row(Key::Holder, &["--holder"], "NAME", &[Supervisor, Lock, ExclusiveLock], "Record NAME in LOCK.holder, for waiters and --status"),
        row(Key::Revision, &["--revision"], "N", &[Supervisor, Command, Lock, ExclusiveLock], "Never run once a higher revision has passed its trial"),
        row(Key::Trial, &["--trial"], "DURATION", &[Revision], "How long a new revision must be ready to pass (default 10m)"),
        row(Key::Ready, &["--ready"], "WHAT", &[Revision], "Check that a revision is ready, as --probe would").with_secret_value(),
        row(Key::ReadyTimeout, &["--ready-timeout"], "DURATION", &[Revision], "Stop a revision that is unready this long (default 2m)"),
    ]),
    ("Waiting", &[
        row(Key::Nonblock, &["-n", "--nonblock"], "", &[Run], "Fail at once instead of waiting"),
        row(Key::Timeout, &["-w", "--timeout", "--wait"], "DURATION", &[Run], "Give up waiting after this long"),
        row(Key::ConflictExitCode, &["-E", "--conflict-exit-code"], "N", &[Run], "Status on conflict or timeout (default 1)"),
        row(Key::WaitFor, &["--wait-for"], "WHAT", &[Run], "Wait for file:, nonempty:, unix:, tcp:, http(s):// or exec:").with_secret_value(),
        row(Key::WaitPortFree, &["--wait-port-free"], "PORT,...", &[Run], "With the lock, wait until TCP ports are free"),
    ]),
    ("Steps, in the order given, with the lock held", &[
        row(Key::Mkdir, &["--mkdir"], "PATH", &[Run], "Make a directory and its parents"),
        row(Key::Touch, &["--touch"], "PATH", &[Run], "Create a file if it is absent"),
        row(Key::Chmod, &["--chmod"], "MODE:PATH", &[Run], "Give a file an octal mode"),
        row(Key::Copy, &["--copy"], "SOURCE:DEST", &[Run], "Copy a file, atomically, or a directory"),
        row(Key::CopyIfExists, &["--copy-if-exists"], "SOURCE:DEST", &[Run], "Copy, unless SOURCE is absent"),
        row(Key::CopyIfAbsent, &["--copy-if-absent"], "SOURCE:DEST", &[Run], "Copy, unless DEST exists"),
        row(Key::Remove, &["--remove"], "PATH", &[Run], "Remove a file, link or socket"),
        row(Key::RunBefore, &["--run-before"], "WORDS", &[Run], "Run 'PROGRAM ARG...' to its end").with_secret_value(),
    ]),
    ("The command", &[
        row(Key::NoFork, &["-F", "--no-fork", "--exec"], "", &[Command], "Become the command instead of supervising it"),
        row(Key::SearchPath, &["--search-path"], "", &[Command], "Allow a bare or relative COMMAND"),
        row(Key::EnvFile, &["--env-file"], "PATH", &[Command], "Add variables from KEY=VALUE lines"),
        row(Key::EnvFileIfExists, &["--env-file-if-exists"], "PATH", &[Command], "Add variables, unless PATH is absent"),
        row(Key::EnvFromFile, &["--env-from-file"], "KEY=PATH", &[Command], "Set a variable to a file's content").with_secret_value(),
        row(Key::Umask, &["--umask"], "OCTAL", &[Command], "Set the command's umask"),
        row(Key::Nice, &["--nice"], "N", &[Command], "Add N to the command's niceness"),
        row(Key::Ionice, &["--ionice"], "CLASS[:LEVEL]", &[Command], "Set the command's I/O priority, as in best-effort:0"),
    ]),
    ("Stopping", &[
        row(Key::StopSignal, &["--stop-signal"], "SIG", &[Run], "Take SIG as a stop request, like TERM and INT"),
        row(Key::StopDelay, &["--stop-delay"], "DURATION", SUPERVISED, "Pass the first stop request on after this long"),
        row(Key::KillAfter, &["--kill-after"], "DURATION", SUPERVISED, "Send KILL this long after a stop request"),
        row(Key::MaxRuntime, &["--max-runtime"], "DURATION", SUPERVISED, "Stop the command after this long; exit 124"),
        row(Key::DrainTimeout, &["--drain-timeout"], "DURATION", SUPERVISED, "Time for left-over processes to end (default 5s)"),
        row(Key::UnlockOnPortFree, &["--unlock-on-port-free"], "PORT", &[Supervisor, Command, Lock], "After a stop request, unlock once PORT is free"),
    ]),
    ("Supervising", &[
        row(Key::SignalGroup, &["-g", "--signal-group"], "", SUPERVISED, "Give the command a process group, and signal that"),
        row(Key::Subreaper, &["--subreaper"], "", &[Supervisor], "Adopt and reap orphans when not PID 1"),
        row(Key::ParentDeathSignal, &["--parent-death-signal"], "SIG", &[Supervisor], "Act as if sent SIG when the parent process dies"),
        row(Key::Rewrite, &["--rewrite"], "FROM:TO", SUPERVISED, "Forward signal FROM as TO; 0 drops it"),
        row(Key::RemapExit, &["--remap-exit"], "CODE", SUPERVISED, "Exit 0 when the command's status is CODE"),
    ]),
    ("The log", &[
        row(Key::LogFile, &["--log-file"], "PATH", &[Command], "Append the command's output to a file"),
        row(Key::AlsoStdout, &["--also-stdout"], BOOL, PUMP, "Copy the log to stdout too (default false)"),
        row(Key::RedirectStderr, &["--redirect-stderr"], BOOL, &[Run], "Include stderr in the log (default true)"),
        row(Key::LogFileSize, &["--log-file-size"], "SIZE", PUMP, "Rotate the log at this size, such as 100Mi"),
        row(Key::LogFileAge, &["--log-file-age"], "DURATION", PUMP, "Remove rotated logs older than this"),
        row(Key::LogFileCount, &["--log-file-count"], "N", PUMP, "Keep only the newest N rotated logs"),
    ]),
    ("Messages", &[
        row(Key::Verbose, &["-v", "--verbose"], "", &[], "Print more messages"),
        row(Key::Quiet, &["-q", "--quiet"], "", &[], "Print errors only"),
        row(Key::LoggingFormat, &["--logging-format"], "FORMAT", &[], "text (default) or json"),
        row(Key::TerminationLog, &["--termination-log"], "PATH", &[], "Also write a fatal message to this file"),
    ]),
    ("Other forms", &[
        row(Key::Pause, &["--pause"], "", &[Supervisor], "Run nothing, reap, and exit 0 on a stop request"),
        row(Key::NoCommand, &["--no-command"], "", &[Run], "Wait, lock, do the steps, and exit 0"),
        row(Key::DryRun, &["--dry-run"], "", &[Run], "Say whether this line would start, and change nothing"),
        row(Key::Check, &["--check"], "", &[Run], "Say whether COMMAND could start"),
        row(Key::Started, &["--started"], "", &[Run], "Exit 1 while a flockinit in this container waits"),
        row(Key::Standby, &["--standby"], "", &[Run], "Exit 0 if the old revision may be stopped"),
        row(Key::Probe, &["--probe"], "WHAT", &[Run], "Try once what --wait-for would wait for").with_secret_value(),
        row(Key::Status, &["--status"], "LOCK", &[Run], "Say who holds LOCK"),
        row(Key::Install, &["--install"], "PATH", &[Run], "Copy this program to PATH"),
        row(Key::ShortHelp, &["-h"], "", &[], "Print a summary"),
        row(Key::Help, &["--help"], "", &[], "Print every option, with examples and exit statuses"),
        row(Key::Version, &["-V", "--version"], "", &[], "Print the version"),
        row(Key::Licenses, &["--licenses"], "", &[], "Print the copyright notices and licence names"),
    ]),
],
};

/// What `-h` prints below the line that says what we are.
pub const SUMMARY: &str = "\
Usage: flockinit [OPTIONS] LOCK [--] COMMAND [ARG...]
       flockinit [OPTIONS] --no-lock [--] COMMAND [ARG...]
       flockinit --status LOCK | --standby | --started | --probe WHAT

Main options:
  -n, --nonblock               Fail at once instead of waiting
  -w, --timeout <DURATION>     Give up waiting after this long
  -s, --shared                 Take a shared lock
  -F, --no-fork                Become the command instead of supervising it
      --holder <NAME>          Name this holder to waiters and --status
      --revision <N>           Never run once a higher revision has proved itself
      --ready <WHAT>           The check by which a revision proves itself
      --wait-for <WHAT>        First wait for a file, a socket or a server
      --kill-after <DURATION>  Send KILL this long after a stop request
      --log-file <PATH>        Append the command's output to a file
      --dry-run                Say whether this line would start

COMMAND is an absolute path. --help lists every form, option and exit status.
";

/// What `--help` and the man page add to the options: a heading and its lines.
pub const SECTIONS: [(&str, &str); 3] = [
    (
        "Environment",
        "\
FLOCKINIT_TIMEOUT  Default for --timeout: 30, 0.5, 300ms, 1m30s, 2h
FLOCKINIT_LOG      error, warn, info (default) or debug",
    ),
    (
        "Examples",
        "\
flockinit /run/flockinit/etcd.lock /usr/local/bin/etcd --data-dir=/data
flockinit -F --timeout=30s /run/job.lock /usr/local/bin/job
flockinit --no-lock --log-file=/var/log/app.log --also-stdout /app
flockinit --probe http://localhost:2381/health",
    ),
    (
        "Exit status",
        "\
The command's own, or 128+n if signal n ended it or the wait. Otherwise:
1    conflict or timeout (see -E), or a probe failed
64   usage error
65   lock error, or a bad env file or revision file
66   the lock or another input cannot be opened
71   out of resources
73   read-only or full, the log cannot be opened, or a step failed
124  --max-runtime or --ready-timeout ran out
126  the command cannot be run
127  the command, its loader or its interpreter was not found",
    ),
];
