//! What a package tells the system about its server: the users that it runs as, and the directories that it needs.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use crate::export::database::{Package, without_usr};
use crate::export::gate::Reach;
use crate::export::inventory::{Content, Inventory};
use crate::os::files::{self, path_of};
use crate::os::text::{number, words_of};

const UNITS: &str = "/lib/systemd/system/";
const TMPFILES: &str = "/lib/tmpfiles.d/";
const SYSUSERS: &str = "/lib/sysusers.d/";
/// The settings with which a unit has systemd make directories, and where it makes them.
const UNIT_DIRECTORIES: [(&str, &str); 4] = [
    ("RuntimeDirectory", "/run"),
    ("StateDirectory", "/var/lib"),
    ("CacheDirectory", "/var/cache"),
    ("LogsDirectory", "/var/log"),
];

/// The stage's users and groups, by name.
pub struct Accounts {
    /// Each has its own number and that of its group.
    users: BTreeMap<Vec<u8>, (u32, u32)>,
    groups: BTreeMap<Vec<u8>, u32>,
}

impl Accounts {
    pub fn read() -> Self {
        let id = |digits| u32::try_from(number(digits, 10)?).ok();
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

    /// The users other than root that are named like a package, or that its installation or its units mention.
    pub fn users_of(&self, package: &Package) -> BTreeSet<u32> {
        let declarations = [UNITS, TMPFILES, SYSUSERS].into_iter().flat_map(|directory| texts_in(directory, package));
        let text = bstr::join(" ", declarations.chain([package.installation_script()]));
        let words = text.split(|byte| !byte.is_ascii_alphanumeric() && !b"-_".contains(byte));
        let words = words.chain([package.name.as_bytes(), package.source.as_bytes()]);
        words.filter_map(|word| Some(self.users.get(word)?.0)).filter(|&user| user != 0).collect()
    }

    /// A name that is not known, or not given, means root for a user, and the user's own for a group.
    fn owner(&self, user: &[u8], group: &[u8]) -> (u32, u32) {
        let (user, own_group) = self.users.get(user).copied().unwrap_or_default();
        (user, self.groups.get(group).copied().unwrap_or(own_group))
    }
}

/// A directory that systemd would make before the server starts.
struct Declared {
    path: PathBuf,
    mode: u32,
    owner: (u32, u32),
}

/// No systemd runs in a build or in the image, so we make these directories.
pub fn add_declared_directories(package: &Package, accounts: &Accounts, inventory: &mut Inventory) {
    let of_units = texts_in(UNITS, package).flat_map(|unit| declared_in_unit(&unit, accounts));
    let of_tmpfiles = texts_in(TMPFILES, package).flat_map(|table| declared_in_tmpfiles(&table, accounts));
    let reason = format!("the package {} declares it", package.name);
    for Declared { path, mode, owner } in of_tmpfiles.chain(of_units) {
        let real = files::walk(&path, |_| true);
        // A % starts a specifier, such as the name of an instance.
        if !(real.starts_with("/run") || real.starts_with("/var")) || files::bytes_of(&real).contains(&b'%') {
            continue;
        }
        match fs::metadata(&real) {
            Ok(found) if !found.is_dir() || inventory.gate.named.contains(&real) => {}
            Ok(found) if found.uid() != 0 || owner == (0, 0) => {
                inventory.add_if_present(&real, Reach::Asked, &reason);
            }
            _ => inventory.add_made(&real, Content::Directory { mode, owner: Some(owner) }, &reason),
        }
    }
}

fn texts_in(directory: &str, package: &Package) -> impl Iterator<Item = Vec<u8>> {
    let paths = package.paths().filter(move |path| without_usr(path).starts_with(directory.as_bytes()));
    paths.filter_map(|path| files::read(path).ok())
}

fn mode_from(digits: &[u8]) -> u32 {
    number(digits, 8).map_or(0o755, |mode| (mode & 0o7777) as u32)
}

fn declared_in_unit(unit: &[u8], accounts: &Accounts) -> Vec<Declared> {
    let values = |key: String| unit.lines().filter_map(move |line| line.strip_prefix(format!("{key}=").as_bytes()));
    let value = |key: String| values(key).next_back().unwrap_or_default().trim_ascii();
    let owner = accounts.owner(value("User".into()), value("Group".into()));
    let mut declared = Vec::new();
    for (key, top) in UNIT_DIRECTORIES {
        let mode = mode_from(value(format!("{key}Mode")));
        let paths = values(key.into()).flat_map(words_of).map(|name| Path::new(top).join(path_of(name)));
        declared.extend(paths.map(|path| Declared { path, mode, owner }));
    }
    declared
}

/// Each line has a type, a path, a mode, a user and a group. The last three may be left out.
fn declared_in_tmpfiles(table: &[u8], accounts: &Accounts) -> Vec<Declared> {
    let declared_in = |line| {
        let words: Vec<_> = words_of(line).collect();
        let word = |index: usize| words.get(index).copied().unwrap_or_default();
        let (mode, owner) = (mode_from(word(2)), accounts.owner(word(3), word(4)));
        matches!(word(0), [b'd' | b'D', ..]).then(|| Declared { path: path_of(word(1)).into(), mode, owner })
    };
    table.lines().filter_map(declared_in).collect()
}
