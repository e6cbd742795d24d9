//! Generates flock command lines, good and bad, and compares ours with the reference.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::support::*;

/// A long option, cut short or not.
fn long(names: &'static [&str]) -> impl Strategy<Value = String> {
    (select(names), prop_oneof![3 => Just(99), 1 => 1..6_usize])
        .prop_map(|(name, length)| format!("--{}", &name[..length.min(name.len())]))
}

fn with_value(
    shorts: &'static [&str],
    longs: &'static [&str],
    good: &'static [&str],
    odd: &'static [&str],
) -> impl Strategy<Value = String> {
    let name = if shorts.is_empty() {
        long(longs).boxed()
    } else {
        prop_oneof![select(shorts).prop_map(String::from), long(longs)].boxed()
    };
    (name, prop_oneof![5 => select(good), 1 => select(odd)], any::<bool>()).prop_map(
        |(name, value, is_attached)| match (is_attached && !value.is_empty(), name.starts_with("--")) {
            (true, true) => format!("'{name}={value}'"),
            (true, false) => format!("'{name}{value}'"),
            (false, _) => format!("{name} '{value}'"),
        },
    )
}

fn option() -> impl Strategy<Value = String> {
    prop_oneof![
        6 => "-[sxeunoF]{1,3}",
        6 => long(&["shared", "exclusive", "unlock", "nb", "nonblocking", "close", "no-fork", "verbose", "fcntl"]),
        4 => with_value(&["-w", "-sw"], &["wait", "timeout"], &["0", ".002", "1e-3", "+0.001", " 0.", "1e-9", "-0"], &["", "x", "1s", "1,5", "=1", "1e", "0x", ".", "1 "]),
        3 => with_value(&["-E", "-nE"], &["conflict-exit-code"], &["0", "7", "255", "010", "+3", " 4"], &["256", "-1", "0x1", "", "1.0"]),
        3 => with_value(&[], &["start", "length"], &["0", "1", "1K", "1kb", "2KiB", "1.5k", "0x7ff", "04000", "1M", "8E"], &["-1", "08", "1B", "1Ki", "1.5", "16E", ""]),
        1 => select(&["-Z", "--bogus", "-c", "--shared=1", "-v", "-1"][..]).prop_map(String::from),
    ]
}

fn command_line() -> impl Strategy<Value = String> {
    let file = select(&["free", "held", "shared", "ranged", "directory", "no/lock", "-", "7"][..]);
    let command = select(
        &[
            "echo -n ran",
            "puppet descriptors exit:5",
            "-c 'echo ran'",
            "--command 'exit 6'",
            "-c",
            "-c a b",
            "absent",
            "bin/no-hashbang a",
            "-- echo",
        ][..],
    );
    let operands = prop_oneof![
        4 => (file, command).prop_map(|(file, command)| format!("{file} {command}")),
        1 => select(&["7", "8", "9", "+7", "6", "free", ""][..]).prop_map(String::from),
    ];
    (vec(option(), 0..4), select(&["", "", "--"][..]), operands)
        .prop_map(|(options, end, operands)| format!("{} {end} {operands}", options.join(" ")))
}

#[test]
fn ours_and_the_reference_agree_on_generated_command_lines() {
    let Some(reference) = reference_flock() else { return skip(REFERENCE_FLOCK) };
    let stages = [binary(), reference].map(flock_stage);
    let config = Config { cases: 600, rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Config::default() };
    let result = TestRunner::new(config).run(&command_line(), |line| {
        let [ours, theirs] = stages.each_ref().map(|(sandbox, _)| {
            // The first timeout keeps a line without one from waiting for ever.
            let outcome = sandbox.run(&format!(
                "LC_ALL=C SHELL= puppet open:7,rw,own open:8,r,held open:9,w,ranged exec flock -w .002 {line}"
            ));
            // Usage errors and the reasons why a command cannot run are in our own words.
            let stderr =
                if matches!(outcome.status, 64 | 69) { outcome.stderr.is_empty().to_string() } else { outcome.stderr };
            (outcome.status, timeless(&outcome.stdout), stderr)
        });
        prop_assert_eq!(ours, theirs);
        Ok(())
    });
    result.unwrap();
}
