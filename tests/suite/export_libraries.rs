//! An export has the libraries that a program, or a plug-in's host, would load.

use std::path::Path;

use crate::require;
use crate::support::*;

#[test]
fn a_plug_in_brings_its_libraries_and_each_processor_gets_its_build() {
    require!(has_program("cc"), "cc");
    let Some(sandbox) = Sandbox::outside_mounts() else { return skip(UNMOUNTED_DIRECTORY) };
    build_dynamic_program(&sandbox, "cc");
    sandbox.write("plug.c", "void greet(void), of_host(void); void go(void) { greet(); of_host(); }", 0o644);
    sandbox.run("cc -shared -fPIC -o plug.so plug.c -Llib -lgreet -Wl,-rpath,$ORIGIN/lib").is(0, "");
    let builds =
        ["lib/glibc-hwcaps/x86-64-v2/libgreet.so", "lib/glibc-hwcaps/x86-64-v9/libgreet.so", "lib/libgreet.so"];
    builds[..2].iter().for_each(|name| sandbox.write(name, std::fs::read(sandbox.path(builds[2])).unwrap(), 0o755));
    export_quietly(&sandbox, "plug.so").is(0, "");
    assert!(builds.iter().all(|name| exported(&sandbox, name).exists()));
}

#[test]
fn a_library_outside_the_default_path_is_found_in_the_export_too() {
    require!(
        has_namespaces() && has_program("musl-gcc") && Path::new("/sbin/ldconfig").exists(),
        "musl-gcc and ldconfig"
    );
    for compiler in ["cc", "musl-gcc"] {
        let Some(sandbox) = Sandbox::outside_mounts() else { return skip(UNMOUNTED_DIRECTORY) };
        build_dynamic_program(&sandbox, compiler);
        sandbox.run(&format!("{compiler} -o plain app.c -Llib -lgreet")).is(0, "");
        let outcome = sandbox.run("LD_LIBRARY_PATH=~/lib flockinit-export -q stage plain /sbin/ldconfig");
        assert_eq!(outcome.status, 0);
        assert!(
            sandbox
                .run("LD_LIBRARY_PATH=~/lib flockinit-export other plain")
                .stderr
                .contains("through LD_LIBRARY_PATH")
        );
        for settings in ["ld.so.conf".to_owned(), format!("ld-musl-{}.path", std::env::consts::ARCH)] {
            sandbox.write(&format!("stage/etc/{settings}"), sandbox.path("lib").display().to_string(), 0o644);
        }
        if compiler == "cc" {
            sandbox.run("/sbin/ldconfig -r stage").is(0, "");
        }
        export_inside(&sandbox, "stage", "-q /out ~/plain").is(0, "");
        run_inside(&sandbox, "stage/out", "--no-lock ~/plain").is(0, "hello\n");
    }
}

/// Builds `plugs/plug.so`. It needs lib/libgreet.so, and host/libhost.so, which only its host can find.
fn build_plug_in(sandbox: &Sandbox, compiler: &str) {
    build_dynamic_program(sandbox, compiler);
    sandbox.write("host/host.c", "void of_host(void) {}", 0o644);
    sandbox.write("plugs/plug.c", "void greet(void), of_host(void); void go(void) { greet(); of_host(); }", 0o644);
    for words in [
        "-o host/libhost.so host/host.c",
        "-o plugs/plug.so plugs/plug.c -Lhost -lhost -Llib -lgreet -Wl,-rpath,$ORIGIN/../lib",
    ] {
        sandbox.run(&format!("{compiler} -shared -fPIC {words}")).is(0, "");
    }
}

#[test]
fn a_library_that_the_export_has_counts_as_found_for_a_plug_in_in_any_order() {
    require!(has_program("cc") && has_program("musl-gcc"), "cc and musl-gcc");
    for (compiler, other) in [("cc", "musl-gcc"), ("musl-gcc", "cc")] {
        let Some(sandbox) = Sandbox::outside_mounts() else { return skip(UNMOUNTED_DIRECTORY) };
        build_plug_in(&sandbox, compiler);
        sandbox.write("other.c", "int main(void) { return 0; }", 0o644);
        sandbox.run(&format!("{other} -o other other.c")).is(0, "");
        let mut listings = Vec::new();
        for paths in ["other host plugs/plug.so", "plugs/plug.so host other"] {
            export_quietly(&sandbox, paths).is(0, "");
            assert!(exported(&sandbox, "lib/libgreet.so").exists(), "{compiler} {paths}");
            listings.push(sandbox.run("/bin/sh -c 'find out | sort; rm -r out'").stdout);
        }
        assert_eq!(listings[0], listings[1]);
        assert!(listings[0].contains("/libc.so.6\n") && listings[0].contains("/ld-musl-"), "{compiler}");
    }
}

#[test]
fn one_missing_library_drops_no_other() {
    require!(has_program("cc"), "cc");
    let Some(sandbox) = Sandbox::outside_mounts() else { return skip(UNMOUNTED_DIRECTORY) };
    build_plug_in(&sandbox, "cc");
    export_quietly(&sandbox, "plugs").warns(0, "", &["plug.so goes in, but will not work", "missing: libhost.so;"]);
    assert!(exported(&sandbox, "lib/libgreet.so").exists());
    export_quietly(&sandbox, "plugs/plug.so").fails(127, &["missing: libhost.so;"]);
}

#[test]
fn an_older_processor_finds_the_plain_build_by_its_soname() {
    require!(has_namespaces() && has_program("cc") && cfg!(target_arch = "x86_64"), "cc on amd64");
    let sandbox = Sandbox::new();
    stage(&sandbox);
    build_dynamic_program(&sandbox, "cc");
    sandbox.run("cc -shared -fPIC -Wl,-soname,libw.so.6 -o libw.so.6.0.1 lib/greet.c").is(0, "");
    sandbox.run("cc -o stage/app app.c libw.so.6.0.1").is(0, "");
    for directory in ["stage/opt/lib", "stage/opt/lib/glibc-hwcaps/x86-64-v2"] {
        sandbox.write(
            &format!("{directory}/libw.so.6.0.1"),
            std::fs::read(sandbox.path("libw.so.6.0.1")).unwrap(),
            0o755,
        );
    }
    sandbox.write("stage/etc/ld.so.conf", "/opt/lib", 0o644);
    sandbox.run("/sbin/ldconfig -r stage").is(0, "");
    export_from_stage(&sandbox, "/app").warns(0, "", &["scanners will not see 1 of the libraries, such as /opt/lib/"]);
    for tunables in ["", "glibc.cpu.hwcaps=-SSE4_2"] {
        sandbox.run(&format!("GLIBC_TUNABLES={tunables} puppet pid-1 chroot:stage/out exec /app")).is(0, "hello\n");
    }
}
