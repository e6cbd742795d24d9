//! Finds what would keep the kernel from executing a file, without executing it.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use nix::errno::Errno;
use nix::sys::statvfs::FsFlags;
use nix::unistd::AccessFlags;

use super::capabilities;
use crate::os::environment::{Candidates, Environment};
use crate::os::errors::{SystemError, if_present};
use crate::os::executable::{self, Architecture, FileFormat, FormatCache};
use crate::os::files::{self, path_of};
use crate::os::text::{Shown, split_while};
use crate::report::path::{obstacle, ownership, with_detail};

/// How many interpreters the kernel follows.
const DEEPEST_NESTING: u32 = 5;

const HAS_CRLF: &str = "the script has CRLF line ends; convert them to LF";

pub struct Fault {
    /// What execve answers.
    pub errno: Errno,
    pub text: String,
    /// Otherwise binfmt_misc, or a rule that we cannot see, may let it pass.
    pub is_certain: bool,
}

impl Fault {
    pub fn certain(errno: Errno, text: String) -> Self {
        Self { errno, text, is_certain: true }
    }

    pub fn likely(errno: Errno, text: String) -> Self {
        Self { errno, text, is_certain: false }
    }
}

/// The ELF file that would run in the end, which for a script is its interpreter.
pub struct Binary {
    pub path: PathBuf,
    pub loader: Option<Vec<u8>>,
}

/// The quick check: the file exists and we may execute it.
fn check_access(path: &Path) -> Result<(), Fault> {
    let file = fs::metadata(path).map_err(|error| unreachable(path, &error))?;
    let mode = file.mode();
    // Only a clear refusal counts.
    let may_execute =
        || !files::check_access(path, AccessFlags::X_OK).is_err_and(|error| error.errno() == Errno::EACCES);
    let text = match mode & libc::S_IFMT {
        libc::S_IFDIR => "it is a directory; give the path of a program".to_owned(),
        libc::S_IFREG if may_execute() => return Ok(()),
        libc::S_IFREG if files::is_mounted(path, FsFlags::ST_NOEXEC) => {
            "its file system is mounted noexec; move it, or change the mount".to_owned()
        }
        libc::S_IFREG if file.len() == 0 => {
            "it is an empty file, with no execute bit; give the path of a program".to_owned()
        }
        libc::S_IFREG if mode & 0o111 == 0 => {
            format!("it has no execute bit (mode {:04o}); use chmod +x, or COPY --chmod=755", mode & 0o7777)
        }
        libc::S_IFREG => ownership("execute", path, &file),
        _ => "it is not a regular file; give the path of a program".to_owned(),
    };
    Err(Fault::certain(Errno::EACCES, text))
}

fn unreachable(path: &Path, error: &io::Error) -> Fault {
    let errno = error.errno();
    let whole = files::bytes_of(path);
    let (first_word, rest) = split_while(whole, |byte| !byte.is_ascii_whitespace());
    let detail = if rest.is_empty() || !is_executable(path_of(first_word)) {
        // What follows the first word may be a secret.
        obstacle(if files::is_taken(path) { path } else { path_of(split_while(first_word, |&byte| byte != b'=').0) })
            .or_else(|| (errno == Errno::ENOENT).then(|| "check the path, and that the image has it".to_owned()))
    } else if rest.trim_ascii().is_empty() {
        Some("the path ends in white space; remove it".to_owned())
    } else {
        Some(advice_on_command_line(whole).to_owned())
    };
    Fault::certain(errno, with_detail(error, detail))
}

/// For a program's name that has several words.
pub fn advice_on_command_line(line: &[u8]) -> &'static str {
    if line.iter().any(|byte| b"<>|&;$`*\n".contains(byte)) {
        "this is a whole command line in one argument, and it needs a shell; give the command /bin/sh -c LINE"
    } else {
        "this is a whole command line in one argument; make each word a list item of its own"
    }
}

/// The thorough check, which follows interpreters and loaders.
pub fn inspect(path: &Path, formats: &FormatCache) -> Result<Binary, Fault> {
    inspect_nested(path, formats, 0)
}

