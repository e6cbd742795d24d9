//! `https://`, against OpenSSL's server and against servers that misbehave.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};

use crate::require;
use crate::support::*;

/// It answers with the file that a request names, which has a whole HTTP answer.
fn openssl_server(sandbox: &Sandbox, key: &str, options: &str) -> (Process, u16) {
    let made = sandbox.run(&format!("openssl req -x509 -nodes -subj /CN=other -keyout key -out cert -newkey {key}"));
    assert_eq!(made.status, 0, "{made:?}");
    sandbox.write("well", "HTTP/1.0 200 OK\r\nContent-Length: 2\r\n\r\nok", 0o644);
    let port = free_port();
    let mut server =
        sandbox.start(&format!("openssl s_server -HTTP -cert cert -key key -accept 127.0.0.1:{port} {options}"));
    server.stdout.expect("ACCEPT");
    (server, port)
}

fn probe(sandbox: &Sandbox, port: u16, path: &str) -> Outcome {
    sandbox.run(&format!("flockinit -w 20 --probe https://127.0.0.1:{port}/{path}"))
}

fn serve_once(answer: impl FnOnce(TcpStream) + Send + 'static) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || answer(listener.accept().unwrap().0));
    port
}

#[test]
fn each_usual_key_passes_unverified_also_with_a_request_for_a_client_certificate() {
    require!(has_program("openssl"), "openssl");
    let sandbox = Sandbox::new();
    for key in ["rsa:2048", "ed25519", "ec -pkeyopt ec_paramgen_curve:P-256", "ec -pkeyopt ec_paramgen_curve:P-384"] {
        let (_server, port) = openssl_server(&sandbox, key, "-verify 1");
        probe(&sandbox, port, "well").is(0, "");
        sandbox.run(&format!("flockinit -q --wait-for HTTPS://localhost:{port}/well --no-command")).is(0, "");
    }
}

#[test]
fn an_answer_is_judged_as_over_http_and_a_redirect_may_change_the_scheme() {
    require!(has_program("openssl"), "openssl");
    let sandbox = Sandbox::new();
    let (_server, port) = openssl_server(&sandbox, "ed25519", "");
    sandbox.write("sick", "HTTP/1.0 500 No\r\n\r\n", 0o644);
    sandbox.write("moved", "HTTP/1.0 302 Found\r\nLocation: /sick\r\n\r\n", 0o644);
    sandbox.write("short", "HTTP/1.0 200 OK\r\nContent-Length: 9\r\n\r\nok", 0o644);
    sandbox.write("unframed", "HTTP/1.0 200 OK\r\n\r\nok", 0o644);
    probe(&sandbox, port, "unframed").is(0, "");
    for (path, cause) in [("sick", "status 500"), ("moved", "status 500"), ("short", "cut short")] {
        probe(&sandbox, port, path).fails(1, &[&format!("https://127.0.0.1:{port}/{path} is not ready"), cause]);
    }
    let plain = serve_once(move |mut client| {
        let _ = client.read(&mut [0; 1024]);
        let _ = write!(
            client,
            "HTTP/1.0 302 Found\r\nLocation: https://127.0.0.1:{port}/sick\r\nContent-Length: 0\r\n\r\n"
        );
    });
    sandbox.run(&format!("flockinit -w 20 --probe http://127.0.0.1:{plain}")).fails(1, &["status 500"]);
}

#[test]
fn a_server_that_we_cannot_speak_to_gets_a_message_with_the_cause() {
    require!(has_program("openssl"), "openssl");
    let sandbox = Sandbox::new();
    let names = Vec::from_iter((0..900).map(|number| format!("DNS:name-{number:04}.example.com"))).join(",");
    for (key, options, cause) in [
        ("ed25519", "-tls1_2", "no TLS 1.3"),
        ("ed25519", "-groups X25519", "P-256"),
        ("ed25519", "-Verify 1", "client certificate"),
        (&format!("ed25519 -addext subjectAltName={names}"), "", "16 KiB"),
    ] {
        let (_server, port) = openssl_server(&sandbox, key, options);
        probe(&sandbox, port, "well").fails(1, &[cause]);
    }
}

#[test]
fn a_server_that_stalls_closes_or_sends_garbage_fails() {
    let sandbox = Sandbox::new();
    let answering = |answer: Vec<u8>| {
        serve_once(move |mut client| {
            let _ = client.read(&mut [0; 1024]).and_then(|_| client.write_all(&answer));
        })
    };
    probe(&sandbox, answering(Vec::new()), "").fails(1, &["closed the connection"]);
    probe(&sandbox, answering(b"HTTP/1.1 200 OK\r\n\r\n".into()), "").fails(1, &["write http://"]);
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    sandbox.run(&format!("flockinit -w 0.2 --probe https://{}", silent.local_addr().unwrap())).fails(1, &["no answer"]);
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..40 {
        let length = random.u8(..);
        let header = [random.u8(20..24), 3, 3, 0, length];
        let record = header.into_iter().chain((0..length).map(|_| random.u8(..40))).collect();
        probe(&sandbox, answering(record), "").fails(1, &["TLS handshake failed"]);
    }
}

#[test]
fn a_real_answer_that_is_cut_or_damaged_anywhere_never_crashes_the_check() {
    require!(has_program("openssl"), "openssl");
    let sandbox = Sandbox::new();
    let (_server, port) = openssl_server(&sandbox, "ed25519", "-num_tickets 0");
    let mut failures = 0;
    for (offset, is_cut) in (0..700).step_by(23).flat_map(|offset| [(offset, true), (offset, false)]) {
        let relay = serve_once(move |mut client| {
            let server = TcpStream::connect(("127.0.0.1", port)).unwrap();
            let (mut requests, mut upstream) = (client.try_clone().unwrap(), server.try_clone().unwrap());
            std::thread::spawn(move || {
                (std::io::copy(&mut requests, &mut upstream), upstream.shutdown(Shutdown::Both))
            });
            let bytes = std::io::BufReader::new(&server).bytes().map_while(Result::ok).enumerate();
            for (position, byte) in bytes.take(if is_cut { offset } else { usize::MAX }) {
                let _ = client.write_all(&[if position == offset { !byte } else { byte }]);
            }
            let _ = client.shutdown(Shutdown::Both);
        });
        let outcome = sandbox.run(&format!("flockinit -w 2 --probe https://127.0.0.1:{relay}/well"));
        // Nothing protects the version in a record's header.
        assert!(outcome.status == 1 || (outcome.status == 0 && !is_cut), "{offset}: {outcome:?}");
        assert!(!outcome.stderr.contains("internal error"), "{offset}: {outcome:?}");
        failures += outcome.status;
    }
    assert!(failures > 55);
}
