//! A directory `logs`, with the log `app.log`.

use std::fs;

use super::Sandbox;

/// The rotated files from oldest to newest, then the current one.
pub fn log_files(sandbox: &Sandbox) -> Vec<Vec<u8>> {
    let mut names = sandbox.list("logs");
    names.rotate_left(1);
    assert_eq!(names.last().unwrap(), "app.log");
    names.iter().map(|name| fs::read(sandbox.path("logs").join(name)).unwrap()).collect()
}

pub fn with_log_directory() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.mkdir("logs", 0o755);
    sandbox
}
