//! Every option that the binary lists is in each manual, and the pages hold together.

#[path = "../../examples/manuals/generate.rs"]
mod generate;

use std::fs;
use std::path::Path;

use crate::support::*;

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|character: char| !character.is_ascii_alphanumeric() && character != '-')
}

fn options_in(help: &str) -> Vec<&str> {
    let listed = help.lines().map(str::trim_start).filter(|line| line.starts_with('-'));
    listed
        .flat_map(|line| {
            let aliases = line.split_once("[alias").map_or("", |(_, aliases)| aliases);
            words(line)
                .filter(|word| !word.is_empty())
                .take_while(|word| word.starts_with('-'))
                .chain(words(aliases).filter(|word| word.starts_with('-')))
        })
        .collect()
}

fn assert_has_every_option(program: &str, name: &str, manual: &str) {
    let help = Sandbox::new().run(&format!("{program} --help")).stdout;
    let spellings = options_in(&help);
    assert!(spellings.contains(&"--help"));
    for spelling in spellings {
        assert!(words(manual).any(|word| word == spelling), "{name} lacks {spelling}");
    }
}

#[test]
fn the_man_page_and_the_completions_have_every_option() {
    let manuals = generate::manuals().unwrap();
    assert!(["flockinit.1", "flockinit-export.1"].iter().all(|page| manuals.iter().any(|(name, _)| name == page)));
    for (name, content) in manuals {
        // Undoes roff's escapes and fish's way of naming options.
        let replacements = [("\\-", "-"), ("\\fB", " "), ("\\fR", " "), (" -l ", " --"), (" -s ", " -s -")];
        let text =
            replacements.iter().fold(String::from_utf8(content).unwrap(), |text, (from, to)| text.replace(from, to));
        assert_has_every_option(if name.contains("export") { "flockinit-export" } else { "flockinit" }, &name, &text);
    }
}

#[test]
fn the_reference_pages_have_every_option() {
    assert_has_every_option("flockinit", "docs/reference.md", include_str!("../../docs/reference.md"));
    assert_has_every_option("flockinit-export", "docs/export.md", include_str!("../../docs/export.md"));
    assert_has_every_option("flock", "docs/migrating.md", include_str!("../../docs/migrating.md"));
}

#[test]
fn the_references_examples_do_what_it_says() {
    let sandbox = Sandbox::new();
    let lines = include_str!("../../docs/reference.md").lines().filter_map(|line| line.strip_prefix("    "));
    let examples: Vec<_> = lines.filter(|line| line.contains(" /tmp/")).map(|line| line.replace("/tmp/", "")).collect();
    let run = |option: &str| sandbox.run(examples.iter().find(|line| line.contains(option)).expect(option));
    run("--timeout").is(0, "hello\n");
    run("--log-file-size").is(0, "");
    assert_eq!(sandbox.read("app.log"), "hello\n");
    let outcome = run("--dry-run");
    assert_eq!((outcome.status, outcome.stderr.matches("unable to").count()), (66, 2), "{outcome:?}");
}

#[test]
fn the_summary_is_short_and_its_options_are_real() {
    let [summary, help] = ["-h", "--help"].map(|option| Sandbox::new().run(&format!("flockinit {option}")).stdout);
    assert!(summary.lines().count() <= 22 && summary.contains("--help"), "{summary}");
    let options = options_in(&summary);
    assert!(options.len() > 5 && options.iter().all(|option| options_in(&help).contains(option)), "{options:?}");
}

#[test]
fn the_binary_prints_the_notices_that_a_release_has() {
    let sandbox = Sandbox::new();
    let printed = sandbox.run("flockinit --licenses").stdout;
    for part in ["Apache-2.0", "musl, in the shipped binaries (MIT)", "Rich Felker", "nix (MIT)", "Tokio Contributors"]
    {
        assert!(printed.contains(part) && include_str!("../../NOTICES.txt").contains(part), "{part}");
    }
    for (name, flag) in [("tini", "-l"), ("catatonit", "-L")] {
        sandbox.link(name, binary());
        sandbox.run(&format!("~/{name} {flag}")).is(0, &printed);
    }
}

#[test]
fn every_link_between_the_pages_leads_somewhere() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let entries = [root, &root.join("docs")].map(|directory| fs::read_dir(directory).unwrap());
    let pages = entries.into_iter().flatten().map(|entry| entry.unwrap().path());
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|letter: char| !letter.is_alphanumeric() && letter != '-', "")
    };
    for page in pages.filter(|path| path.extension().is_some_and(|extension| extension == "md")) {
        for link in fs::read_to_string(&page).unwrap().split("](").skip(1).map(|rest| rest.split(')').next().unwrap()) {
            let (file, section) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_section = |text: String| text.lines().any(|line| line.starts_with('#') && anchor(line) == section);
            assert!(target.exists(), "{} links to {link}", page.display());
            assert!(
                section.is_empty() || has_section(fs::read_to_string(target).unwrap()),
                "{} links to {link}",
                page.display()
            );
        }
    }
}
