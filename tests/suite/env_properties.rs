//! A generated line of an env file loads with the value that its writer's tool gives it, or is refused.

use fastrand::Rng;

use crate::require;
use crate::support::*;

#[rustfmt::skip]
const PIECES: [&str; 42] = [
    "a", "b", "n", "1", "/opt", "é", " ", " ", "'", "'", "\"", "\"", "\\", "\\", "#", " #", " # ", "$", "$'", "~", ":", "=", "&", ";",
    "*", "{", ",", "}", "[", "!", "\t", "\\\n", "'x y'", "\"x y\"", "\\n", "--name=", "(", "`", "%", "$a", "\\101", "007",
];

/// Passes each value that loads after `start` to `check`, with the text that was written. Returns how many did.
fn for_each_that_loads(starts: &[&str], check: impl Fn(&Sandbox, &str, &str)) -> usize {
    let (sandbox, mut random) = (Sandbox::new(), Rng::with_seed(1));
    let loads = |_: &usize| {
        let written: String = (0..random.usize(..5)).map(|_| random.choice(PIECES).unwrap()).collect();
        sandbox.write("env", format!("{}A={written}\n", random.choice(starts).unwrap()), 0o644);
        let outcome = sandbox.run("flockinit -F --env-file env --no-lock puppet variable:A");
        match outcome.status {
            0 => check(&sandbox, &written, outcome.stdout.strip_prefix("A=").unwrap().strip_suffix('\n').unwrap()),
            _ => outcome.fails(65, &["env: line "]),
        }
        outcome.status == 0
    };
    (0..1200).filter(loads).count()
}

fn value_in_bash(sandbox: &Sandbox) -> String {
    let outcome = spawn(sandbox.command("HOME=/home a=expanded bash -c").arg(". ./env; printf %s \"$A\"")).finish();
    assert_eq!(outcome.stderr, "", "{:?}", sandbox.read("env"));
    outcome.stdout
}

#[test]
fn a_shells_line_has_bashs_value_or_is_refused() {
    require!(has_program("bash"), "bash");
    let starts = ["export ", "export ", "export ", "declare -x ", "declare -ix ", "declare -ux ", "typeset -rx "];
    let loaded = for_each_that_loads(&starts, |sandbox, _, value| {
        assert_eq!(value, value_in_bash(sandbox), "{:?}", sandbox.read("env"))
    });
    assert!(loaded > 300, "{loaded}");
}

/// As systemd.exec(5) describes a value that starts with no quote.
fn value_for_systemd(written: &str) -> String {
    let (mut value, mut rest) = (String::new(), written.trim().chars());
    while let Some(letter) = rest.next() {
        value.extend(if letter == '\\' { rest.next().filter(|&escaped| escaped != '\n') } else { Some(letter) });
    }
    value
}

#[test]
fn any_other_line_loads_only_if_the_tools_agree_or_it_shows_whose_it_is() {
    require!(has_program("bash"), "bash");
    let loaded = for_each_that_loads(&[""], |sandbox, written, value| {
        let start = written.trim_start();
        if start.starts_with(['\'', '"'])
            || start.starts_with("$'")
            || written.contains("\\ ") && !value.contains("\\ ")
        {
            sandbox.write("env", format!("A={start}\n"), 0o644);
            return assert_eq!(value, value_in_bash(sandbox), "{written:?}");
        }
        // Docker takes all that follows the `=`. Its value may differ from systemd's only by needless escapes.
        let is_comment = |&(index, _): &(usize, &str)| {
            written[..index].ends_with([' ', '\t'])
                && written[index + 1..].chars().next().is_none_or(char::is_whitespace)
        };
        let text = &written[..written.match_indices('#').find(is_comment).map_or(written.len(), |(index, _)| index)];
        let for_docker = text.replace("\\\n", "");
        assert_eq!(value, for_docker.trim(), "{written:?}");
        let needless = |pair: &[u8]| pair[0] == b'\\' && pair[1].is_ascii_alphanumeric();
        let backslashes = value.as_bytes().windows(2).filter(|pair| needless(pair)).count();
        assert_eq!(value_for_systemd(text).trim().len() + backslashes, value.len(), "{written:?}");
        assert!(!value.contains(" #") && !value.contains("\t#"), "{written:?}");
    });
    assert!(loaded > 400, "{loaded}");
}
