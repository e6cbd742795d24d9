//! A list of environment variables: ours, or the one that is being built for the command.

use std::collections::BTreeSet;
use std::ffi::{CStr, CString};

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
        self.0.retain(|entry| value_in(entry, name).is_none());
    }

    pub fn set(&mut self, name: &[u8], value: &[u8]) {
        self.remove(name);
        self.0.push(leak_word(&[name, b"=", value].concat()));
    }

    /// As `set` for each in turn, but fast enough for a hundred thousand of them.
    pub fn set_all(&mut self, assignments: &[(Vec<u8>, Vec<u8>)]) {
        let mut names = BTreeSet::new();
        let last_of_each = assignments.iter().rev().filter(|(name, _)| names.insert(name.as_slice()));
        let added: Vec<_> = last_of_each.map(|(name, value)| leak_word(&[name, &b"="[..], value].concat())).collect();
        self.0.retain(|entry| !names.contains(split_while(entry.to_bytes(), |&byte| byte != b'=').0));
        self.0.extend(added.iter().rev());
    }
}

fn value_in(entry: &'static CStr, name: &[u8]) -> Option<&'static CStr> {
    CStr::from_bytes_with_nul(entry.to_bytes_with_nul().strip_prefix(name)?.strip_prefix(b"=")?).ok()
}

/// A C string that lasts as long as the kernel's own arguments do. It ends at the first NUL, if there is one.
pub fn leak_word(bytes: &[u8]) -> &'static CStr {
    let before_nul = bytes.split(|&byte| byte == 0).next().unwrap_or_default();
    Box::leak(CString::new(before_nul).unwrap_or_default().into_boxed_c_str())
}
