//! Makes exports, and runs programs in them.

use std::path::PathBuf;

use super::{Outcome, Sandbox, binary, export_binary};

/// The place in `out` of a file in the sandbox.
pub fn exported(sandbox: &Sandbox, name: &str) -> PathBuf {
    sandbox.path("out").join(sandbox.path(name).strip_prefix("/").unwrap())
}

/// cargo's own LD_LIBRARY_PATH is no part of a stage.
pub fn export(sandbox: &Sandbox, rest: &str) -> Outcome {
    sandbox.run(&format!("LD_LIBRARY_PATH= flockinit-export out {rest}"))
}

/// Without the summary, and without the warning that a test's own libraries are in no package.
pub fn export_quietly(sandbox: &Sandbox, rest: &str) -> Outcome {
    let outcome = export(sandbox, rest);
    assert!(
        outcome.status != 0
            || outcome.stdout.lines().last().is_some_and(|line| line.starts_with("flockinit-export: exported ")),
        "{outcome:?}"
    );
    let stderr = outcome.stderr.split_inclusive('\n').filter(|line| !line.contains("scanners will not see")).collect();
    Outcome { stdout: String::new(), stderr, ..outcome }
}

fn enter(sandbox: &Sandbox, root: &str, line: &str) -> Outcome {
    sandbox.run(&format!(
        "LD_LIBRARY_PATH= puppet pid-1 mkdir:{root}/proc bind:/proc,{root}/proc chroot:{root} exec {line}"
    ))
}

/// Runs the root's own flockinit.
pub fn run_inside(sandbox: &Sandbox, root: &str, line: &str) -> Outcome {
    enter(sandbox, root, &format!("/flockinit {line}"))
}

/// Runs flockinit-export in a root, and first puts it there if it is absent.
pub fn export_inside(sandbox: &Sandbox, root: &str, line: &str) -> Outcome {
    if !sandbox.exists(&format!("{root}/flockinit-export")) {
        add_export_tool(sandbox, root);
    }
    enter(sandbox, root, &format!("/flockinit-export {line}"))
}

pub fn add_export_tool(sandbox: &Sandbox, directory: &str) {
    sandbox.write(&format!("{directory}/flockinit-export"), std::fs::read(export_binary()).unwrap(), 0o755);
}

/// A stage of its own, whose files the test can change: an export of this machine's `id` and `sh`.
pub fn stage(sandbox: &Sandbox) {
    assert_eq!(sandbox.run("LD_LIBRARY_PATH= flockinit-export stage /usr/bin/id /bin/sh /usr/bin/env").status, 0);
    add_export_tool(sandbox, "stage");
}

/// A stage with nothing but our two programs and these files.
pub fn bare_stage(sandbox: &Sandbox, names: &[&str]) {
    sandbox.write("stage/flockinit", std::fs::read(binary()).unwrap(), 0o755);
    add_export_tool(sandbox, "stage");
    for name in names {
        sandbox.write(&format!("stage/{name}"), name, 0o644);
    }
}

/// Exports from `stage` to its /out. The summary is left out.
pub fn export_from_stage(sandbox: &Sandbox, rest: &str) -> Outcome {
    Outcome { stdout: String::new(), ..export_inside(sandbox, "stage", &format!("/out {rest}")) }
}

/// Those of these names that the export from `stage` has.
pub fn gone_in<'a>(sandbox: &Sandbox, names: &[&'a str]) -> Vec<&'a str> {
    names.iter().copied().filter(|name| sandbox.exists(&format!("stage/out/{name}"))).collect()
}

/// Gives `stage` a package. A name that ends with a slash is a directory, and one in bin is a static program.
pub fn install(sandbox: &Sandbox, manager: &str, [name, source, depends]: [&str; 3], names: &[&str]) {
    for name in names {
        let path = format!("stage/{name}");
        if name.ends_with('/') {
            sandbox.mkdir(&path, 0o755);
        } else if sandbox.exists(&path) {
            continue;
        } else if name.contains("bin/") {
            sandbox.write(&path, "", 0o755);
            std::fs::remove_file(sandbox.path(&path)).unwrap();
            std::fs::hard_link(sandbox.path("stage/flockinit"), sandbox.path(&path)).unwrap();
        } else {
            sandbox.write(&path, name, 0o644);
        }
    }
    let (database, record) = if manager == "dpkg" {
        let list: String = names.iter().map(|name| format!("/{}\n", name.trim_end_matches('/'))).collect();
        sandbox.write(&format!("stage/var/lib/dpkg/info/{name}:amd64.list"), list, 0o644);
        let fields = format!("Architecture: amd64\nVersion: 2.90-4\nSource: {source} (1.0)\nDepends: {depends}");
        ("stage/var/lib/dpkg/status", format!("Package: {name}\nStatus: install ok installed\n{fields}\n"))
    } else {
        let entry = |name: &&str| match name.rsplit_once('/').unwrap() {
            (directory, "") => format!("F:{directory}\n"),
            (directory, file) => format!("F:{directory}\nR:{file}\n"),
        };
        let list: String = names.iter().map(entry).collect();
        ("stage/lib/apk/db/installed", format!("P:{name}\no:{source}\nD:{}\n{list}", depends.replace(',', "")))
    };
    let earlier = std::fs::read_to_string(sandbox.path(database)).unwrap_or_default();
    sandbox.write(database, format!("{earlier}{record}\n"), 0o644);
}
