//! The directories that a package's units and tmpfiles.d tables declare.

use crate::require;
use crate::support::*;

fn stage_with_accounts() -> Sandbox {
    let sandbox = Sandbox::new();
    bare_stage(&sandbox, &[]);
    sandbox.write("stage/etc/passwd", "root:x:0:0::/:\nkeeper:x:70:71::/:\n", 0o644);
    sandbox.write("stage/etc/group", "root:x:0:\nkeeper:x:71:\nadm:x:4:\n", 0o644);
    sandbox
}

/// Exports a package with these files, and returns its summary.
fn export_with(sandbox: &Sandbox, files: &[(&str, &str)]) -> String {
    files.iter().for_each(|(name, text)| sandbox.write(&format!("stage/{name}"), text, 0o644));
    let names = files.iter().map(|(name, _)| *name).filter(|name| !name.starts_with("etc"));
    install(sandbox, "dpkg", ["db", "db", ""], &Vec::from_iter(names.chain(["usr/sbin/dbd"])));
    sandbox.run("puppet chroot:stage exec /flockinit-export /out --package db").stdout
}

fn directories(sandbox: &Sandbox, root: &str) -> String {
    sandbox
        .run(&format!("/bin/sh -c 'find {root}/run -mindepth 1 -printf \"%P %m %U:%G%l\\n\" | LC_ALL=C sort'"))
        .stdout
}

#[test]
fn a_tmpfiles_table_gives_the_directories_that_systemd_makes() {
    require!(has_namespaces() && is_root() && has_program("systemd-tmpfiles"), "root and systemd-tmpfiles");
    let table = "d /run/numbers 0750 70 4\nd /run/masked ~0700 keeper\nD /run/once :0700 :keeper :adm -\n\
        d- '/run/two words' 2770 - keeper\nd /run/bare\n q /run/volume 0711\nd /run/made/deep 0700 12345 -\n\
        d /run/made 0750\nd /run/there 0700\nd /run/left -\nd /run/unknown 0700 nobody-here\nd /run/odd 0799\n# d /run/not\n";
    let (ours, theirs) = (stage_with_accounts(), stage_with_accounts());
    for sandbox in [&ours, &theirs] {
        sandbox.mkdir("stage/run/there", 0o755);
        sandbox.mkdir("stage/run/left", 0o710);
    }
    let summary = export_with(&ours, &[("usr/lib/tmpfiles.d/db.conf", table)]);
    assert!(summary.contains("declares with d /run/odd 0799, d /run/unknown 0700 nobody-here; if"), "{summary}");
    theirs.write("stage/usr/lib/tmpfiles.d/db.conf", table, 0o644);
    theirs.run("systemd-tmpfiles --create --root ~/stage");
    assert_eq!(directories(&ours, "stage/out"), directories(&theirs, "stage"));
}

#[test]
fn a_unit_is_read_with_its_drop_ins_its_quotes_and_its_continued_lines() {
    require!(has_namespaces() && is_root(), "root");
    let sandbox = stage_with_accounts();
    let units = "usr/lib/systemd/system";
    let main = "[Service]\nUser = keeper\nRuntimeDirectory=reset\nRuntimeDirectory=\nRuntimeDirectoryMode=0755\n\
        RuntimeDirectory=\"two words\" real:link \\\n# a comment\n  continued::ro\nRuntimeDirectory=db-%i ../up /absolute\n";
    let files = [
        (format!("{units}/db.service"), main),
        (format!("{units}/db.service.d/a.conf"), "RuntimeDirectory=dropped shared\nRuntimeDirectoryMode=0770"),
        (format!("{units}/db.service.d/b.conf"), "Group=keeper"),
        (format!("{units}/db.service.d/c.bak"), "User=root"),
        ("etc/systemd/system/db.service.d/b.conf".to_owned(), "Group=4"),
        (format!("{units}/job@.service"), "User=70\nRuntimeDirectoryMode=0751"),
        (format!("{units}/job@one.service.d/a.conf"), "RuntimeDirectory=job shared"),
        (format!("{units}/passing.service"), "DynamicUser=yes\nUser=passing\nRuntimeDirectory=passing"),
        (format!("{units}/unknown.service"), "User=unknown\nRuntimeDirectory=unknown"),
    ];
    let summary = export_with(&sandbox, &Vec::from_iter(files.iter().map(|(name, text)| (name.as_str(), *text))));
    let unclear =
        "RuntimeDirectory=../up, RuntimeDirectory=/absolute, RuntimeDirectory=db-%i, RuntimeDirectory=unknown;";
    assert!(summary.contains(unclear), "{summary}");
    let expected = "continued 770 70:4\ndropped 770 70:4\njob 751 70:71\nlink 777 0:0/run/real\npassing 755 0:0\n\
        real 770 70:4\nshared 750 70:4\ntwo words 770 70:4\n";
    assert_eq!(directories(&sandbox, "stage/out"), expected);
}
