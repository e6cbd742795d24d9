//! An option that lacks its value takes the next word, which must not cost the user that file.

use crate::require;
use crate::support::*;

#[test]
fn neither_log_is_written_over_a_program() {
    let sandbox = Sandbox::new();
    sandbox.write("elf", b"\x7fELF and more", 0o755);
    sandbox.write("script", "#!/bin/sh\n", 0o644);
    for name in ["elf", "script"] {
        let before = sandbox.read(name);
        sandbox.run(&format!("flockinit --no-lock --termination-log ~/{name} serve")).fails(64, &["it is a program"]);
        sandbox
            .run(&format!("flockinit --no-lock --termination-log ~/{name} /absent"))
            .fails(127, &["it is a program"]);
        for options in ["", "-F", "--also-stdout"] {
            sandbox
                .run(&format!("flockinit {options} --log-file {name} lock puppet say:ran"))
                .fails(64, &["it is a program"]);
        }
        assert_eq!(sandbox.read(name), before);
    }
}

#[test]
fn a_log_is_no_program_just_because_it_is_executable() {
    let sandbox = Sandbox::new();
    sandbox.write("log", "old\n", 0o777);
    sandbox.write("why", "old\n", 0o777);
    sandbox.run("flockinit --log-file log lock puppet say:new").is(0, "");
    let outcome = sandbox.run("flockinit --termination-log why lock /absent");
    assert_eq!((sandbox.read("log").as_str(), sandbox.read("why")), ("old\nnew\n", outcome.stderr));
}

#[test]
fn the_termination_log_is_not_written_over_the_lock_the_log_or_data() {
    let sandbox = Sandbox::new();
    ["data", "held"].into_iter().for_each(|name| sandbox.write(name, "precious", 0o644));
    sandbox.link("alias", "data");
    sandbox.write("app", "#!/bin/sh\n", 0o755);
    let _held = sandbox.hold("held");
    for (rest, status, reason) in [
        ("data ~/app", 64, "not empty"),
        ("data ~/app serve", 64, "not empty"),
        ("data --bogus", 64, "not empty"),
        ("data -q ~/app /absent", 127, "not empty"),
        ("alias data /absent", 127, "it is a lock file"),
        ("held lock /absent", 127, "it is a lock file"),
        ("data --log-file ./data lock /absent", 127, "it is the log file"),
        ("new new /absent", 127, "it is a lock file"),
    ] {
        sandbox.run(&format!("flockinit --termination-log {rest}")).fails(status, &["was not written", reason]);
        assert_eq!([sandbox.read("data"), sandbox.read("held")], ["precious"; 2], "{rest}");
    }
    let outcome = sandbox.run("flockinit --termination-log new --bogus");
    assert_eq!(sandbox.read("new"), outcome.stderr);
}

#[test]
fn a_step_that_lacks_its_value_is_never_run() {
    let sandbox = Sandbox::new();
    sandbox.write("app", "#!/bin/sh\n", 0o755);
    sandbox.write("data", "precious", 0o644);
    for line in
        ["--no-lock --remove ~/app serve", "--remove data ~/app", "--remove data ~/app --flag", "--install ~/app serve"]
    {
        assert_eq!(sandbox.run(&format!("flockinit {line}")).status, 64, "{line}");
    }
    assert_eq!([sandbox.read("app"), sandbox.read("data")], ["#!/bin/sh\n", "precious"]);
}

#[test]
fn a_held_lock_is_known_where_stat_gives_another_device_than_the_kernels_list() {
    require!(is_root(), "root");
    let sandbox = Sandbox::new();
    sandbox.write("lower/held", "precious", 0o644);
    // The layers are on two file systems. The holder lets nobody see its descriptors, as if it were another user's.
    let mounts = "pid-1 mkdir:root mkdir:upper tmpfs:upper mkdir:upper/files mkdir:upper/work overlay:root";
    require!(sandbox.can(mounts), "overlay mounts");
    sandbox.copy_programs("bin");
    let script = "bin/init -qF root/held $PWD/bin/app --puppet undumpable say:ready linger | { read _; $*; }";
    let run = |line: &str| {
        let ask = format!("/bin/sh -c '{script}' sh bin/app --puppet unprivileged exec bin/init {line}");
        sandbox.start(&format!("puppet {mounts} exec {ask}"))
    };
    run("--status root/held").stdout.expect("is held by PID");
    run("--termination-log root/held --no-lock /absent").stderr.expect("it is a lock file");
}
