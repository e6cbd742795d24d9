//! The file steps beside cp, chmod, rm and touch. Each case runs on both, from the same files.

use crate::support::*;

/// Our step, and the shell's line.
const SAME: &[(&str, &str)] = &[
    ("--touch new", "touch new"),
    ("--touch new/", "touch new/"),
    ("--touch a.crt/", "touch a.crt/"),
    ("--touch out/", "touch out/"),
    ("--remove *.crt", "rm -f *.crt"),
    ("--remove ?.crt", "rm -f ?.crt"),
    ("--remove [!a].crt", "rm -f [!a].crt"),
    ("--remove .*.crt", "rm -f .*.crt"),
    ("--remove *.none", "rm -f *.none"),
    ("--remove no/*", "rm -f no/*"),
    ("--remove [x]", "rm -f '[x]'"),
    ("--remove out/", "rm -f out/"),
    ("--chmod 640:*.crt", "chmod 640 *.crt"),
    ("--chmod 700:*/", "chmod 700 */"),
    ("--chmod 640:*.none", "chmod 640 *.none"),
    ("--chmod 640:a.crt/", "chmod 640 a.crt/"),
    ("--chmod 770:group", "chmod 770 group"),
    ("--chmod 0770:group", "chmod 0770 group"),
    ("--chmod 00770:group", "chmod 00770 group"),
    ("--chmod 1770:group/", "chmod 1770 group/"),
    ("--copy a.crt:new", "cp a.crt new"),
    ("--copy a.crt:out", "cp a.crt out"),
    ("--copy a.crt:new/", "cp a.crt new/"),
    ("--copy a.crt/:new", "cp a.crt/ new"),
    ("--copy a.crt:private", "cp a.crt private"),
    ("--copy a.crt:/dev/stdout", "cat a.crt"),
    ("--copy *.crt:/dev/stdout", "cat *.crt"),
    ("--copy a.crt:/dev/null", "cp a.crt /dev/null"),
    ("--copy *.crt:out", "cp *.crt out"),
    ("--copy *.crt:new", "cp *.crt new"),
    ("--copy a.c*:new", "cp a.c* new"),
    ("--copy *.none:out", "cp *.none out"),
    ("--copy-if-exists *.none:out", "true"),
    ("--copy-if-exists *.crt:out/", "cp *.crt out/"),
    ("--copy tree:new", "cp -RL tree new"),
    ("--copy tree/:new/", "cp -RL tree/ new/"),
    ("--copy tree:out", "cp -RL tree out"),
    ("--copy tree/.:out", "cp -RL tree/. out"),
    ("--copy tree/*:out", "cp -RL tree/* out"),
    ("--copy tree:out --copy tree:out", "cp -RL tree out; cp -RL tree out"),
    ("--copy tree:a.crt", "cp -RL tree a.crt"),
    ("--copy-if-absent a.crt:new", "[ -e new ] || cp a.crt new"),
    ("--copy-if-absent a.crt:private", "[ -e private ] || cp a.crt private"),
    ("--copy-if-absent absent:private", "[ -e private ] || cp absent private"),
    ("--copy-if-absent tree:new", "[ -e new ] || cp -RL tree new"),
    ("--copy-if-absent tree:out", "[ -e out ] || cp -RL tree out"),
    ("--copy-if-absent *.crt:out", "cp -n *.crt out || true"),
    ("--copy-if-absent tree/.:out", "cp -RLn tree/. out || true"),
    ("--mkdir out/run --copy-if-absent tree/.:out", "mkdir out/run; cp -RL tree/..two-dots tree/[als]* out"),
];

