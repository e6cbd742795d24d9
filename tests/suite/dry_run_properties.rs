//! A dry run never refuses a line that starts. Seeded lines run both ways, each on the same files.

use fastrand::Rng;

use crate::support::*;

const LINES: usize = 150;

#[rustfmt::skip]
const PATHS: [&str; 34] = [
    "env", "bad", "script", "plain", "unreadable", "t", "t/.", "t/e", "t/*", "t/sub", "u/.", "d", "d/e", "d/sub/f", "d/*",
    "ro", "ro/e", "closed", "closed/e", "open", "open/link/e", "far/f", "to-env", "to-d", "to-d/e", "to-new", "new", "new/",
    "new/e", "new/x", "new/sub/f", "new/../env", "*", "lock",
];

fn fixture() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.chmod(".", 0o755);
    for name in ["env", "t/e", "t/sub/f", "u/g", "ro/e", "closed/e"] {
        sandbox.write(name, "A=1", 0o644);
    }
    for (name, content, mode) in [
        ("bad", "A=$x", 0o644),
        ("script", "#!/bin/sh\n", 0o755),
        ("plain", "#!/bin/sh\n", 0o644),
        ("unreadable", "A=1", 0),
    ] {
        sandbox.write(name, content, mode);
    }
    for (name, mode) in [("d", 0o755), ("far", 0o755), ("open", 0o777)] {
        sandbox.mkdir(name, mode);
    }
    for (name, target) in
        [("to-env", "env"), ("to-d", "d"), ("to-new", "new"), ("d/sub", "../far"), ("open/link", "../t")]
    {
        sandbox.link(name, target);
    }
    std::fs::remove_file(sandbox.path("flock")).unwrap();
    if is_root() {
        sandbox.run("chown -hR 65534:65534 .").is(0, "");
    }
    sandbox.chmod("ro", 0o555);
    sandbox.chmod("closed", 0);
    sandbox
}

fn step(random: &mut Rng) -> String {
    let (path, other) = (random.choice(PATHS).unwrap(), random.choice(PATHS).unwrap());
    match random
        .choice(["mkdir", "touch", "remove", "chmod", "copy", "copy", "copy", "copy-if-exists", "copy-if-absent"])
        .unwrap()
    {
        "chmod" => format!("--chmod {}:{path}", random.choice(["755", "700", "644", "600", "555", "0"]).unwrap()),
        copy if copy.starts_with("copy") => format!("--{copy} {path}:{other}"),
        option => format!("--{option} {path}"),
    }
}

fn ending(random: &mut Rng) -> String {
    let path = random.choice(PATHS).unwrap();
    match random.choice(["env-file", "env-file", "env-file-if-exists", "log-file", "command"]).unwrap() {
        "command" => format!("lock ~/{path}"),
        option => format!("--{option} {path} lock /bin/true"),
    }
}

#[test]
fn a_dry_run_raises_no_false_alarm_and_finds_most_faults() {
    let (programs, mut random) = (Sandbox::new(), Rng::with_seed(1));
    programs.copy_programs("bin");
    let wrapper = format!("puppet unprivileged exec {}", programs.path("bin/init").display());
    let (mut good, mut bad, mut found, mut found_or_listed) = (0, 0, 0, 0);
    for _ in 0..LINES {
        // Most random steps fail, so nine in ten are drawn until they work on files of their own.
        let (trial, sandbox) = (fixture(), fixture());
        let mut draw = |part: fn(&mut Rng) -> String, rest: &str| {
            let tries = if random.u8(..10) == 0 { 0 } else { 20 };
            let works = |part: &String| trial.run(&format!("{wrapper} {part} {rest}")).status == 0;
            (0..tries).map(|_| part(&mut random)).find(works).unwrap_or_else(|| part(&mut random))
        };
        let mut parts: Vec<_> = (0..=(good + bad) % 4).map(|_| draw(step, "--no-command lock")).collect();
        parts.push(draw(ending, ""));
        let line = parts.join(" ");
        let [dry, real] = ["--dry-run", ""].map(|option| sandbox.run(&format!("{wrapper} {option} {line}")));
        assert!(dry.status == 0 || real.status != 0, "a false alarm for {line}: {dry:?}");
        let is_listed = dry.stderr.contains("the file ");
        found_or_listed += usize::from(real.status != 0 && (dry.status != 0 || is_listed));
        if real.status == 0 {
            good += 1;
        } else {
            bad += 1;
            found += usize::from(dry.status == real.status);
        }
        // Otherwise only root could remove them.
        for files in [trial, sandbox] {
            spawn(std::process::Command::new("chmod").arg("-R").arg("u+rwx").arg(files.path(""))).status();
        }
    }
    let counts = format!("{good} good lines, and {bad} bad ones: {found} found, and {found_or_listed} found or listed");
    println!("{counts}");
    assert!(good > LINES / 2 && found * 2 > bad && found_or_listed * 10 >= bad * 9, "{counts}");
}
