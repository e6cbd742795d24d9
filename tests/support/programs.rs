//! Small C programs, for the tests of libraries and loaders.

use super::Sandbox;

/// Builds `app`, which calls a function in `lib/libgreet.so`. `lib/empty.so` is a build that lacks it.
pub fn build_dynamic_program(sandbox: &Sandbox, compiler: &str) {
    sandbox.write("lib/greet.c", "#include <stdio.h>\nvoid greet(void) { puts(\"hello\"); }", 0o644);
    sandbox.write("lib/empty.c", "", 0o644);
    sandbox.write("app.c", "void greet(void); int main(void) { greet(); return 0; }", 0o644);
    for words in [
        "-shared -fPIC -o lib/libgreet.so lib/greet.c",
        "-shared -fPIC -o lib/empty.so lib/empty.c",
        "-o app app.c -Llib -lgreet -Wl,-rpath,$ORIGIN/lib",
    ] {
        sandbox.run(&format!("{compiler} {words}")).is(0, "");
    }
}
