//! For the comparisons with util-linux's flock.

use std::path::PathBuf;

use super::{Process, Sandbox, reference_in};

pub const REFERENCE_FLOCK: &str = "FLOCKINIT_REFERENCE_FLOCK, the path of util-linux 2.42's flock";

pub fn reference_flock() -> Option<PathBuf> {
    reference_in("FLOCKINIT_REFERENCE_FLOCK")
}

/// A directory in which `flock` is `program`, with these locks held: `held` exclusively, `shared`
/// shared, and bytes 1024 to 2047 of `ranged` by fcntl.
pub fn flock_stage(program: PathBuf) -> (Sandbox, [Process; 3]) {
    let sandbox = Sandbox::new();
    let holders = ["held", "-s shared", "--start 1024 --length 1024 ranged"];
    std::fs::remove_file(sandbox.path("flock")).unwrap();
    sandbox.link("flock", program);
    sandbox.mkdir("directory", 0o755);
    sandbox.link("dangling", "target");
    sandbox.write("bin/no-hashbang", "echo script $1\n", 0o755);
    sandbox.write("bin/shell", "#!/bin/sh\necho shell \"$@\"\n", 0o755);
    sandbox.write("denied/shell", "", 0o644);
    let holders = holders.map(|lock| sandbox.ready(&format!("flock {lock} puppet say:ready hold")));
    (sandbox, holders)
}

/// Leaves out the time that `--verbose` prints.
pub fn timeless(stdout: &str) -> String {
    let is_time =
        |word: &str| word.split_once('.').is_some_and(|(_, micros)| micros.len() == 6 && word.parse::<f64>().is_ok());
    stdout.split(' ').map(|word| if is_time(word) { "T" } else { word }).collect::<Vec<_>>().join(" ")
}
