//! Runs our lines in docs/recipes.md, with their paths moved into the sandbox.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use crate::support::*;

const APP: &str = "#!/bin/sh\necho app $* $GREETING\n[ -z \"$GREETING\" ] || { umask; nice; }\n";

/// Answers every request with 200 until the tests end, and returns its port.
fn serve_health() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            BufReader::new(&client).lines().map_while(Result::ok).find(String::is_empty);
            client.write_all(b"HTTP/1.0 200 OK\r\n\r\n").unwrap();
        }
    });
    port
}

#[test]
fn each_recipe_does_what_it_says() {
    let sandbox = Sandbox::new();
    sandbox.write("usr/bin/app", APP, 0o755);
    sandbox.write("etc/app/ca.crt", "certificate", 0o644);
    sandbox.write("etc/app/app.env", "export GREETING='hello'\n", 0o644);
    sandbox.write("run/app/app.sock", "", 0o644);
    let (health, port) = (serve_health().to_string(), free_port().to_string());
    let recipes = include_str!("../../docs/recipes.md").lines().filter(|line| line.starts_with("    flockinit "));
    let lines: Vec<_> = recipes
        .map(|line| line.replace("2381", &health).replace("6443", &port))
        .map(|line| {
            ["/etc/", "/run/", "/usr/", "/var/"].iter().fold(line, |line, top| line.replace(top, &format!("~{top}")))
        })
        .collect();

    let niceness = sandbox.run("nice").stdout.trim().parse::<i32>().unwrap() + 5;
    let with_variables = format!("app hello\n0077\n{}\n", niceness.min(19));
    let outputs = ["app\n", "app\n", "app migrate\napp serve\n", &with_variables, "app\n", "", "", "app backup\n"];
    assert_eq!(lines.len(), outputs.len());
    for (line, output) in lines.iter().zip(outputs) {
        sandbox.run(line).is(0, output);
    }
    assert_eq!(
        (sandbox.mode("var/log/app"), sandbox.list("var/log/app")),
        (0o700, vec!["app.log".into(), "old".into()])
    );
    assert_eq!(sandbox.list("run/app"), ["backup.lock", "data", "lock", "trust.pem"]);
    assert_eq!(["run/app/trust.pem", "run/app/data/ready"].map(|name| sandbox.read(name)), ["certificate", ""]);

    let backup = lines.last().unwrap();
    sandbox.write("usr/bin/app", "#!/bin/sh\nexec sleep 100\n", 0o755);
    sandbox.run(&backup.replace("1h", "10ms")).warns(124, "", &["--max-runtime"]);
    let _held = sandbox.hold("run/app/backup.lock");
    sandbox.run(backup).fails(1, &["at once"]);
}
