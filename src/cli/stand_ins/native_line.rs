//! Any name but `flock` once took our own command line, and such lines keep working under the stand-ins' names.

use std::ffi::CStr;

use crate::cli::invocation::Invocation;
use crate::cli::native;
use crate::cli::reader::{Operands, Rejection};
use crate::os::environment::Environment;
use crate::os::files::{self, path_of_word};
use crate::os::search::Candidates;
use crate::os::text::Shown;
use crate::plan::Words;
use crate::report::About;

/// Reads the line as our own, if it is that. `operands` is what the stand-in made of it.
pub fn recognise(
    words: Words,
    operands: Result<Operands, Rejection>,
    stand_in: &str,
    environment: &Environment,
) -> Option<Invocation> {
    let operands = match operands {
        Ok(operands) => operands,
        Err(rejection) => {
            let is_ours = rejection.is_unknown() && native::accepts_word_at(words, rejection.rest);
            return is_ours.then(|| native::parse(words, environment));
        }
    };
    let first = *operands.words.first()?;
    // After `--`, a missing file is far more likely to be a missing entrypoint, which must not be skipped.
    if is_program(first, environment) || (operands.follow_double_dash && !looks_like_lock(first)) {
        return None;
    }
    let mut invocation = native::parse(words, environment);
    invocation.plan()?;
    let warning = format!(
        "'{}' is not a program, so this is read as flockinit's own command line, which takes a lock, and not as {stand_in}'s",
        Shown(first.to_bytes())
    );
    invocation.warnings.insert(0, (About::Nothing, warning));
    Some(invocation)
}

/// A script that has lost its execute bit is still a program.
fn is_program(name: &CStr, environment: &Environment) -> bool {
    let is_marked = |path| files::stat(path).is_ok_and(|file| files::looks_executable(&file));
    Candidates::find(name, environment).paths().any(|path| is_marked(path) || files::is_program(path))
}

fn looks_like_lock(name: &CStr) -> bool {
    match files::stat(path_of_word(name)) {
        Ok(file) if files::kind(&file) == libc::S_IFDIR => true,
        Ok(file) if files::is_regular(&file) && file.st_size == 0 && file.st_mode & 0o111 == 0 => true,
        _ => name.to_bytes().ends_with(b".lock"),
    }
}
