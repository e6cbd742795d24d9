//! The options of flockinit-export.

use crate::cli::grammar::{Table, row};

#[derive(Clone, Copy, PartialEq)]
pub enum Key {
    Package,
    Exclude,
    Verbose,
    Quiet,
    LoggingFormat,
    Help,
    Version,
    Licenses,
}

#[rustfmt::skip]
pub const TABLE: Table<Key> = Table {
    name: "flockinit-export",
    about: "Fill DIR with a root in which each package and PATH runs, with flockinit as its init",
    usage: "flockinit-export [OPTIONS] DIR [--package NAME]... [PATH...]",
    allows_abbreviations: false,
    one_dash_prefixes: &[],
    groups: &[
    ("What goes in", &[
        row(Key::Package, &["--package"], "NAME", &[], "Take this dpkg or apk package, or several with commas"),
        row(Key::Exclude, &["--exclude"], "PATH", &[], "Leave this out; its last name may be a pattern"),
    ]),
    ("Messages", &[
        row(Key::Verbose, &["-v", "--verbose"], "", &[], "List each file, and why it went in or stayed out"),
        row(Key::Quiet, &["-q", "--quiet"], "", &[], "Print errors only"),
        row(Key::LoggingFormat, &["--logging-format"], "FORMAT", &[], "text (default) or json"),
    ]),
    ("Other forms", &[
        row(Key::Help, &["-h", "--help"], "", &[], "Print this help"),
        row(Key::Version, &["-V", "--version"], "", &[], "Print the version"),
        row(Key::Licenses, &["--licenses"], "", &[], "Print the copyright notices and licence names"),
    ]),
],
};

/// What `--help` and the man page add to the options: a heading and its lines.
pub const SECTIONS: [(&str, &str); 3] = [
    ("Environment", "FLOCKINIT_LOG  error, warn, info (default) or debug"),
    (
        "Examples",
        "\
flockinit-export /out --package haproxy
flockinit-export /out /usr/local/bin/app /etc/app --exclude '/etc/app/*.bak'",
    ),
    (
        "Exit status",
        "\
64   usage error
66   a PATH, a package, or the flockinit beside this program is missing,
     or a program needs a file that stays out
73   DIR cannot be written
126  a program is damaged, or is for another architecture
127  a library or an interpreter is missing",
    ),
];
