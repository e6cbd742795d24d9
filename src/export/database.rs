//! The packages that dpkg or apk has installed in this stage.

use std::collections::HashSet;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use bstr::ByteSlice;

use crate::os::errors::if_present;
use crate::os::files::{self, bytes_of, path_of};
use crate::os::text::{Shown, split_while, words_of};

const DPKG: &str = "/var/lib/dpkg";
/// A distroless stage, or an export, has a file for each package here, and sums in place of lists.
pub const SEPARATE_RECORDS: &str = "/var/lib/dpkg/status.d";
/// ucf manages the configuration files that installation writes. Each line has a package and a path.
const UCF_REGISTRY: &str = "/var/lib/ucf/registry";
const APK_DATABASES: [&str; 2] = ["/lib/apk/db/installed", "/usr/lib/apk/db/installed"];

pub enum Manager {
    /// With the file that has its files' sums, if there is one.
    Dpkg(PathBuf),
    Apk,
}

pub struct Package {
    pub name: String,
    /// The name of the source that it was built from.
    pub source: String,
    pub version: String,
    pub architecture: String,
    /// Whether it is for another architecture than the stage's own.
    pub is_foreign: bool,
    /// The files that users are meant to edit, each with the MD5 sum that it was shipped with, if it has one.
    pub configuration: Vec<(PathBuf, String)>,
    /// The files that a diversion has moved: where the package meant each to be, and where it is.
    pub diverted: Vec<(PathBuf, PathBuf)>,
    pub manager: Manager,
    /// Its paragraph in the database.
    pub record: Vec<u8>,
    depends: Vec<String>,
    provides: Vec<String>,
    /// Absolute paths, one a line.
    list: Vec<u8>,
}

impl Package {
    /// Its files, symlinks and directories. A slim stage lacks some of them.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.list.lines().filter(|line| line.starts_with(b"/")).map(path_of)
    }

    pub fn full_name(&self) -> String {
        if self.is_foreign { format!("{}:{}", self.name, self.architecture) } else { self.name.clone() }
    }

    /// Whether the two can be parts of one program.
    pub fn suits(&self, other: &Self) -> bool {
        self.is_foreign == other.is_foreign || self.architecture == "all"
    }

    /// Every Debian system has such a package, so no other declares that it depends on it.
    pub fn is_essential(&self) -> bool {
        field(&self.record, "Essential:") == b"yes"
    }

    /// The script that installation ran, if there is one.
    pub fn installation_script(&self) -> Vec<u8> {
        let Manager::Dpkg(sums) = &self.manager else { return Vec::new() };
        ["preinst", "postinst"].map(|kind| files::read(sums.with_extension(kind)).unwrap_or_default()).concat()
    }

    /// Adds what ucf manages for it, and lists each diverted file where it is now.
    fn amend_list(&mut self, ucf_registry: &[u8], diversions: &[Diversion]) {
        for line in ucf_registry.lines() {
            if let [name, path] = Vec::from_iter(words_of(line))[..]
                && name == self.name.as_bytes()
            {
                self.list.extend([b"\n", path].concat());
                self.configuration.push((path_of(path).into(), String::new()));
            }
        }
        for &[from, to, diverter] in diversions {
            if diverter != self.name.as_bytes() && self.list.lines().any(|line| line == from) {
                self.list = bstr::join("\n", self.list.lines().map(|line| if line == from { to } else { line }));
                self.diverted.push((path_of(from).into(), path_of(to).into()));
            }
        }
    }

    pub fn owns_any(&self, files: &FileSet) -> bool {
        self.paths().any(|path| files.contains(path))
    }
}

/// A path, the place to which other packages' files for it are moved, and the package that has asked for that.
type Diversion<'a> = [&'a [u8]; 3];

/// With a merged /usr, a package may list a file under either of its names. This set takes them for one.
pub struct FileSet<'a>(HashSet<&'a [u8]>);

impl FileSet<'_> {
    pub fn contains(&self, path: &Path) -> bool {
        self.0.contains(without_usr(path))
    }
}

impl<'a, P: AsRef<Path> + ?Sized> FromIterator<&'a P> for FileSet<'a> {
    fn from_iter<I: IntoIterator<Item = &'a P>>(paths: I) -> Self {
        Self(paths.into_iter().map(|path| without_usr(path.as_ref())).collect())
    }
}

/// Such as `/bin/id` for /usr/bin/id.
pub fn without_usr(path: &Path) -> &[u8] {
    let path = bytes_of(path);
    if path.starts_with(b"/usr/") { &path["/usr".len()..] } else { path }
}