/// The intended differences: our step, the original's line, and a line that does what we do.
const DIFFERENT: &[(&str, &str, &str)] = &[
    // A secret does not become more open.
    ("--copy private:a.crt", "cp private a.crt", "cp private a.crt; chmod 600 a.crt"),
    // The mode is the source's, whatever the umask.
    ("--copy public:new", "cp public new", "cp -p public new"),
    // No step writes through a symlink.
    ("--copy b.crt:tree/link", "cp b.crt tree/link", "cp --remove-destination b.crt tree/link"),
    ("--chmod 600:tree/link", "chmod 600 tree/link", "false"),
    // A mistake is reported.
    ("--remove a.crt/", "rm -f a.crt/", "false"),
    // A tree is copied whole or not at all.
    ("--copy loop:new", "cp -RL loop new", "false"),
    ("--copy tree:tree/sub", "cp -RL tree tree/sub", "false"),
    // The kubelet's own directories are left out.
    ("--copy map:new", "cp -RL map new", "mkdir new; cp -L map/key new"),
];

fn fixture() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.chmod(".", 0o755);
    std::fs::remove_file(sandbox.path("flock")).unwrap();
    for name in [
        "b.crt",
        "a.crt",
        ".hidden.crt",
        "[x]",
        "x",
        "out/b.crt",
        "out/.dot",
        "tree/.dot",
        "tree/..two-dots",
        "tree/sub/file",
        "map/..2026/key",
        "loop/a",
    ] {
        sandbox.write(name, name, 0o644);
    }
    for (name, mode) in [("private", 0o600), ("public", 0o666), ("tree/run", 0o755)] {
        sandbox.write(name, name, mode);
    }
    sandbox.mkdir("group", 0o2755);
    sandbox.mkdir("tree/secrets", 0o700);
    for (name, target) in [
        ("tree/link", "../x"),
        ("tree/alias", "sub"),
        ("loop/up", "."),
        ("map/..data", "..2026"),
        ("map/key", "..data/key"),
    ] {
        sandbox.link(name, target);
    }
    sandbox
}

/// Whether it succeeded, what it printed, and the files afterwards.
fn result_of(line: &str, script: Option<&str>) -> (bool, String, Vec<String>) {
    let sandbox = fixture();
    let outcome = spawn(sandbox.command(line).args(script)).finish();
    (outcome.status == 0, outcome.stdout, sandbox.snapshot())
}

#[test]
fn steps_do_what_the_originals_do() {
    for (step, script) in SAME {
        assert_eq!(
            result_of(&format!("flockinit --no-command {step}"), None),
            result_of("/bin/sh -c", Some(script)),
            "{step}"
        );
    }
}

#[test]
fn the_intended_differences_are_real() {
    for (step, original, equivalent) in DIFFERENT {
        let ours = result_of(&format!("flockinit --no-command {step}"), None);
        assert_ne!(ours, result_of("/bin/sh -c", Some(original)), "{step}");
        assert_eq!(ours, result_of("/bin/sh -c", Some(equivalent)), "{step}");
    }
}

#[test]
fn a_dry_run_of_each_case_changes_nothing_and_gives_its_status_or_what_it_did_not_check() {
    let steps: Vec<_> = SAME.iter().map(|case| case.0).chain(DIFFERENT.iter().map(|case| case.0)).collect();
    let mut random = fastrand::Rng::with_seed(1);
    let later = [
        "--remove new",
        "--copy new:last",
        "--chmod 600:new",
        "--mkdir new/a",
        "--touch new/a",
        "--copy out/*.crt:group",
        "--copy a.crt:last",
    ];
    let pairs = (0..150).map(|_| format!("{} {}", random.choice(&steps).unwrap(), random.choice(later).unwrap()));
    for line in pairs.chain(steps.iter().map(|step| step.to_string())) {
        let sandbox = fixture();
        let before = sandbox.snapshot();
        let dry = sandbox.run(&format!("flockinit --dry-run --no-command {line}"));
        assert_eq!((sandbox.snapshot(), dry.stdout.as_str()), (before, ""), "{line}");
        let real = sandbox.run(&format!("flockinit --no-command {line}"));
        let expected = if dry.stderr.contains("did not check the file") { 0 } else { real.status };
        assert_eq!(dry.status, expected, "{line}: {dry:?} {real:?}");
    }
}
