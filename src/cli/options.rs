//! Both command lines, as tables. They feed the parser, the help, the man page and the
//! completions, so this file uses nothing else from the crate.

use clap::builder::ValueParser;
use clap::{Arg, ArgAction, Command};

#[derive(Clone, Copy, PartialEq)]
pub enum Key {
    Exclusive,
    Shared,
    NoLock,
    Close,
    LockMode,
    Nonblock,
    Timeout,
    ConflictExitCode,
    WaitFor,
    WaitPortFree,
    NoFork,
    SearchPath,
    DrainTimeout,
    KillAfter,
    SignalGroup,
    Subreaper,
    ParentDeathSignal,
    Rewrite,
    RemapExit,
    UnlockOnPortFree,
    LogFile,
    AlsoStdout,
    RedirectStderr,
    LogFileSize,
    LogFileAge,
    Verbose,
    Quiet,
    LoggingFormat,
    TerminationLog,
    Pause,
    Check,
    Started,
    Install,
    Help,
    ShortHelp,
    Version,
    Unlock,
    Fcntl,
    Start,
    Length,
    Fd,
}

pub struct Opt {
    pub key: Key,
    /// Each spelling, with its dashes. The first long one names the option in messages.
    pub spellings: &'static str,
    /// The name of its value, or empty if it takes none.
    pub value: &'static str,
    pub help: &'static str,
}

/// The value of a switch in Go's style, which is optional and needs an `=`.
pub const BOOL: &str = "BOOL";
/// The argument that collects everything after the options.
pub const OPERANDS: &str = "OPERANDS";

pub struct Grammar {
    pub name: &'static str,
    pub about: &'static str,
    /// One form a line.
    pub usage: &'static str,
    pub options: &'static [Opt],
    pub allows_abbreviations: bool,
}

impl Opt {
    pub fn longs(&self) -> impl Iterator<Item = &'static str> {
        self.spellings.split_ascii_whitespace().filter_map(|spelling| spelling.strip_prefix("--"))
    }

    pub fn shorts(&self) -> impl Iterator<Item = char> {
        self.spellings
            .split_ascii_whitespace()
            .filter(|spelling| spelling.len() == 2)
            .filter_map(|short| short.chars().last())
    }

    pub fn name(&self) -> &'static str {
        self.longs().next().unwrap_or(self.spellings)
    }

    /// Each use is kept, with its position, so that callers can let the last one win.
    fn to_arg(&self) -> Arg {
        let mut arg = Arg::new(self.name()).action(ArgAction::Append).value_parser(ValueParser::os_string());
        for (index, short) in self.shorts().enumerate() {
            arg = if index == 0 { arg.short(short) } else { arg.visible_short_alias(short) };
        }
        for (index, long) in self.longs().enumerate() {
            arg = if index == 0 { arg.long(long) } else { arg.visible_alias(long) };
        }
        match self.value {
            "" => arg.num_args(0).default_missing_value(""),
            BOOL => arg.num_args(0..=1).require_equals(true).default_missing_value("true"),
            _ => arg.allow_hyphen_values(true),
        }
    }
}

impl Grammar {
    /// The clap definition, with these of its options.
    pub fn to_command(&self, options: &[&Opt]) -> Command {
        let operands = Arg::new(OPERANDS).num_args(0..).trailing_var_arg(true).value_parser(ValueParser::os_string());
        Command::new(self.name)
            .no_binary_name(true)
            .disable_help_flag(true)
            .infer_long_args(self.allows_abbreviations)
            .args(
                (0..=options.len())
                    .map(|index| options.get(index).map_or_else(|| operands.clone(), |option| option.to_arg())),
            )
    }
}

const fn opt(key: Key, spellings: &'static str, value: &'static str, help: &'static str) -> Opt {
    Opt { key, spellings, value, help }
}

pub const NATIVE: Grammar = Grammar {
    name: "flockinit",
    about: "Take a flock(2) lock, then run a program, as a correct PID 1 or by exec",
    usage: "\
flockinit [OPTIONS] LOCK [--] COMMAND [ARG...]
flockinit [OPTIONS] --no-lock [--] COMMAND [ARG...]
flockinit [OPTIONS] --pause [LOCK]
flockinit --check COMMAND
flockinit --started
flockinit --install PATH",
    allows_abbreviations: false,
    options: NATIVE_OPTIONS,
};