pub struct Database {
    pub packages: Vec<Package>,
    pub apk_path: Option<&'static Path>,
    /// The files that the records were read from.
    pub files: Vec<PathBuf>,
}

impl Database {
    pub fn read() -> io::Result<Self> {
        let status = Path::new(DPKG).join("status");
        let mut packages = Vec::new();
        for record in paragraphs(&read_if_present(&status)?) {
            packages.extend(debian_package(record, None)?);
        }
        amend_debian_packages(&mut packages)?;
        let mut sources = vec![status];
        let mut names = if_present(files::names_in(Path::new(SEPARATE_RECORDS)))?.unwrap_or_default();
        names.retain(|name| !name.as_bytes().ends_with(b".md5sums"));
        names.sort_unstable();
        for name in names {
            let path = Path::new(SEPARATE_RECORDS).join(&name);
            let package = debian_package(files::read(&path)?.trim_ascii(), Some(path.with_added_extension("md5sums")))?;
            // An export gives each record its package's full name, and only a foreign one's has an architecture.
            packages.extend(package.map(|package| Package { is_foreign: name.as_bytes().contains(&b':'), ..package }));
            sources.push(path);
        }
        let apk_path = APK_DATABASES.into_iter().map(Path::new).find(|path| path.exists());
        if let Some(path) = apk_path {
            packages.extend(paragraphs(&files::read(path)?).map(alpine_package));
        }
        sources.extend(apk_path.map(PathBuf::from));
        sources.retain(|path| path.exists());
        Ok(Self { packages, apk_path, files: sources })
    }

    pub fn all_paths(&self) -> FileSet<'_> {
        self.packages.iter().flat_map(Package::paths).collect()
    }

    /// The packages of this name, one for each architecture, or else those that provide the name.
    pub fn find(&self, name: &str) -> Vec<&Package> {
        let named: Vec<_> = self.packages.iter().filter(|package| package.name == name).collect();
        let providers = self.packages.iter().filter(|package| package.provides.iter().any(|provided| provided == name));
        if named.is_empty() { providers.collect() } else { named }
    }

    pub fn dependencies_of(&self, package: &Package) -> Vec<&Package> {
        package.depends.iter().flat_map(|name| self.find(name)).filter(|found| found.suits(package)).collect()
    }

    /// Whether this is a package's configuration file, as it was shipped.
    pub fn is_unedited_configuration(&self, path: &Path) -> bool {
        let mut all = self.packages.iter().flat_map(|package| &package.configuration);
        let has_sum = |sum: &str| files::read(path).is_ok_and(|content| format!("{:x}", md5::compute(content)) == sum);
        all.any(|(listed, sum)| listed == path && has_sum(sum))
    }

    pub fn owners_of(&self, files: &FileSet) -> Vec<&Package> {
        self.packages.iter().filter(|package| package.owns_any(files)).collect()
    }
}

fn amend_debian_packages(packages: &mut [Package]) -> io::Result<()> {
    // dpkg is always native. A database without it is taken to be for the first architecture that it has.
    let compiled = packages.iter().filter(|package| package.architecture != "all");
    let native = compiled.min_by_key(|package| package.name != "dpkg").map(|package| package.architecture.clone());
    let (ucf_registry, diversions) = (read_if_present(UCF_REGISTRY)?, read_if_present(format!("{DPKG}/diversions"))?);
    let lines: Vec<_> = diversions.lines().collect();
    let mut diversions: Vec<Diversion> = lines.as_chunks().0.to_vec();
    // Most diversions only guard the merged /usr, and have moved nothing.
    diversions.retain(|[_, to, _]| path_of(to).is_file());
    for package in packages {
        package.is_foreign = package.architecture != "all" && Some(&package.architecture) != native.as_ref();
        package.amend_list(&ucf_registry, &diversions);
    }
    Ok(())
}

/// A package's name without its version, architecture or release, as in `iptables:amd64=1.8.9-2`.
pub fn bare_name(text: &[u8]) -> String {
    // apk's own names for what a package provides, such as `so:libc.so`, have a colon too.
    let kept = [&b"so:"[..], b"cmd:", b"pc:", b"/"]
        .iter()
        .find(|start| text.starts_with(start))
        .map_or(0, |start| start.len());
    let is_path = text.starts_with(b"/");
    let length = text[kept..].iter().take_while(|byte| is_path || !b" \t:=<>~(/@".contains(byte)).count();
    Shown(&text[..kept + length]).to_string()
}

