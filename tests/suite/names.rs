//! A name that glibc resolves, we resolve to the same address.

use crate::require;
use crate::support::*;

#[test]
fn a_name_leads_where_getent_says() {
    require!(has_namespaces() && has_program("getent"), NAMESPACES);
    let long_search =
        format!("search {} last.test", (0..9).map(|n| format!("{}{n}.test ", "a".repeat(30))).collect::<String>());
    // A wrong answer would be 127.0.0.9, where nobody listens.
    for (name, settings, zone, expected) in [
        ("etcd.test", "", "etcd.test A 127.0.0.3", "127.0.0.3"),
        ("etcd.test", "", "etcd.test A 127.0.0.3\netcd.test AAAA servfail", "127.0.0.3"),
        ("etcd.test", "", "etcd.test A tcp:127.0.0.3\netcd.test AAAA empty", "127.0.0.3"),
        ("etcd.test", "", "etcd.test AAAA ::1", "::1"),
        ("etcd", &long_search, "etcd.last.test A 127.0.0.3\netcd A 127.0.0.9", "127.0.0.3"),
        ("etcd.ns", "search svc.test", "etcd.ns.svc.test A 127.0.0.3", "127.0.0.3"),
        (
            "etcd",
            "search a.test b.test.",
            "etcd.a.test A empty\netcd.a.test AAAA empty\netcd.b.test A 127.0.0.3",
            "127.0.0.3",
        ),
        ("etcd.ns", "search a.test", "etcd.ns A 127.0.0.3\netcd.ns.a.test A 127.0.0.9", "127.0.0.3"),
        (
            "etcd.ns",
            "domain a.test\noptions ndots:5 unheard-of",
            "etcd.ns A 127.0.0.9\netcd.ns.a.test A 127.0.0.3",
            "127.0.0.3",
        ),
        ("etcd.", "search a.test", "etcd A 127.0.0.3\netcd.a.test A 127.0.0.9", "127.0.0.3"),
        ("Listed", "search a.test", "* A 127.0.0.9", "127.0.0.3"),
        ("remark", "", "* A 127.0.0.3", "127.0.0.3"),
        ("etcd", "search a.test b.test", "etcd.a.test A 127.0.0.9\netcd.b.test A 127.0.0.3", "127.0.0.9"),
    ] {
        if expected == "::1" && !has_ipv6() {
            continue;
        }
        let sandbox = Sandbox::new();
        sandbox.write("zone", zone, 0o644);
        sandbox.write(
            "resolv.conf",
            format!("nameserver 127.0.0.1\noptions timeout:1 attempts:1\n{settings}\n"),
            0o644,
        );
        sandbox.write("hosts", "127.0.0.3 other listed # remark\n", 0o644);
        let server = if expected == "::1" { "[::1]" } else { "127.0.0.3" };
        let setup = format!(
            "private-network private-mounts bind:resolv.conf,/etc/resolv.conf bind:hosts,/etc/hosts zone:zone listen:{server}:2379 keep-listener"
        );
        let by_glibc = sandbox.run(&format!("puppet {setup} exec getent --no-addrconfig ahosts {name}"));
        assert_eq!(by_glibc.stdout.split(' ').next(), Some(expected), "{name}: {zone}");
        let ours = sandbox.run(&format!("puppet {setup} exec flockinit -w 20 --probe tcp:{name}:2379"));
        if expected == "127.0.0.9" { ours.fails(1, &["Connection refused"]) } else { ours.is(0, "") }
    }
}
