//! Finds the installed package that a name such as `nginx:amd64=1.26.3-3` asks for.

use crate::export::database::{Database, Package, bare_name};
use crate::os::text::Shown;
use crate::report::{Failure, Kind, Result};

pub fn find<'a>(request: &[u8], database: &'a Database) -> Result<&'a Package> {
    choose(&Shown(request).to_string(), database).map_err(|cause| {
        Failure::new(Kind::NoInput, cause).during(format!("unable to export the package {}", Shown(request)))
    })
}

fn choose<'a>(request: &str, database: &'a Database) -> std::result::Result<&'a Package, String> {
    let name = bare_name(request.as_bytes());
    let mut found = database.find(&name);
    if found.is_empty() {
        return Err(absence(request, database).into());
    }
    let rest = request.strip_prefix(&name).unwrap_or_default();
    let (qualifier, constraint) = rest.split_at(rest.find(['=', '~', '<', '>']).unwrap_or(rest.len()));
    let installed = Vec::from_iter(found.iter().map(|package| describe(package))).join(", ");
    // No database records the release or repository that may follow a / or an @.
    match qualifier.split(['/', '@']).next().and_then(|start| start.strip_prefix(':')) {
        None | Some("any" | "native") if found.iter().any(|package| !package.is_foreign) => {
            found.retain(|package| !package.is_foreign);
        }
        None | Some("any") => {}
        Some(architecture) => found.retain(|package| is_for(package, architecture, database)),
    }
    if constraint.starts_with(['<', '>']) {
        return Err(format!("a range of versions cannot be checked; give the name alone, for {installed}"));
    }
    found.retain(|package| has_version(package, constraint));
    match found[..] {
        [package] => Ok(package),
        [] => Err(format!("it is not installed in this stage, which has {installed}")),
        _ => {
            let names = Vec::from_iter(found.iter().map(|package| package.full_name())).join(", ");
            Err(format!("several packages provide that name; give the one that you mean: {names}"))
        }
    }
}

fn describe(package: &Package) -> String {
    format!("{} {} for {}", package.name, package.version, package.architecture)
}

/// apt takes the native architecture's name for a package that suits them all.
fn is_for(package: &Package, architecture: &str, database: &Database) -> bool {
    let is_native = || database.packages.iter().any(|other| !other.is_foreign && other.architecture == architecture);
    package.architecture == architecture || (package.architecture == "all" && is_native())
}

/// `=1.2*` is apt's way to give the start of a version, and `~1.2` is apk's.
fn has_version(package: &Package, constraint: &str) -> bool {
    let wanted = constraint.trim_start_matches(['=', '~']);
    if let Some(start) = wanted.strip_suffix('*') {
        package.version.starts_with(start)
    } else if constraint.trim_start_matches('=').starts_with('~') {
        package.version.strip_prefix(wanted).is_some_and(|rest| !rest.starts_with(|next: char| next.is_ascii_digit()))
    } else {
        constraint.is_empty() || package.version == wanted
    }
}

fn absence(request: &str, database: &Database) -> &'static str {
    if database.packages.is_empty() {
        "this stage has no database of dpkg or apk, and RPM's is not read; name the files as PATHs"
    } else if request.starts_with('/') {
        "that is a PATH, which needs no --package"
    } else {
        "it is not installed in this stage"
    }
}
