//! A URL's user, password and query, and a helper's arguments, are in no message.

use crate::require;
use crate::support::*;

#[test]
fn no_message_has_a_secret() {
    let port = free_port();
    for (line, shown) in [
        ("--wait-for http://admin:s3cret@host/ready lock /app", "'http://host/ready'"),
        ("--wait-for postgres://admin:s3cret@host/db lock /app", "'postgres://host/db'"),
        ("--wait-for https://admin:s3/cr@et@host:6443/?token=s3cret lock /app", "'https://host:6443/'"),
        ("--wait-for http://admin:s3?cret@host/ lock /app", "'http://...'"),
        ("--wait-for http://admin@host/?mail=a@b&token=s3cret lock /app", "'http://...'"),
        ("--wait-for tcp:admin:s3cret@host:1 lock /app", "'tcp:host:1'"),
        ("--wait-for admin:s3cret@host:1 lock /app", "'host:1'"),
        ("--wait-for '/bin/check s3cret' lock /app", "'/bin/check'"),
        ("--wait-for 'exec:check s3cret' lock /app", "'exec:check'"),
        ("--run-before '/bin/check \"s3cret' lock /app", "'/bin/check'"),
        ("'--run-before /bin/check s3cret' lock /app", "'--run-before /bin/check'"),
        ("'-run-before=/bin/check s3cret' lock /app", "-run-before=/bin/check"),
        ("--wait-fro=http://host/?token=s3cret lock /app", "'--wait-fro=http://host/'"),
        ("lock '--wait-for=exec:/bin/check s3cret' /app", "'--wait-for=exec:/bin/check'"),
        ("--status lock http://host/?s3cret", "'http://host/'"),
        ("--timeout http://host/?s3cret lock /app", "'http://host/'"),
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
            assert!(all.contains(shown) && !all.contains("cret") && !all.contains("admin"), "{line}: {all}");
        }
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
