//! Tries the names that Go and glibc would, in their order, since musl's own search gives up too soon. musl makes the
//! queries. It asks all name servers at once, and takes the first answer.

use std::net::IpAddr;

use bstr::ByteSlice;

use crate::os::files;
use crate::os::text::{Shown, split_while, words_of};
use crate::sys::resolver;

/// Calls `connect` with the name's addresses, one family at a time, until it succeeds.
pub fn connect_to<T>(name: &str, connect: impl Fn(&[IpAddr]) -> Result<T, String>) -> Result<T, String> {
    let explain = |error| format!("{name}: {error}");
    if let Some(listed) = as_listed_in_hosts(name) {
        return connect(&resolver::addresses_of(&listed, libc::AF_UNSPEC).map_err(explain)?);
    }
    let mut lookup_error = String::new();
    for full_name in full_names(name) {
        let mut refusal = None;
        // Asked for together, a failure for one family would hide the other's answer.
        for family in [libc::AF_INET, libc::AF_INET6] {
            match resolver::addresses_of(&full_name, family).map(|addresses| connect(&addresses)) {
                Ok(Ok(connection)) => return Ok(connection),
                Ok(Err(error)) => drop(refusal.get_or_insert(error)),
                Err(error) => lookup_error = error,
            }
        }
        // The first name that has an address is the one that was meant.
        if let Some(refusal) = refusal {
            return Err(refusal);
        }
    }
    Err(explain(lookup_error))
}

/// musl looks there only for the name as it is spelt there, and we ask it for names with a final dot.
fn as_listed_in_hosts(name: &str) -> Option<String> {
    let hosts = files::read("/etc/hosts").ok()?;
    let mut names = hosts.lines().flat_map(|line| words_of(split_while(line, |&byte| byte != b'#').0).skip(1));
    names.find(|listed| listed.eq_ignore_ascii_case(name.as_bytes())).map(|listed| Shown(listed).to_string())
}

/// The names to ask for, in order. Each ends in a dot, which turns the C library's own search off.
fn full_names(name: &str) -> Vec<String> {
    if name.ends_with('.') {
        return vec![name.to_owned()];
    }
    // As for the C library, a line that makes no sense is passed over.
    let (settings, _) = resolv_conf::Config::parse_with_errors(&files::read("/etc/resolv.conf").unwrap_or_default());
    let domains = settings
        .get_last_search_or_domain()
        .map(|domain| domain.trim_end_matches('.'))
        .filter(|domain| !domain.is_empty());
    let mut names: Vec<_> = domains.map(|domain| format!("{name}.{domain}.")).collect();
    let has_enough_dots = name.matches('.').count() >= settings.ndots as usize;
    names.insert(if has_enough_dots { 0 } else { names.len() }, format!("{name}."));
    names
}
