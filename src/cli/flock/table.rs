//! flock's options.

use crate::cli::grammar::{Need, Table, row};

#[derive(Clone, Copy, PartialEq)]
pub enum Key {
    Shared,
    Exclusive,
    Unlock,
    Nonblock,
    Timeout,
    ConflictExitCode,
    Close,
    NoFork,
    Fcntl,
    Start,
    Length,
    Fd,
    Verbose,
    Help,
    Version,
}

#[rustfmt::skip]
pub const TABLE: Table<Key> = Table {
    name: "flock",
    about: "Run a command under a file lock, or lock an open descriptor",
    usage: "\
flock [OPTIONS] FILE|DIR COMMAND [ARG...]
flock [OPTIONS] FILE|DIR -c STRING
flock [OPTIONS] --fd N COMMAND [ARG...]
flock [OPTIONS] --fd N -c STRING
flock [OPTIONS] N",
    allows_abbreviations: true,
    one_dash_prefixes: &[],
    groups: &[("Options", &[
    row(Key::Shared, &["-s", "--shared"], "", &[], "Take a shared lock"),
    row(Key::Exclusive, &["-x", "-e", "--exclusive"], "", &[], "Take an exclusive lock (default)"),
    row(Key::Unlock, &["-u", "--unlock"], "", &[], "Release the lock"),
    row(Key::Nonblock, &["-n", "--nonblocking", "--nb"], "", &[], "Fail at once instead of waiting"),
    row(Key::Timeout, &["-w", "--timeout", "--wait"], "SECONDS", &[], "Give up waiting after this long"),
    row(Key::ConflictExitCode, &["-E", "--conflict-exit-code"], "N", &[], "Status on conflict or timeout (default 1)"),
    row(Key::Close, &["-o", "--close"], "", &[Need::Supervisor], "Keep the lock's descriptor from the command"),
    row(Key::NoFork, &["-F", "--no-fork"], "", &[], "Become the command"),
    // `--f` meant this before there was an `--fd` to make it ambiguous.
    row(Key::Fcntl, &["--fcntl", "--f"], "", &[], "Take an fcntl(2) lock, not a flock(2) one"),
    row(Key::Start, &["--start"], "OFFSET", &[], "First byte of the fcntl lock"),
    row(Key::Length, &["--length"], "SIZE", &[], "Number of bytes in the fcntl lock"),
    row(Key::Fd, &["--fd"], "N", &[], "Lock this open descriptor around the command"),
    row(Key::Verbose, &["--verbose"], "", &[], "Say how long the lock took, or why it failed"),
    row(Key::Help, &["-h", "--help"], "", &[], "Print this summary"),
    row(Key::Version, &["-V", "--version"], "", &[], "Print the version"),
])],
};
