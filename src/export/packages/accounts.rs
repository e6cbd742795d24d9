//! The stage's users and groups.

use std::collections::BTreeMap;

use bstr::ByteSlice;

use crate::os::files;
use crate::os::text::number;

pub struct Accounts {
    /// Each has its own number and that of its group.
    users: BTreeMap<Vec<u8>, (u32, u32)>,
    groups: BTreeMap<Vec<u8>, u32>,
}

fn id(digits: &[u8]) -> Option<u32> {
    u32::try_from(number(digits, 10)?).ok()
}

impl Accounts {
    pub fn read() -> Self {
        let (passwd, group) =
            (files::read("/etc/passwd").unwrap_or_default(), files::read("/etc/group").unwrap_or_default());
        let users = passwd.lines().filter_map(|line| match Vec::from_iter(line.split_str(":"))[..] {
            [name, _, user, group, ..] => Some((name.to_vec(), (id(user)?, id(group)?))),
            _ => None,
        });
        let groups = group.lines().filter_map(|line| match Vec::from_iter(line.split_str(":"))[..] {
            [name, _, group, ..] => Some((name.to_vec(), id(group)?)),
            _ => None,
        });
        Self { users: users.collect(), groups: groups.collect() }
    }

    pub fn user_named(&self, name: &[u8]) -> Option<u32> {
        if name == b"root" { Some(0) } else { Some(self.users.get(name)?.0) }
    }

    /// By name or by number.
    pub fn user(&self, word: &[u8]) -> Option<u32> {
        id(word).or(self.user_named(word))
    }

    /// By name or by number.
    pub fn group(&self, word: &[u8]) -> Option<u32> {
        if word == b"root" { Some(0) } else { id(word).or(self.groups.get(word).copied()) }
    }

    /// Root's, for a user that the stage does not know.
    pub fn group_of(&self, user: u32) -> u32 {
        self.users.values().find(|(known, _)| *known == user).map_or(0, |&(_, group)| group)
    }
}
