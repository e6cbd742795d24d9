//! Adds the records and copyright files of the packages that an export's files came from, where scanners look for them.

use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{fs, io};

use bstr::ByteSlice;

use super::inventory::{Content, Inventory};
use crate::os::errors::if_present;
use crate::os::files::{self, bytes_of, path_of};
use crate::os::text::{Shown, file_name, split_while};

const DPKG: &str = "/var/lib/dpkg";
const APK_DATABASE: &str = "/lib/apk/db/installed";
const COMMON_LICENCES: &str = "/usr/share/common-licenses/";

/// `directory` is the one that we fill. It may have an earlier export's records.
pub fn add_records(inventory: &mut Inventory, directory: &Path) -> io::Result<()> {
    let files =
        inventory.entries.iter().filter(|(_, entry)| matches!(&entry.content, Content::Copy(file) if file.is_file()));
    let files = ExportedFiles(files.map(|(path, _)| without_usr(bytes_of(path)).to_vec()).collect());
    add_debian_records(inventory, &files)?;
    add_alpine_records(inventory, &files, directory)
}

struct ExportedFiles(BTreeSet<Vec<u8>>);

impl ExportedFiles {
    fn include(&self, path: &[u8]) -> bool {
        self.0.contains(without_usr(path))
    }
}

/// With a merged /usr, a package may list a file under either of its names.
fn without_usr(path: &[u8]) -> &[u8] {
    let path = path.strip_prefix(b"/").unwrap_or(path);
    path.strip_prefix(b"usr/").unwrap_or(path)
}

/// The value of the first line of a record that starts with `label`.
fn field<'a>(record: &'a [u8], label: &str) -> &'a [u8] {
    record.lines().find_map(|line| line.strip_prefix(label.as_bytes())).unwrap_or_default().trim_ascii()
}

fn read_if_present(path: impl AsRef<Path>) -> io::Result<Vec<u8>> {
    Ok(if_present(files::read(path))?.unwrap_or_default())
}

fn add_debian_records(inventory: &mut Inventory, files: &ExportedFiles) -> io::Result<()> {
    // A distroless stage has a file for each package, and sums in place of lists.
    let mut database = read_if_present(format!("{DPKG}/status"))?;
    let separate = Path::new(DPKG).join("status.d");
    for name in if_present(files::names_in(&separate))?
        .into_iter()
        .flatten()
        .filter(|name| !name.as_bytes().ends_with(b".md5sums"))
    {
        database.extend([b"\n\n", files::read(separate.join(name))?.trim_ascii()].concat());
    }
    for record in database.split_str("\n\n").map(<[u8]>::trim_ascii) {
        let (name, architecture) =
            (Shown(field(record, "Package:")).to_string(), Shown(field(record, "Architecture:")));
        if name.is_empty() || name.contains('/') || name.starts_with('.') {
            continue;
        }
        let list = files::read(format!("{DPKG}/info/{name}:{architecture}.list"))
            .or_else(|_| read_if_present(format!("{DPKG}/info/{name}.list")))?;
        let sums =
            if list.is_empty() { read_if_present(separate.join(format!("{name}.md5sums")))? } else { Vec::new() };
        // The bundle is made when that package is installed, so no list has it.
        let made = (name == "ca-certificates").then_some(&b"/etc/ssl/certs/ca-certificates.crt"[..]);
        if list
            .lines()
            .chain(sums.lines().filter_map(|line| Some(line.split_once_str("  ")?.1)))
            .chain(made)
            .any(|path| files.include(path))
        {
            let reason = format!("it is about the package {name}");
            inventory.add_made(&separate.join(&name), Content::Text([record, b"\n"].concat()), &reason);
            add_copyright(inventory, Path::new(&format!("/usr/share/doc/{name}/copyright")), &reason);
        }
    }
    Ok(())
}

/// Debian's copyright files refer to the common licences, and do not repeat them.
fn add_copyright(inventory: &mut Inventory, path: &Path, reason: &str) {
    let text = inventory.add_if_present(path, reason).and_then(|real| files::read(real).ok()).unwrap_or_default();
    for mention in text.split_str(COMMON_LICENCES).skip(1) {
        let name = split_while(mention, |byte| byte.is_ascii_alphanumeric() || b"-.".contains(byte)).0;
        let licence = Path::new(COMMON_LICENCES).join(path_of(name.strip_suffix(b".").unwrap_or(name)));
        if licence.is_file() {
            inventory.add_if_present(&licence, reason);
        }
    }
}

fn add_alpine_records(inventory: &mut Inventory, files: &ExportedFiles, directory: &Path) -> io::Result<()> {
    let Some(real_path) = if_present(fs::canonicalize(APK_DATABASE))? else { return Ok(()) };
    let database = files::read(&real_path)?;
    let earlier_path = directory.join(real_path.strip_prefix("/").unwrap_or(&real_path));
    let earlier = if earlier_path.is_file() { files::read(earlier_path)? } else { Vec::new() };
    let earlier_names: BTreeSet<_> = earlier.lines().filter_map(|line| line.strip_prefix(b"P:")).collect();
    let mut kept = Vec::new();
    for record in database.split_str("\n\n").map(<[u8]>::trim_ascii) {
        let name = field(record, "P:");
        if earlier_names.contains(name) || alpine_paths(record).any(|path| files.include(&path)) {
            kept.extend([record, b"\n\n"].concat());
            let licences = Path::new("/usr/share/licenses").join(path_of(file_name(name)));
            for file in files::names_in(&licences).into_iter().flatten() {
                inventory.add_if_present(&licences.join(file), &format!("it is about the package {}", Shown(name)));
            }
        }
    }
    inventory.add_made(Path::new(APK_DATABASE), Content::Text(kept), "scanners read it");
    Ok(())
}

/// Each `R:` line is a file in the directory of the `F:` line before it.
fn alpine_paths(record: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let mut directory = &b""[..];
    record.lines().filter_map(move |line| {
        directory = line.strip_prefix(b"F:").unwrap_or(directory);
        Some([directory, b"/", line.strip_prefix(b"R:")?].concat())
    })
}
