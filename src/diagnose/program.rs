//! Finds what would keep the kernel from executing a file, without executing it.

use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, AtFlags, OFlag};
use nix::sys::statvfs::FsFlags;
use nix::unistd::{AccessFlags, access, faccessat};

use super::capabilities;
use super::format::{self, Format, Machine};
use super::path::{obstacle, ownership, with_detail};
use crate::os::files::{self, path_of};
use crate::os::text::{Shown, split_while};

/// How many interpreters the kernel follows.
const DEEPEST_NESTING: u32 = 5;

pub const HAS_CRLF: &str = "the script has CRLF line ends; convert them to LF";

pub struct Fault {
    /// What execve answers.
    pub errno: Errno,
    pub text: String,
    /// False where binfmt_misc, or a rule that we cannot see, may let the program run after all.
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
#[derive(Default)]
pub struct Binary {
    pub path: PathBuf,
    pub loader: Option<Vec<u8>>,
}

/// The quick check: the file exists and we may execute it.
pub fn check_access(path: &Path) -> Result<(), Fault> {
    let file = files::stat(path).map_err(|errno| unreachable(path, errno))?;
    let text = match files::kind(&file) {
        libc::S_IFDIR => "it is a directory; give the path of a program".to_owned(),
        libc::S_IFREG if may_execute(path) => return Ok(()),
        libc::S_IFREG if files::is_mounted(path, FsFlags::ST_NOEXEC) => {
            "its file system is mounted noexec; move it, or change the mount".to_owned()
        }
        libc::S_IFREG if file.st_mode & 0o111 == 0 => {
            format!("it has no execute bit (mode {:04o}); use chmod +x, or COPY --chmod=755", file.st_mode & 0o7777)
        }
        libc::S_IFREG => ownership("execute", path, &file),
        _ => "it is not a regular file; give the path of a program".to_owned(),
    };
    Err(Fault::certain(Errno::EACCES, text))
}

/// Only a clear refusal counts: old seccomp profiles reject the call that uses our effective ids.
fn may_execute(path: &Path) -> bool {
    let Ok(path) = files::c_path(path) else { return false };
    access(&*path, AccessFlags::X_OK) != Err(Errno::EACCES)
        || faccessat(AT_FDCWD, &*path, AccessFlags::X_OK, AtFlags::AT_EACCESS).is_ok()
}

fn unreachable(path: &Path, errno: Errno) -> Fault {
    let whole = files::bytes_of(path);
    let (first_word, rest) = split_while(whole, |byte| !byte.is_ascii_whitespace());
    let detail = if rest.is_empty() || check_access(path_of(first_word)).is_err() {
        obstacle(path)
            .or_else(|| (errno == Errno::ENOENT).then(|| "check the path, and that the image has it".to_owned()))
    } else if rest.trim_ascii().is_empty() {
        Some("the path ends in white space; remove it".to_owned())
    } else {
        Some("this is a whole command line in one argument; make each word a list item of its own".to_owned())
    };
    Fault::certain(errno, with_detail(errno, detail))
}

pub fn format_of(path: &Path) -> Option<Format> {
    Some(format::read(&files::open_at_once(path, OFlag::O_RDONLY, 0).ok()?))
}

/// The thorough check, which follows interpreters and loaders.
pub fn inspect(path: &Path) -> Result<Binary, Fault> {
    inspect_nested(path, 0)
}

fn inspect_nested(path: &Path, depth: u32) -> Result<Binary, Fault> {
    check_access(path)?;
    let not_a_program = |text: &str| Err(Fault::likely(Errno::ENOEXEC, text.to_owned()));
    let loader = match format_of(path) {
        // We may execute it but not read it, or a file server holds a lease on it.
        None => None,
        Some(Format::Elf { machine, loader }) => {
            check_machine(machine)?;
            loader
        }
        Some(Format::BrokenElf) => {
            return not_a_program("it is an ELF file, but truncated, damaged or not a program; copy it again");
        }
        Some(Format::Unknown { has_byte_order_mark: true }) => {
            return not_a_program("it starts with a byte order mark, which hides its #! line; save it as plain UTF-8");
        }
        Some(Format::Unknown { .. }) => {
            return not_a_program(
                "it is neither an ELF program nor a script with a #! line; add one, or build it for Linux",
            );
        }
        Some(Format::Script { interpreter, .. })
            if interpreter.ends_with(b"\r") && files::stat(path_of(&interpreter)).is_err() =>
        {
            return Err(Fault::certain(Errno::ENOENT, HAS_CRLF.to_owned()));
        }
        Some(Format::Script { interpreter, .. }) if interpreter.is_empty() => {
            return not_a_program("its #! line names no interpreter");
        }
        Some(Format::Script { .. }) if depth == DEEPEST_NESTING => {
            return Err(Fault::certain(Errno::ELOOP, "its #! lines are nested too deeply".to_owned()));
        }
        Some(Format::Script { interpreter, .. }) => {
            return inspect_nested(path_of(&interpreter), depth + 1)
                .map_err(|fault| blame(fault, "#! interpreter", &interpreter, "add it to the image"));
        }
    };
    if let Some(loader) = &loader {
        check_access(path_of(loader)).map_err(|fault| {
            blame(
                fault,
                "ELF loader",
                loader,
                "link the program statically, or add the loader and libraries to the image",
            )
        })?;
    }
    if let Some(reason) = capabilities::reason_for_refusal(path) {
        return Err(Fault::likely(Errno::EPERM, reason));
    }
    Ok(Binary { path: path.to_owned(), loader })
}

/// Rewords a fault in a file that the program needs.
fn blame(fault: Fault, role: &str, needed: &[u8], remedy: &str) -> Fault {
    let text = if files::lstat(path_of(needed)).err() == Some(Errno::ENOENT) {
        format!("the file exists, but its {role} {} is missing; {remedy}", Shown(needed))
    } else {
        format!("its {role} {} cannot run: {}", Shown(needed), fault.text)
    };
    Fault { text, ..fault }
}

fn check_machine(machine: Machine) -> Result<(), Fault> {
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
    let name = machine.name().map_or_else(|| format!("ELF machine {}", u32::from(machine.id)), str::to_owned);
    if runnable.contains(&name.as_str()) {
        return Ok(());
    }
    let own = runnable[0];
    let text = format!("it is built for another architecture, {name}, and this is {own}; use the linux/{own} build");
    Err(Fault::likely(Errno::ENOEXEC, text))
}
