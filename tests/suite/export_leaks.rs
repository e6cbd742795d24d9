//! Each kind of secret, by each way into an export.

use crate::require;
use crate::support::*;

/// A line of base64, by which each secret is found again.
const MARKER: &str = "MC4CAQAwBQYDK2VwBCIEIMARKERq1Zk3yQnW1uJ8vTqLr2HcYs7pGmAe9oXfN4iK";
const HEADER: &str = "-----BEGIN PRIVATE KEY-----";
#[rustfmt::skip]
const CREDENTIALS: [&str; 20] = [
    ".aws/credentials", ".azure/msal_token_cache.json", ".config/gcloud/credentials.db", ".docker/config.json", ".env",
    ".env.local", ".env.production", ".git/config", ".git-credentials", ".gnupg/secring.gpg", ".htpasswd", ".kube/config",
    ".my.cnf", ".netrc", ".npmrc", ".pgpass", ".pypirc", "apt/auth.conf", "apt/auth.conf.d/mirror.conf", "registry/htpasswd",
];

fn keys() -> Vec<String> {
    let (first, second) = MARKER.split_at(40);
    let between = [
        "\n",
        "\r\n",
        "\\n",
        "\\r\\n",
        "\\\\n",
        " ",
        "",
        " \n",
        "%0A",
        "&#10;",
        "\\n\" +\n    \"",
        "\\n'\n'",
        "\",\n  \"",
        "\nProc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,00\n\n",
    ];
    let mut keys = Vec::from(between.map(|between| format!("key = \"{HEADER}{between}{MARKER}{between}-----END")));
    keys.push(format!("{HEADER}\n{first}\n{second}\n"));
    keys.push(format!("{HEADER}\\n{}\\/{}", &MARKER[..30], &MARKER[30..]));
    keys.push(format!("{}{HEADER}\n{MARKER}", "# A long chain of certificates may come first.\n".repeat(1000)));
    keys.push(format!("-----BEGIN PGP PRIVATE KEY BLOCK-----\nComment: ours\n\n{MARKER}"));
    keys
}

fn leaks(sandbox: &Sandbox) -> String {
    sandbox.run("grep -rl --exclude=flockinit MARKER stage/out").stdout
}

#[test]
fn no_kind_of_secret_goes_in_by_any_way() {
    require!(has_namespaces(), NAMESPACES);
    for way in ["directory", "link", "link to its directory", "hard link", "package's directory", "package's link"] {
        let sandbox = Sandbox::new();
        bare_stage(&sandbox, &["app/plain", "etc/web/plain"]);
        let home = match way {
            "directory" => "app/deep",
            "package's directory" => "etc/web",
            _ => "home/builder",
        };
        let by_name = CREDENTIALS.into_iter().chain([".ssh/id_der", "ssl/private/der", "tls/private/der"]);
        let mut secrets = Vec::from_iter(by_name.map(|name| (format!("{home}/{name}"), MARKER.to_owned(), 0o644)));
        secrets.extend(keys().into_iter().zip(0..).map(|(text, number)| (format!("{home}/key{number}"), text, 0o644)));
        if way.contains("link") {
            secrets
                .extend(["shadow", "gshadow-", "hosts"].map(|name| (format!("etc/{name}"), MARKER.to_owned(), 0o644)));
        }
        // A file in a named directory was asked for, whatever its mode and whatever other names it has.
        if !["directory", "hard link"].contains(&way) {
            secrets.push((format!("{home}/token"), MARKER.to_owned(), 0o600));
            secrets.push((format!("{home}/closed/token"), MARKER.to_owned(), 0o644));
            sandbox.mkdir(&format!("stage/{home}/closed"), 0o700);
        }
        let mut listed = vec!["etc/web/".to_owned()];
        sandbox.mkdir("stage/app/deep", 0o755);
        for ((name, text, mode), number) in secrets.iter().zip(0..) {
            sandbox.write(&format!("stage/{name}"), text, *mode);
            let other = format!("stage/app/deep/{number}");
            match way {
                "link" => sandbox.link(&other, format!("/{name}")),
                "link to its directory" => sandbox.link(&other, format!("/{}", name.rsplit_once('/').unwrap().0)),
                "hard link" => std::fs::hard_link(sandbox.path(format!("stage/{name}")), sandbox.path(other)).unwrap(),
                "package's link" => {
                    sandbox.link(&format!("stage/etc/web/{number}"), format!("/{name}"));
                    listed.push(format!("etc/web/{number}"));
                }
                _ => {}
            }
        }
        install(&sandbox, "dpkg", ["web", "web", ""], &Vec::from_iter(listed.iter().map(String::as_str)));
        let outcome = export_from_stage(&sandbox, "/app --package web");
        assert!(outcome.status == 0 && outcome.stderr.contains("where credentials are kept"), "{way}: {outcome:?}");
        assert_eq!(
            (leaks(&sandbox).as_str(), gone_in(&sandbox, &["app/plain", "etc/web/plain"]).len()),
            ("", 2),
            "{way}"
        );
    }
}

