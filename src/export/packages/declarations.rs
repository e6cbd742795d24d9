//! Reads the directories that a unit or a tmpfiles.d table declares, as systemd does or not at all.

use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use bstr::ByteSlice;

use super::accounts::Accounts;
use crate::cli::values::{self, split_words};
use crate::export::settings::lines_of;
use crate::os::files::path_of;
use crate::os::text::{Shown, number, words_of};

/// The settings with which a unit has systemd make directories, and where it makes them.
const UNIT_DIRECTORIES: [(&str, &str); 4] = [
    ("RuntimeDirectory", "/run"),
    ("StateDirectory", "/var/lib"),
    ("CacheDirectory", "/var/cache"),
    ("LogsDirectory", "/var/log"),
];

/// A directory that systemd would make before the server starts.
pub struct Declared {
    pub path: PathBuf,
    /// `None` leaves an existing directory's mode as it is.
    pub mode: Option<u32>,
    pub owner: (u32, u32),
    /// A symlink that leads to it.
    pub link: Option<PathBuf>,
}

/// The error is the declaration that we cannot follow.
pub type Declaration = Result<Declared, String>;

fn mode_from(digits: &[u8]) -> Option<u32> {
    number(digits, 8).filter(|&mode| mode <= 0o7777).map(|mode| mode as u32)
}

/// A backslash starts an escape, and % a specifier, such as the name of an instance.
fn is_plain(word: &[u8]) -> bool {
    word.find_byteset("\\%").is_none() && !path_of(word).components().any(|name| name == Component::ParentDir)
}

/// `unit` is followed by its drop-ins.
pub fn in_unit(unit: &[u8], accounts: &Accounts) -> Vec<Declaration> {
    let lines = lines_of(unit);
    // An empty value resets a setting.
    let values = |key: &str| {
        let settings = lines.iter().rev().filter_map(|line| line.split_once_str("="));
        let values =
            settings.filter(|(name, _)| name.trim_ascii() == key.as_bytes()).map(|(_, value)| value.trim_ascii());
        Vec::from_iter(values.take_while(|value| !value.is_empty()))
    };
    let value = |key: &str| values(key).first().copied();
    // A dynamic user exists only while its unit runs.
    let is_dynamic = value("DynamicUser").is_some_and(|word| values::is_one_of(word, &["1", "yes", "true", "on"]));
    let known = |id: Option<u32>| id.or(is_dynamic.then_some(0));
    let owner = known(value("User").map_or(Some(0), |user| accounts.user(user))).and_then(|user| {
        Some((user, known(value("Group").map_or(Some(accounts.group_of(user)), |group| accounts.group(group)))?))
    });
    let mut declarations = Vec::new();
    for (key, top) in UNIT_DIRECTORIES {
        let mode = value(&format!("{key}Mode")).map_or(Some(0o755), mode_from);
        let declared_in = |word: &[u8]| {
            let is_relative = |name: &&[u8]| is_plain(name) && !name.starts_with(b"/");
            let place = |name| Path::new(top).join(path_of(name));
            let (name, link) = match Vec::from_iter(word.split_str(":"))[..] {
                [name] | [name, []] | [name, [], b"ro"] => (name, None),
                [name, link] | [name, link, b"ro"] => (name, Some(link)),
                _ => return None,
            };
            (!name.is_empty() && link.iter().chain([&name]).all(is_relative)).then_some(())?;
            Some(Declared { path: place(name), mode: Some(mode?), owner: owner?, link: link.map(place) })
        };
        let unclear = |text: &[u8]| format!("{key}={}", Shown(text));
        for list in values(key) {
            match split_words(list) {
                Ok(words) if !list.contains(&b'\\') => declarations
                    .extend(words.iter().map(|word| declared_in(word.as_bytes()).ok_or(unclear(word.as_bytes())))),
                _ => declarations.push(Err(unclear(list))),
            }
        }
    }
    declarations
}

/// Each line has a type, a path, a mode, a user and a group. The last three may be `-`, or left out.
pub fn in_tmpfiles(table: &[u8], accounts: &Accounts) -> Vec<Declaration> {
    let declared_in = |line: &[u8]| {
        let words = split_words(line).ok()?;
        let word =
            |index: usize| words.get(index).map(|word| word.as_bytes()).filter(|word| !matches!(word, [] | [b'-']));
        // These signs only limit what is done to a directory that exists.
        let setting = |index, signs: &str| word(index).map(|word| word.trim_start_with(|sign| signs.contains(sign)));
        let mode = match setting(2, "~:") {
            Some(digits) => Some(mode_from(digits)?),
            None => None,
        };
        let user = setting(3, ":").map_or(Some(0), |user| accounts.user(user))?;
        let group = setting(4, ":").map_or(Some(0), |group| accounts.group(group))?;
        let path = word(1).filter(|path| is_plain(path) && path.starts_with(b"/"))?;
        Some(Declared { path: path_of(path).into(), mode, owner: (user, group), link: None })
    };
    let lines =
        table.lines().map(<[u8]>::trim_ascii).filter(|line| matches!(line, [b'd' | b'D' | b'v' | b'q' | b'Q', ..]));
    lines.map(|line| declared_in(line).ok_or(Shown(&bstr::join(" ", words_of(line))).to_string())).collect()
}
