//! A list of environment variables: ours, or the one that is being built for the command.

use std::ffi::CStr;

use super::text::split_while;
use crate::sys::start;

#[derive(Clone, Default)]
pub struct Environment(Vec<&'static CStr>);

impl Environment {
    pub fn inherited() -> Self {
        Self(start::environment())
    }

    pub fn entries(&self) -> &[&'static CStr] {
        &self.0
    }

    /// The value of a variable. An empty one is `Some`.
    pub fn get(&self, name: &str) -> Option<&'static CStr> {
        self.0.iter().find_map(|entry| value_in(entry, name.as_bytes()))
    }

    pub fn remove(&mut self, name: &[u8]) {
        self.keep(&|entry| value_in(entry, name).is_none());
    }

    pub fn set(&mut self, name: &[u8], value: &[u8]) {
        self.remove(name);
        self.add(name, value);
    }

    /// As `set` for each in turn, but fast enough for a hundred thousand of them.
    pub fn set_all(&mut self, assignments: &[(Vec<u8>, Vec<u8>)]) {
        let mut positions = Vec::new();
        for (position, (name, _)) in assignments.iter().enumerate() {
            positions.push((name.as_slice(), position));
        }
        positions.sort_unstable();
        let last_position_of = |wanted: &[u8]| {
            let &(name, position) = positions[..positions.partition_point(|&(name, _)| name <= wanted)].last()?;
            (name == wanted).then_some(position)
        };
        self.keep(&|entry| last_position_of(split_while(entry.to_bytes(), |&byte| byte != b'=').0).is_none());
        for (position, (name, value)) in assignments.iter().enumerate() {
            if last_position_of(name) == Some(position) {
                self.add(name, value);
            }
        }
    }

    fn keep(&mut self, is_kept: &dyn Fn(&'static CStr) -> bool) {
        self.0.retain(|entry| is_kept(entry));
    }

    fn add(&mut self, name: &[u8], value: &[u8]) {
        self.0.push(leak_word(&[name, b"=", value].concat()));
    }
}

fn value_in(entry: &'static CStr, name: &[u8]) -> Option<&'static CStr> {
    CStr::from_bytes_with_nul(entry.to_bytes_with_nul().strip_prefix(name)?.strip_prefix(b"=")?).ok()
}

/// A C string that lasts as long as the kernel's own arguments do. It ends at the first NUL, if there is one.
pub fn leak_word(bytes: &[u8]) -> &'static CStr {
    CStr::from_bytes_until_nul([bytes, b"\0"].concat().leak()).unwrap_or_default()
}
