//! A URL's user, password and query, and a helper's arguments, are in no message.

use crate::require;
use crate::support::*;

#[test]
fn no_message_has_a_secret() {
    let port = free_port();
    for (line, shown) in [
        ("--wait-for http://admin:s3cret@host/ready lock /app", "for --wait-for: a user or password"),
        ("--probe http://admin:1234/s3cret@host/x", "for --probe: an @ may end a user and password"),
        ("--wait-for admin:s3cret@host:1 lock /app", "for --wait-for: give file:"),
        ("--run-before 'PASSWORD=s3cret /bin/true' lock /app", "for --run-before: only a shell sets a variable"),
        ("--search-path --wait-for 'exec:PASSWORD=s3cret /bin/true' lock /app", "only a shell sets a variable"),
        ("--run-before '\"/bin/check s3cret\"' lock /app", "no quotes around the whole line"),
        ("--env-from-file s3cret lock /app", "for --env-from-file: give a name"),
        ("'--run-before /bin/check s3cret' lock /app", "'--run-before ...'"),
        ("'-run-before=/bin/check s3cret' lock /app", "-run-before=..."),
        ("--wait-fro=http://host/?token=s3cret lock /app", "'--wait-fro=...'"),
        ("lock '--wait-for=exec:/bin/check s3cret' /app", "'--wait-for=...'"),
        ("lock PASSWORD=s3cret /app", "'PASSWORD=...'"),
        ("--status lock http://host/?s3cret", "'http:...'"),
        ("--timeout admin:s3cret@host lock /app", "'...' for --timeout"),
        (&format!("-n --wait-for http://127.0.0.1:{port}/a@b?token=s3cret$(MORE) lock /bin/true"), "/a@b at once"),
        (&format!("-w 1ms --wait-for http://127.0.0.1:{port}?token=s3cret lock /bin/true"), "timed out"),
        (&format!("--probe http://127.0.0.1:{port}/ready#s3cret"), "/ready is not ready"),
        ("-w 1ms --wait-for 'exec: /bin/false s3cret' lock /bin/true", "exec:/bin/false:"),
        (
            "-v --holder a --run-before '/bin/true s3cret' --run-before '/bin/false s3cret' lock /bin/true",
            "--run-before /bin/false failed",
        ),
        ("--dry-run --run-before '/absent s3cret' lock /bin/true", "--run-before /absent failed"),
    ] {
        for format in ["text", "json"] {
            let sandbox = Sandbox::new();
            sandbox.write("why", "", 0o644);
            let stderr =
                sandbox.run(&format!("flockinit --logging-format={format} --termination-log why {line}")).stderr;
            let all = stderr + &sandbox.read("why");
            assert!(all.contains(shown) && !all.contains("3cret") && !all.contains("admin"), "{line}: {all}");
        }
    }
}

#[test]
fn a_marker_in_any_secret_place_of_a_generated_value_is_never_shown() {
    let (sandbox, mut random, port) = (Sandbox::new(), fastrand::Rng::with_seed(1), free_port());
    let shapes = [
        "http://S@host.invalid/x",
        "http://user:S@host.invalid/x",
        "http://MARK:12S@host.invalid:1/x",
        "http://127.0.0.1:PORT/x?S",
        "http://127.0.0.1:PORT?key=S",
        "http://127.0.0.1:PORT/#S",
        "https://host/?S",
        "postgres://user:S@host/db",
        "tcp:user:S@host:1",
        "host=db password=S",
        "exec:/bin/false S",
        "exec:KEY=S /bin/false",
        "exec:\"/bin/false S\"",
        "/bin/false S",
        "/absent -p S",
        "KEY=S /bin/false",
    ];
    let marks = ["", "", "/", "?", "#", "@", ":", " ", "\"", "=", "%", "$X", "//"];
    for _ in 0..600 {
        let secret = format!("{}MARK{}MARK", random.choice(marks).unwrap(), random.choice(marks).unwrap());
        let value = random.choice(shapes).unwrap().replace("PORT", &port.to_string()).replace('S', &secret);
        let option = random.choice([
            "-v -n --no-command --wait-for",
            "--probe",
            "-v --no-command --run-before",
            "--dry-run --no-command --wait-for",
            "--no-command --wait-fro",
        ]);
        let (others, option) = option.unwrap().rsplit_once(' ').unwrap_or(("", "--probe"));
        let (search, joint) = (random.choice(["", "--search-path"]).unwrap(), random.choice(["=", "' '"]).unwrap());
        let line = format!("flockinit {search} {others} '{option}{joint}{value}'");
        let outcome = sandbox.run(&line);
        assert!(!outcome.stderr.is_empty() && !outcome.stderr.contains("MARK"), "{line}: {outcome:?}");
    }
}