#[rustfmt::skip]
const NATIVE_OPTIONS: &[Opt] = &[
    opt(Key::Exclusive, "-x --exclusive", "", "Take an exclusive lock (default)"),
    opt(Key::Shared, "-s --shared", "", "Take a shared lock"),
    opt(Key::NoLock, "--no-lock", "", "Take no lock"),
    opt(Key::Close, "-o --close", "", "Only the supervisor holds the lock"),
    opt(Key::LockMode, "--lock-mode", "OCTAL", "Mode of a new lock file (default 0600)"),
    opt(Key::Nonblock, "-n --nonblock", "", "Fail at once instead of waiting"),
    opt(Key::Timeout, "-w --timeout --wait", "DURATION", "Give up waiting after this long"),
    opt(Key::ConflictExitCode, "-E --conflict-exit-code", "N", "Status on conflict or timeout (default 1)"),
    opt(Key::WaitFor, "--wait-for", "WHAT", "Wait for file:PATH, unix:PATH or tcp:IP:PORT"),
    opt(Key::WaitPortFree, "--wait-port-free", "PORT,...", "With the lock, wait until TCP ports are free"),
    opt(Key::NoFork, "-F --no-fork --exec", "", "Become the command instead of supervising it"),
    opt(Key::SearchPath, "--search-path", "", "Allow a bare or relative COMMAND"),
    opt(Key::UnlockOnPortFree, "--unlock-on-port-free", "PORT", "After TERM or INT, unlock once PORT is free"),
    opt(Key::DrainTimeout, "--drain-timeout", "DURATION", "Time for what the command leaves (default 5s)"),
    opt(Key::KillAfter, "--kill-after", "DURATION", "KILL the command this long after TERM or INT"),
    opt(Key::SignalGroup, "-g --signal-group", "", "Give it a process group, and signal that"),
    opt(Key::Subreaper, "--subreaper", "", "Adopt and reap orphans when not PID 1"),
    opt(Key::ParentDeathSignal, "--parent-death-signal", "SIG", "Act as if sent SIG when our parent dies"),
    opt(Key::Rewrite, "--rewrite", "FROM:TO", "Forward signal FROM as TO; 0 drops it"),
    opt(Key::RemapExit, "--remap-exit", "CODE", "Exit 0 when the command's status is CODE"),
    opt(Key::LogFile, "--log-file", "PATH", "Append the command's output to a file"),
    opt(Key::AlsoStdout, "--also-stdout", BOOL, "Copy the log to stdout too (default false)"),
    opt(Key::RedirectStderr, "--redirect-stderr", BOOL, "Include stderr in the log (default true)"),
    opt(Key::LogFileSize, "--log-file-size", "SIZE", "Rotate the log at this size, such as 100Mi"),
    opt(Key::LogFileAge, "--log-file-age", "DURATION", "Remove rotated logs older than this"),
    opt(Key::Verbose, "-v --verbose", "", "Print more messages"),
    opt(Key::Quiet, "-q --quiet", "", "Print errors only"),
    opt(Key::LoggingFormat, "--logging-format", "FORMAT", "Our messages as text (default) or json"),
    opt(Key::TerminationLog, "--termination-log", "PATH", "Also write a fatal message to this file"),
    opt(Key::Pause, "--pause", "", "Run nothing, reap, and exit 0 on TERM or INT"),
    opt(Key::Check, "--check", "", "Say whether COMMAND could start"),
    opt(Key::Started, "--started", "", "Exit 1 while a wrapper in this container waits"),
    opt(Key::Install, "--install", "PATH", "Copy this program to PATH"),
    opt(Key::ShortHelp, "-h", "", "Print a summary"),
    opt(Key::Help, "--help", "", "Print it with examples and exit statuses"),
    opt(Key::Version, "-V --version", "", "Print the version"),
];

/// What `--help` and the man page add to the summary: a heading and its lines.
pub const NATIVE_SECTIONS: [(&str, &str); 3] = [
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
flockinit --no-lock --log-file=/var/log/app.log --also-stdout /app",
    ),
    (
        "Exit status",
        "\
The command's own, or 128+n if signal n ended it or the wait. Otherwise:
1    conflict or timeout (see -E)
64   usage error
65   lock error
66   the lock cannot be opened
71   out of resources
73   read-only or full, or the log cannot be opened
126  the command cannot be run
127  the command, its loader or its interpreter was not found",
    ),
];

pub const FLOCK: Grammar = Grammar {
    name: "flock",
    about: "Run a command under a file lock, or lock an open descriptor",
    usage: "\
flock [OPTIONS] FILE|DIR COMMAND [ARG...]
flock [OPTIONS] FILE|DIR -c STRING
flock [OPTIONS] --fd N COMMAND [ARG...]
flock [OPTIONS] --fd N -c STRING
flock [OPTIONS] N",
    allows_abbreviations: true,
    options: FLOCK_OPTIONS,
};

#[rustfmt::skip]
const FLOCK_OPTIONS: &[Opt] = &[
    opt(Key::Shared, "-s --shared", "", "Take a shared lock"),
    opt(Key::Exclusive, "-x -e --exclusive", "", "Take an exclusive lock (default)"),
    opt(Key::Unlock, "-u --unlock", "", "Release the lock"),
    opt(Key::Nonblock, "-n --nonblocking --nb", "", "Fail at once instead of waiting"),
    opt(Key::Timeout, "-w --timeout --wait", "SECONDS", "Give up waiting after this long"),
    opt(Key::ConflictExitCode, "-E --conflict-exit-code", "N", "Status on conflict or timeout (default 1)"),
    opt(Key::Close, "-o --close", "", "Keep the lock's descriptor from the command"),
    opt(Key::NoFork, "-F --no-fork", "", "Become the command"),
    // `--f` meant this before there was an `--fd` to make it ambiguous.
    opt(Key::Fcntl, "--fcntl --f", "", "Take an fcntl(2) lock, not a flock(2) one"),
    opt(Key::Start, "--start", "OFFSET", "First byte of the fcntl lock"),
    opt(Key::Length, "--length", "SIZE", "Number of bytes in the fcntl lock"),
    opt(Key::Fd, "--fd", "N", "Lock this open descriptor around the command"),
    opt(Key::Verbose, "--verbose", "", "Say how long the lock took, or why it failed"),
    opt(Key::Help, "-h --help", "", "Print this summary"),
    opt(Key::Version, "-V --version", "", "Print the version"),
];