fn paragraphs(database: &[u8]) -> impl Iterator<Item = &[u8]> {
    database.split_str("\n\n").map(<[u8]>::trim_ascii).filter(|record| !record.is_empty())
}

/// The value of the first line of a record that starts with `label`.
fn field<'a>(record: &'a [u8], label: &str) -> &'a [u8] {
    record.lines().find_map(|line| line.strip_prefix(label.as_bytes())).unwrap_or_default().trim_ascii()
}

fn read_if_present(path: impl AsRef<Path>) -> io::Result<Vec<u8>> {
    Ok(if_present(files::read(path))?.unwrap_or_default())
}

/// `None` for one that has been removed. `separate_sums` is given for a record that has a file of its own.
fn debian_package(record: &[u8], separate_sums: Option<PathBuf>) -> io::Result<Option<Package>> {
    let name = Shown(field(record, "Package:")).to_string();
    let is_removed = matches!(words_of(field(record, "Status:")).last(), Some(b"config-files" | b"not-installed"));
    if is_removed || name.is_empty() || name.contains('/') || name.starts_with('.') {
        return Ok(None);
    }
    let (sums, mut list) = match separate_sums {
        Some(sums) => (sums, Vec::new()),
        None => {
            let with_architecture = format!("{DPKG}/info/{name}:{}", Shown(field(record, "Architecture:")));
            let has_list = fs::metadata(format!("{with_architecture}.list")).is_ok();
            let stem = if has_list { with_architecture } else { format!("{DPKG}/info/{name}") };
            (format!("{stem}.md5sums").into(), read_if_present(format!("{stem}.list"))?)
        }
    };
    // Each configuration file has a line that starts with a space.
    let configuration = record.lines().filter(|line| line.starts_with(b" /")).filter_map(|line| {
        let mut words = words_of(line);
        Some((path_of(words.next()?).to_owned(), Shown(words.next()?).to_string()))
    });
    let configuration: Vec<_> = configuration.collect();
    if list.is_empty() {
        let sums = read_if_present(&sums)?;
        let summed = sums.lines().filter_map(|line| Some(line.split_once_str("  ")?.1));
        for path in summed.chain(configuration.iter().map(|(path, _)| bytes_of(path))) {
            let path = path.strip_prefix(b"./").or(path.strip_prefix(b"/")).unwrap_or(path);
            list.extend([b"/", path, b"\n"].concat());
        }
    }
    let names_in = |label| {
        Vec::from_iter(field(record, label).split(|byte| b",|".contains(byte)).map(|name| bare_name(name.trim_ascii())))
    };
    let source = split_while(field(record, "Source:"), |&byte| byte != b' ').0;
    Ok(Some(Package {
        source: if source.is_empty() { name.clone() } else { Shown(source).to_string() },
        name,
        version: Shown(field(record, "Version:")).to_string(),
        architecture: Shown(field(record, "Architecture:")).to_string(),
        is_foreign: false,
        configuration,
        diverted: Vec::new(),
        manager: Manager::Dpkg(sums),
        record: record.to_vec(),
        depends: ["Pre-Depends:", "Depends:"].into_iter().flat_map(names_in).filter(|name| !name.is_empty()).collect(),
        provides: names_in("Provides:"),
        list,
    }))
}

fn alpine_package(record: &[u8]) -> Package {
    // Each `R:` line is a file in the directory of the `F:` line before it.
    let (mut list, mut directory) = (Vec::new(), Vec::new());
    for line in record.lines() {
        if let Some(name) = line.strip_prefix(b"F:") {
            directory = [b"/", name].concat();
            list.extend([&directory, &b"\n"[..]].concat());
        } else if let Some(name) = line.strip_prefix(b"R:") {
            list.extend([&directory, &b"/"[..], name, b"\n"].concat());
        }
    }
    let (name, origin) = (field(record, "P:"), field(record, "o:"));
    Package {
        name: Shown(name).to_string(),
        source: Shown(if origin.is_empty() { name } else { origin }).to_string(),
        version: Shown(field(record, "V:")).to_string(),
        architecture: Shown(field(record, "A:")).to_string(),
        is_foreign: false,
        configuration: Vec::new(),
        diverted: Vec::new(),
        manager: Manager::Apk,
        record: record.to_vec(),
        depends: words_of(field(record, "D:")).map(bare_name).collect(),
        provides: words_of(field(record, "p:")).map(bare_name).collect(),
        list,
    }
}