#[test]
fn neither_started_nor_status_nor_the_record_has_a_secret() {
    require!(has_namespaces(), NAMESPACES);
    for option in ["--run-before '/bin/sleep 7777'", "--wait-for 'exec:/bin/sleep 7777'"] {
        let sandbox = Sandbox::new();
        sandbox.write("probes", "read -r _; $1 --started; $1 --status lock; cat lock.holder", 0o644);
        let mut container = sandbox.start(&format!(
            "puppet pid-1 child:8 exec flockinit --holder a {option} lock /bin/true exec /bin/sh probes flockinit"
        ));
        container.stderr.expect("/bin/sleep");
        container.release();
        let stdout = container.finish().stdout;
        assert!(stdout.contains("/bin/sleep") && !stdout.contains("7777"), "{stdout}");
    }
}

#[test]
fn a_command_in_one_word_shows_only_its_first_and_a_value_in_a_paths_place_shows_nothing() {
    let sandbox = Sandbox::new();
    let mut lines = Vec::new();
    for word in
        ["/bin/true --password=s3cret", "/bin/absent s3cret/more", "true s3cret", "KEY=s3cret", "~/new/app s3cret"]
    {
        for name in ["tini", "dumb-init", "catatonit", "go-runner"] {
            lines.push(format!("~/{name} '{word}' -v"));
        }
        lines.extend(["--verbose lock", "-F lock", ""].map(|options| format!("flock {options} '{word}'")));
        for options in [
            "lock",
            "-F --nice -5 lock",
            "--check",
            "--holder a --mkdir new lock",
            "--dry-run --mkdir new lock",
            "--dry-run --run-before /bin/true lock",
        ] {
            lines.push(format!("flockinit OURS --search-path {options} '{word}'"));
        }
    }
    for value in ["s3cret", "s3cret/more", "pa$s3cret", "new/s3cret"] {
        for options in ["", "--dry-run", "--dry-run --wait-for file:/nope", "--dry-run --mkdir new"] {
            lines.push(format!("flockinit OURS {options} --env-from-file KEY={value} lock /bin/true"));
        }
    }
    ["tini", "dumb-init", "catatonit", "go-runner"].into_iter().for_each(|name| sandbox.link(name, binary()));
    for line in lines {
        let _ = std::fs::remove_dir(sandbox.path("new"));
        let outcome = sandbox.run(&line.replace("OURS", "-v --logging-format=json --termination-log why"));
        let all = format!("{outcome:?} {:?}", sandbox.snapshot());
        assert!(!outcome.stderr.is_empty() && !all.contains("3cret"), "{line}: {all}");
    }
    sandbox.run("flockinit lock '/bin/true --password=s3cret'").fails(127, &["/bin/true ...", "a whole command line"]);
    sandbox.run("flockinit --env-from-file KEY=s3cret lock /bin/true").fails(66, &["the file for KEY", "No such file"]);
    sandbox.run("flockinit --env-from-file KEY=/nope lock /bin/true").fails(66, &["/nope for KEY"]);
}
