//! A script whose `#!` line names us, and no interpreter. We would run the script, which would run us.

use crate::os::files;
use crate::os::text::{Shown, file_name, show, words_of};
use crate::plan::{Command, Words};
use crate::report::{Failure, Result};

/// Fails if starting the command would only bring back our own command line.
pub fn check(own_words: Words, command: &Command) -> Result<()> {
    let before_command = &own_words[..own_words.len().saturating_sub(command.words.len())];
    // A command that cannot be read is no script that the kernel could have started us for.
    let head = files::head_of(command.name()).unwrap_or_default();
    let Some(line) = head.strip_prefix(b"#!").and_then(|rest| rest.split(|&byte| byte == b'\n').next()) else {
        return Ok(());
    };
    // The kernel passes the line's arguments as one word, and `env -S` as several.
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for word in before_command {
        add_words(&mut ours, word.to_bytes());
    }
    add_words(&mut theirs, line);
    let Some((our_name, our_arguments)) = ours.split_first() else { return Ok(()) };
    match theirs.strip_suffix(our_arguments).and_then(<[_]>::last) {
        Some(their_name) if file_name(their_name) == file_name(our_name) => Err(Failure::usage(format_args!(
            "{} would run itself for ever: its first line, #!{}, makes the script our command; name an interpreter there, as in #!/usr/bin/env -S flockinit LOCK /bin/sh",
            show(command.name()),
            Shown(line)
        ))),
        _ => Ok(()),
    }
}

fn add_words<'a>(words: &mut Vec<&'a [u8]>, text: &'a [u8]) {
    words_of(text).for_each(|word| words.push(word));
}
