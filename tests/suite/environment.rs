//! The command's variables, umask and priorities.

use crate::require;
use crate::support::*;

fn run_with(content: impl AsRef<[u8]>) -> Outcome {
    let sandbox = Sandbox::new();
    sandbox.write("env", content, 0o600);
    sandbox.run("flockinit --env-file env lock puppet variable:A variable:B")
}

#[test]
fn env_files_are_read_as_people_save_them() {
    let utf_16 =
        |unit: fn(u16) -> [u8; 2]| "\u{feff}A=1\r\nB=two words\r\n".encode_utf16().flat_map(unit).collect::<Vec<_>>();
    for content in [
        "A=1\nB=two words".into(),
        "\u{feff}A=1\r\nB=two words\r\n".into(),
        "A=1\rB=two words\r".into(),
        "# comment\n\n  A=1  \n\t# A=2\n\texport   B=\"two words\" # why\n".into(),
        "A = 1 # one\nB = 'two words'\n".into(),
        "A=0\nexport=5\nB=\"two \\\nwords\"\nA=1\n".into(),
        utf_16(u16::to_le_bytes),
        utf_16(u16::to_be_bytes),
    ] {
        run_with(content).is(0, "A=1\nB=two words\n");
    }
}

#[test]
fn values_keep_their_text() {
    for (written, value) in [
        ("", ""),
        ("a=b#c", "a=b#c"),
        ("https://a:1/?b=c&d=e,f;g", "https://a:1/?b=c&d=e,f;g"),
        ("é$", "é$"),
        (r"C:\dir", r"C:\dir"),
        (r#"'$HOME `x` \n "'"#, r#"$HOME `x` \n ""#),
        (r#""\$HOME \"q\" \\ \d 5$""#, r#"$HOME "q" \ \d 5$"#),
        ("'two\nlines'", "two\nlines"),
        ("'two\r\nlines'", "two\nlines"),
        ("'one\rline'", "one\rline"),
        ("\"one\rline\r\"", "one\rline\r"),
    ] {
        run_with(format!("A={written}\nB=1\n")).is(0, &format!("A={value}\nB=1\n"));
    }
}

#[test]
fn a_line_that_needs_a_shell_is_refused_without_showing_its_value() {
    for (line, reason) in [
        ("B=$(hunter2)", "(B) needs a shell"),
        ("B=\"${hunter2}\"", "(B) needs a shell"),
        ("export B=$hunter2:/bin", "(B) needs a shell"),
        ("B=`hunter2`", "(B) needs a shell"),
        ("B=hunter2; ls", "(B) needs a shell"),
        ("B=~/hunter2", "(B) needs a shell"),
        ("B=hunter2 C=1", "(B) could set one variable or several"),
        ("B='hunter2", "(B) has a quote that is never closed"),
        ("B=\"hunter2", "(B) has a quote that is never closed"),
        ("B='a'hunter2", "(B) goes on after"),
        ("B='a'#hunter2", "(B) goes on after"),
        ("B=\u{201c}hunter2\u{201d}", "(B) starts with a typographic quote"),
        ("B=\u{2018}hunter2\u{2019}", "(B) starts with a typographic quote"),
        ("B=hunter2\0", "(B) has a NUL"),
        ("hunter2!", "is not of the form"),
        ("B=hunter2\\", "(B) ends in a backslash"),
        ("B=hunter2\\\nC=1", "(B) ends in a backslash"),
        ("declare -ax B=([0]=\"hunter2\")", "is not of the form"),
        ("2=hunter2", "is not of the form"),
    ] {
        let outcome = run_with(format!("A='1\n'\n{line}\n"));
        outcome.fails(65, &[&format!("env: line 3 {reason}")]);
        assert!(!outcome.stderr.contains("hunter2"));
    }
}

#[test]
fn later_files_win_and_are_read_after_the_steps() {
    let sandbox = Sandbox::new();
    sandbox.write("first", "A=first\nB=first\nPATH=bin", 0o644);
    sandbox.write("source", "B=second", 0o644);
    sandbox.write("bin/app", "#!/bin/sh\necho $A $B $C\n", 0o755);
    for mode in ["", "-F"] {
        sandbox
            .run(&format!("A=own C=own flockinit {mode} --env-file first --env-file second --copy source:second --search-path lock app"))
            .is(0, "first second own\n");
    }
    sandbox.run("flockinit --env-file first --search-path lock app").is(0, "first first\n");
}

#[test]
fn an_env_file_that_is_missing_or_without_end_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.mkfifo("fifo");
    sandbox.write("largest", "#".repeat(1 << 20), 0o644);
    let run = |path| sandbox.run(&format!("flockinit --env-file {path} lock puppet"));
    run("absent").fails(66, &["env file absent", "No such file"]);
    run("fifo").fails(66, &["it is a pipe"]);
    run("/dev/zero").fails(65, &["limit of 1 MiB"]);
    run("largest").warns(0, "", &["sets no variable"]);
}

#[test]
fn the_umask_is_the_commands_alone() {
    let sandbox = Sandbox::new();
    for mode in ["", "-F"] {
        sandbox
            .run(&format!("flockinit {mode} --umask 0077 --touch flag lock puppet show-umask"))
            .is(0, "umask 0077\n");
    }
    assert_eq!(sandbox.mode("flag"), 0o644);
}

#[test]
fn nice_adjusts_and_ionice_sets_the_priority() {
    let sandbox = Sandbox::new();
    let own: i32 = sandbox.run("puppet priorities").stdout.split(' ').nth(1).unwrap().parse().unwrap();
    for (options, adjustment, io) in [
        ("--nice 1 --no-lock flockinit --nice +2 --ionice best-effort:0", 3, "2:0"),
        ("-F --nice 99 --ionice idle", 99, "3:0"),
        ("--ionice BE", 0, "2:4"),
        ("--ionice 2:7", 0, "2:7"),
    ] {
        let expected = format!("nice {} io {io}\n", (own + adjustment).min(19));
        sandbox.run(&format!("flockinit {options} lock puppet priorities")).is(0, &expected);
    }
}

#[test]
fn a_priority_that_is_not_permitted_is_a_warning_on_our_own_stderr() {
    require!(has_strace(), "strace");
    let sandbox = Sandbox::new();
    for (option, call) in [("--nice=-5", "setpriority"), ("--ionice=realtime:0", "ioprio_set")] {
        sandbox
            .run(&format!("strace -f -e quiet=all -o trace -e inject={call}:error=EPERM flockinit {option} --log-file log lock puppet"))
            .warns(0, "", &["going on without", option.split('=').next().unwrap(), "SYS_NICE"]);
    }
}

#[test]
fn what_shells_print_loads_with_the_shells_values() {
    let values = ["it's", "two words", "a\nb\t\x1b\x01", "$HOME `x` \"q\" \\", "a;b &c", "", "é ü", "'", "a\rb"];
    for (shell, script) in [("dash", "export -p"), ("bash", "export -p"), ("bash", "printf 'A=%q\\n' \"$A x\"")] {
        require!(has_program(shell), shell);
        for value in values {
            let mut command = Sandbox::new().command(&format!("{} -c", find_program(shell).unwrap().display()));
            let printed = spawn(command.arg(script).env_clear().env("A", value).current_dir("/")).finish().stdout;
            let suffix = if script.starts_with("printf") { " x" } else { "" };
            run_with(&printed).is(0, &format!("A={value}{suffix}\nB=\n"));
        }
    }
    run_with(r"A='it'\''s'").is(0, "A=it's\nB=\n");
}

#[test]
fn systemds_and_dockers_lines_load() {
    run_with("; comment\nA=--one \\\n  --two=2\nB=x\\\ny\n").is(0, "A=--one   --two=2\nB=xy\n");
    let sandbox = Sandbox::new();
    sandbox.write("env", "A\nexport B # inherited\n", 0o644);
    sandbox.run("A=own flockinit --env-file env lock puppet variable:A variable:B").is(0, "A=own\nB=\n");
    sandbox.run("flockinit --env-file env lock puppet").warns(0, "", &["env file env", "sets no variable"]);
}

#[test]
fn a_line_that_could_mean_two_values_is_refused_with_how_to_write_it() {
    for (line, reason) in [
        ("A=hunter2 #123", "a space after the #"),
        ("A= #hunter2", "a space after the #"),
        ("export A=/opt/hunter2:~/bin", "in single quotes"),
        ("export A=hunter2 words", "one pair of quotes"),
        ("export A =hunter2", "no space before the ="),
        ("export A={hunter2,b}", "in single quotes"),
        ("declare -ix A=hunter2", "in single quotes"),
        (r#"A="hunter2\ntwo""#, "$'...'"),
        (r"A=hunter2\&b", "in single quotes"),
        (r"A=hunter2\\b", "in single quotes"),
        ("A=\u{201e}hunter2\u{201c}", "use a straight one"),
        ("A=\u{ab}hunter2\u{bb}", "use a straight one"),
    ] {
        let outcome = run_with(format!("B=1\n{line}\n"));
        outcome.fails(65, &["line 2 (A)", reason]);
        assert!(!outcome.stderr.contains("hunter2"));
    }
    for (line, value) in [
        ("export A=--name='a b'", "--name=a b"),
        ("A=--name='a b'", "--name='a b'"),
        (r#"export A="one\ntwo""#, r"one\ntwo"),
        (r#"A="one\\ntwo""#, r"one\ntwo"),
        (r"export A=a\&b #comment", "a&b"),
        ("A='abc #123' #comment", "abc #123"),
        ("A=#ff0000", "#ff0000"),
        ("A= # none", ""),
    ] {
        run_with(line).is(0, &format!("A={value}\nB=\n"));
    }
}

#[test]
fn variables_past_the_kernels_total_are_refused_at_the_file_that_passes_it() {
    require!(has_program("prlimit"), "prlimit");
    let sandbox = Sandbox::new();
    for file in 0..3 {
        let lines: String = (0..900).map(|line| format!("V{file}_{line}={}\n", "x".repeat(1000))).collect();
        sandbox.write(&format!("env{file}"), lines, 0o644);
    }
    for option in ["", "--dry-run -q"] {
        let run =
            |files: &str| sandbox.run(&format!("prlimit --stack=8388608 flockinit {option} {files} lock /bin/true"));
        run("--env-file env0 --env-file env1 --env-file env2 --env-file absent")
            .fails(65, &["env2", "limit of 2048 KiB"]);
        run(&"--env-file env0 --env-file env1 ".repeat(3)).is(0, "");
    }
}

#[test]
fn files_that_were_joined_load_if_they_have_one_encoding() {
    let little = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let big = |text: &str| text.encode_utf16().flat_map(u16::to_be_bytes).collect::<Vec<_>>();
    run_with(little("\u{feff}A=1\r\n\u{feff}B=2\r\n")).is(0, "A=1\nB=2\n");
    run_with("\u{feff}A=1\n\u{feff}B=2\n").is(0, "A=1\nB=2\n");
    for parts in [
        [little("\u{feff}A=1\n"), b"B=2\nC=33\n".into()],
        [big("\u{feff}A=1\n"), b"B=2\n".into()],
        [little("\u{feff}A=1\n"), b"B=22".into()],
        [little("A=1\n"), Vec::new()],
        [big("A=1\n"), Vec::new()],
        [little("\u{feff}A=1\n"), big("\u{feff}B=2\n")],
        [b"A=1\n".into(), little("\u{feff}B=2\n")],
    ] {
        run_with(parts.concat()).fails(65, &["env file"]);
    }
}

#[test]
fn a_variable_can_come_from_a_file_as_by_cat() {
    let sandbox = Sandbox::new();
    let run = || sandbox.run("flockinit --env-from-file A=secret lock puppet variable:A");
    run().fails(66, &["the file for A", "No such file"]);
    for content in ["hunter2\n", " two\nlines \r\n\n\n", "'$x'", &"x".repeat(128 * 1024 - 3)] {
        sandbox.write("secret", content, 0o600);
        let by_shell = spawn(sandbox.command("/bin/sh -c").arg("printf 'A=%s\\n' \"$(cat secret)\"")).finish();
        run().is(0, &by_shell.stdout);
    }
    sandbox.write("secret", "x".repeat(1 << 20), 0o600);
    run().fails(65, &["A is larger than the kernel's limit"]);
    let page = nix::unistd::sysconf(nix::unistd::SysconfVar::PAGE_SIZE).unwrap().unwrap() as usize;
    sandbox.write("secret", "x".repeat(32 * page - 2), 0o600);
    run().fails(65, &["A is larger than the kernel's limit"]);
    sandbox.write("secret", "a\0b", 0o600);
    run().fails(65, &["NUL"]);
    sandbox.write("secret", "\n", 0o600);
    run().warns(0, "A=\n", &["is empty"]);
    sandbox.run("flockinit --env-from-file secret lock puppet").fails(64, &["a name and a path"]);
    sandbox.run("flockinit --env-from-file 1=secret lock puppet").fails(64, &["starts with a letter"]);
}

#[test]
fn an_optional_env_file_may_be_absent_but_not_bad() {
    let sandbox = Sandbox::new();
    sandbox.write("value", "first", 0o644);
    let run = || sandbox.run("flockinit --env-from-file A=value --env-file-if-exists env lock puppet variable:A");
    run().is(0, "A=first\n");
    sandbox.write("env", "A=second", 0o644);
    run().is(0, "A=second\n");
    sandbox.write("env", "A=$x", 0o644);
    run().fails(65, &["needs a shell"]);
}
