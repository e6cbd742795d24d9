//! Cargo lets no package make itself static, and `cargo install --git` does not read .cargo/config.toml.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let features = std::env::var("CARGO_CFG_TARGET_FEATURE").unwrap_or_default();
    if !features.split(',').any(|feature| feature == "crt-static") {
        println!(
            "cargo::warning=this build is dynamically linked, so it will not run in a scratch image; \
             for a static one, set RUSTFLAGS=-Ctarget-feature=+crt-static and add --target host-tuple"
        );
    }
}
