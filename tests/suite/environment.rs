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
        (r#""\$HOME \"q\" \\ \n 5$""#, r#"$HOME "q" \ \n 5$"#),
        ("'two\nlines'", "two\nlines"),
        ("'two\r\nlines'", "two\nlines"),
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
        ("hunter2", "is not of the form"),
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
    run("largest").is(0, "");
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
            .run(&format!("strace -f -e quiet=all -o trace -e inject={call}:error=EPERM flockinit {option} --log-file log lock puppet exit:3"))
            .warns(3, "", &["going on without", option.split('=').next().unwrap(), "SYS_NICE"]);
    }
}