fn inspect_nested(path: &Path, formats: &FormatCache, depth: u32) -> Result<Binary, Fault> {
    check_access(path)?;
    let not_a_program = |text: &str| Err(Fault::likely(Errno::ENOEXEC, text.to_owned()));
    let loader = match formats.format_of(path).ok() {
        // We may execute it but not read it, or a file server holds a lease on it.
        None => None,
        Some(FileFormat::Elf { architecture, loader, .. }) => {
            check_architecture(architecture)?;
            loader
        }
        Some(FileFormat::BrokenElf | FileFormat::TruncatedElf) => {
            return not_a_program("it is an ELF file, but truncated, damaged or not a program; copy it again");
        }
        Some(FileFormat::Unknown { has_byte_order_mark: true }) => {
            return not_a_program("it starts with a byte order mark, which hides its #! line; save it as plain UTF-8");
        }
        Some(FileFormat::Unknown { .. }) => {
            return not_a_program(
                "it is neither an ELF program nor a script with a #! line; add one, or build it for Linux",
            );
        }
        Some(FileFormat::Script(line)) => {
            return match line.interpreter() {
                name @ [.., b'\r'] if !path_of(name).exists() => {
                    Err(Fault::certain(Errno::ENOENT, HAS_CRLF.to_owned()))
                }
                [] => not_a_program("its #! line names no interpreter"),
                _ if depth == DEEPEST_NESTING => {
                    Err(Fault::certain(Errno::ELOOP, "its #! lines are nested too deeply".to_owned()))
                }
                name => inspect_nested(path_of(name), formats, depth + 1)
                    .map_err(|fault| blame(fault, "#! interpreter", name, "add it to the image")),
            };
        }
    };
    if let Some(loader) = &loader {
        let remedy = "link the program statically, or add the loader and libraries to the image with flockinit-export";
        check_access(path_of(loader)).map_err(|fault| blame(fault, "ELF loader", loader, remedy))?;
    }
    if let Some(reason) = capabilities::reason_for_refusal(path) {
        return Err(Fault::likely(Errno::EPERM, reason));
    }
    Ok(Binary { path: path.into(), loader })
}

/// Rewords a fault in a file that the program needs.
fn blame(fault: Fault, role: &str, needed: &[u8], remedy: &str) -> Fault {
    let text = if matches!(if_present(fs::symlink_metadata(path_of(needed))), Ok(None)) {
        format!("the file exists, but its {role} {} is missing; {remedy}", Shown(needed))
    } else {
        format!("its {role} {} cannot run: {}", Shown(needed), fault.text)
    };
    Fault { text, ..fault }
}

pub fn check_architecture(architecture: Architecture) -> Result<(), Fault> {
    // The second is a 32-bit relative that this kernel may run too.
    let runnable = match std::env::consts::ARCH {
        "x86_64" => ["amd64", "386"],
        "x86" => ["386", "amd64"],
        "aarch64" => ["arm64", "arm"],
        "arm" => ["arm", "arm64"],
        "powerpc64" if cfg!(target_endian = "little") => ["ppc64le"; 2],
        "powerpc64" => ["ppc64", "ppc"],
        "loongarch64" => ["loong64"; 2],
        other => [other; 2],
    };
    let name = architecture.name().map_or_else(|| format!("ELF machine {}", architecture.id), str::to_owned);
    if runnable.contains(&name.as_str()) {
        return Ok(());
    }
    let own = runnable[0];
    let text = format!("it is built for another architecture, {name}, and this is {own}; use the linux/{own} build");
    Err(Fault::likely(Errno::ENOEXEC, text))
}

pub fn is_executable(path: &Path) -> bool {
    check_access(path).is_ok()
}

/// The loader that a dynamically linked program needs.
pub fn loader_of(path: &Path) -> Option<Vec<u8>> {
    inspect(path, &FormatCache::default()).ok()?.loader
}

/// Each path that decides whether this name starts, present or not: its places in PATH, its interpreters and its loader.
pub fn files_behind(name: &Path, environment: &Environment) -> Vec<PathBuf> {
    let places_of = |name: &[u8]| Candidates::among(path_of(name), environment, |_| true).0;
    let (mut paths, mut visited) = (places_of(files::bytes_of(name)), 0);
    while let Some(path) = paths.get(visited) {
        let mut needed = match executable::format_of(path) {
            Ok(FileFormat::Script(line)) => line.programs().flat_map(places_of).collect(),
            Ok(FileFormat::Elf { loader: Some(loader), .. }) => places_of(&loader),
            _ => Vec::new(),
        };
        needed.retain(|path| !paths.contains(path));
        paths.append(&mut needed);
        visited += 1;
    }
    paths
}

/// These faults show only once the interpreter runs, so they play no part in the search of PATH.
pub fn check_script(path: &Path, environment: &Environment, formats: &FormatCache) -> Result<(), Fault> {
    let Ok(FileFormat::Script(line)) = formats.format_of(path) else { return Ok(()) };
    let is_missing = |name: &&[u8]| !Candidates::find(path_of(name), environment).paths().any(is_executable);
    let text = match line.program_behind_env().filter(is_missing) {
        Some([.., b'\r']) => HAS_CRLF.to_owned(),
        Some(name) => format!("its #! line asks env for '{}', and no directory in PATH has that", Shown(name)),
        // A shell takes the CR of `#!/bin/sh -e` for an option. perl and python pass over it.
        None if line.argument().ends_with(b"\r") && executable::is_shell(line.interpreter()) => HAS_CRLF.to_owned(),
        None => return Ok(()),
    };
    Err(Fault::likely(Errno::ENOENT, text))
}
