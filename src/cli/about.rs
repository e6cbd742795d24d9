//! What the program says about itself: its version and its licences.

pub const VERSION: &str = env!("CARGO_PKG_VERSION");
/// The copyright notices of all that is linked in, and the names of their licences.
pub const LICENCES: &str = include_str!("licences.txt");

/// scripts/release names the commit that it builds.
pub fn version(program: &str) -> String {
    match option_env!("FLOCKINIT_COMMIT") {
        Some(commit) => format!("{program} {VERSION} (commit {commit})\n"),
        None => format!("{program} {VERSION}\n"),
    }
}

/// docker and podman read their init's version in this form.
pub fn version_as_tini() -> String {
    format!("tini version {VERSION}_flockinit\n")
}