#[test]
fn credentials_go_in_if_they_are_named_themselves_or_shipped() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    let kept = ["app/.env/bin/activate", "app/my.netrc", "usr/share/web/.npmrc"];
    let credentials = ["app/.aws/config", "app/.git/hooks/check", "app/.netrc", "app/.git/config", "app/.kube/config"];
    let all = [&kept[..], &credentials].concat();
    bare_stage(&sandbox, &all);
    install(&sandbox, "dpkg", ["web", "web", ""], &kept[2..]);
    let warning = "leaving out /app/.aws /app/.git /app/.kube/config /app/.netrc, where credentials are kept; name it";
    export_from_stage(&sandbox, "/app --package web").warns(0, "", &[warning]);
    assert_eq!(gone_in(&sandbox, &all), kept);
    assert_eq!(gone_in(&sandbox, &["app/.aws", "app/.git"]), [""; 0]);
    assert_eq!(export_from_stage(&sandbox, "/app /app/.aws /app/.git/hooks /app/.netrc /app/.kube").status, 0);
    assert_eq!(gone_in(&sandbox, &credentials), credentials[..3]);
}

#[test]
fn a_key_with_a_second_name_goes_in_if_its_directory_is_named() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    bare_stage(&sandbox, &[]);
    sandbox.write("stage/root/.ssh/id", MARKER, 0o600);
    std::fs::hard_link(sandbox.path("stage/root/.ssh/id"), sandbox.path("stage/backup")).unwrap();
    export_from_stage(&sandbox, "/root/.ssh").is(0, "");
    assert_eq!(leaks(&sandbox), "stage/out/root/.ssh/id\n");
}

#[test]
fn a_program_that_only_knows_a_keys_header_goes_in() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    bare_stage(&sandbox, &[]);
    let texts = [
        format!("const START = \"{HEADER}\\n\";\nreturn createPrivateKeyFromEncodedString(text);"),
        format!("{HEADER}\n<your key, from /usr/local/share/examples/of/some/keys>\n"),
        format!("{HEADER}\nPASTE YOUR OWN KEY HERE, AND TELL NOBODY\n"),
        format!("'{HEADER}', '-----END PRIVATE KEY-----', '{MARKER}'"),
        format!("'{HEADER}'{}{MARKER}", "\n".repeat(1024)),
        format!("\x7fELF{HEADER}\n{MARKER}"),
    ];
    texts.iter().zip(0..).for_each(|(text, number)| sandbox.write(&format!("stage/app/deep/{number}"), text, 0o644));
    export_from_stage(&sandbox, "/app").is(0, "");
    assert_eq!(sandbox.list("stage/out/app/deep").len(), texts.len());
}

#[test]
fn a_link_brings_a_private_file_only_from_within_what_was_named() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    let files = ["app/own", "srv/data/own", "root/build/output"];
    bare_stage(&sandbox, &files);
    for (name, number) in files.iter().zip(0..) {
        sandbox.link(&format!("stage/app/{number}"), format!("/{name}"));
    }
    files[..2].iter().for_each(|name| sandbox.chmod(&format!("stage/{name}"), 0o600));
    sandbox.chmod("stage/root", 0o700);
    export_from_stage(&sandbox, "/app /srv").warns(0, "", &["leaving out /root/build/output, which is private"]);
    assert_eq!(gone_in(&sandbox, &files), files[..2]);
}

#[test]
fn an_empty_file_is_no_secret_though_it_shares_an_inode_with_one() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    bare_stage(&sandbox, &["app/index"]);
    for (secret, name) in [("stage/etc/security/opasswd", "stage/app/one"), ("stage/root/.netrc", "stage/app/two")] {
        sandbox.write(secret, "", 0o644);
        std::fs::hard_link(sandbox.path(secret), sandbox.path(name)).unwrap();
    }
    export_from_stage(&sandbox, "/app").is(0, "");
    assert_eq!(sandbox.list("stage/out/app"), ["index", "one", "two"]);
}

#[test]
fn private_configuration_that_was_edited_goes_in_and_is_named() {
    require!(has_namespaces(), NAMESPACES);
    let sandbox = Sandbox::new();
    let files =
        ["etc/disk/edited.conf", "etc/disk/shipped.conf", "etc/disk/public.conf", "opt/edited.conf", "opt/data"];
    bare_stage(&sandbox, &[]);
    install(&sandbox, "dpkg", ["disk", "disk", ""], &files);
    let sum = sandbox.run("md5sum stage/etc/disk/shipped.conf").stdout[..32].to_owned();
    let listed: String = files[..4].iter().map(|name| format!(" /{name} {sum}\n")).collect();
    let status = format!("{}\nConffiles:\n{listed}", sandbox.read("stage/var/lib/dpkg/status").trim_end());
    sandbox.write("stage/var/lib/dpkg/status", status, 0o644);
    [0, 1, 3, 4].iter().for_each(|&index| sandbox.chmod(&format!("stage/{}", files[index]), 0o600));
    export_from_stage(&sandbox, "--package disk").warns(0, "", &["edited: /etc/disk/edited.conf /opt/edited.conf; if"]);
    assert_eq!(gone_in(&sandbox, &files), files);
    export_from_stage(&sandbox, "--package disk /etc/disk/edited.conf --exclude /opt/edited.conf").is(0, "");
}
