//! Makes exports, and runs programs in them.

use std::path::PathBuf;

use super::{Outcome, Sandbox, binary};

/// The place in `out` of a file in the sandbox.
pub fn exported(sandbox: &Sandbox, name: &str) -> PathBuf {
    sandbox.path("out").join(sandbox.path(name).strip_prefix("/").unwrap())
}

/// cargo's own LD_LIBRARY_PATH is no part of a stage.
pub fn export(sandbox: &Sandbox, rest: &str) -> Outcome {
    sandbox.run(&format!("LD_LIBRARY_PATH= flockinit --export out {rest}"))
}

/// Without the summary, and without the warning that a test's own libraries are in no package.
pub fn export_quietly(sandbox: &Sandbox, rest: &str) -> Outcome {
    let outcome = export(sandbox, rest);
    assert!(
        outcome.status != 0
            || (outcome.stdout.starts_with("flockinit: exported ") && outcome.stdout.lines().count() == 1),
        "{outcome:?}"
    );
    let stderr = outcome.stderr.split_inclusive('\n').filter(|line| !line.contains("scanners will not see")).collect();
    Outcome { stdout: String::new(), stderr, ..outcome }
}

pub fn run_inside(sandbox: &Sandbox, root: &str, line: &str) -> Outcome {
    sandbox.run(&format!(
        "LD_LIBRARY_PATH= puppet pid-1 mkdir:{root}/proc bind:/proc,{root}/proc chroot:{root} exec /flockinit {line}"
    ))
}

/// A stage of its own, whose files the test can change: an export of this machine's `id` and `sh`.
pub fn stage(sandbox: &Sandbox) {
    assert_eq!(sandbox.run("LD_LIBRARY_PATH= flockinit --export stage /usr/bin/id /bin/sh /usr/bin/env").status, 0);
}

/// A stage with nothing but flockinit and these files.
pub fn bare_stage(sandbox: &Sandbox, names: &[&str]) {
    sandbox.write("stage/flockinit", std::fs::read(binary()).unwrap(), 0o755);
    for name in names {
        sandbox.write(&format!("stage/{name}"), name, 0o644);
    }
}

/// Exports from `stage` to its /out. The summary is left out.
pub fn export_from_stage(sandbox: &Sandbox, rest: &str) -> Outcome {
    Outcome { stdout: String::new(), ..run_inside(sandbox, "stage", &format!("--export /out {rest}")) }
}

/// Those of these names that the export from `stage` has.
pub fn gone_in<'a>(sandbox: &Sandbox, names: &[&'a str]) -> Vec<&'a str> {
    names.iter().copied().filter(|name| sandbox.exists(&format!("stage/out/{name}"))).collect()
}
