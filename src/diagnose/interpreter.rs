//! What would keep a script from running even though the kernel can start its interpreter.

use crate::os::text::{file_name, words_of};

/// The program that a line such as `#!/usr/bin/env python3` asks env(1) for, if we can be sure of it.
pub fn program_behind_env<'a>(interpreter: &[u8], argument: &'a [u8]) -> Option<&'a [u8]> {
    if file_name(interpreter) != b"env" {
        return None;
    }
    // Without -S, the kernel passes the rest of the line as one word.
    let program = match argument.strip_prefix(b"-S") {
        Some(words) => words_of(words).find(|word| word.starts_with(b"PATH=") || !word.contains(&b'='))?,
        None => argument,
    };
    let is_plain = !program.starts_with(b"-") && !program.iter().any(|byte| b"=$'\"\\".contains(byte));
    (is_plain && !program.is_empty()).then_some(program)
}

/// A shell takes the CR of `#!/bin/sh -e` for an option. perl and python pass over it.
pub fn chokes_on_carriage_return(interpreter: &[u8], argument: &[u8]) -> bool {
    let is_shell = words_of(b"sh ash bash dash ksh zsh").any(|shell| shell == file_name(interpreter));
    argument.ends_with(b"\r") && is_shell
}
