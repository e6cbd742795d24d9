//! Reads the start of a program as the kernel would: an ELF header, or a `#!` line.

use std::cell::RefCell;
use std::ffi::OsString;
use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use bstr::ByteSlice;
use elf::abi::{DT_NEEDED, EI_NIDENT, ELFMAGIC, ET_DYN, ET_EXEC, PT_DYNAMIC, PT_INTERP, PT_LOAD};
use elf::dynamic::DynamicTable;
use elf::endian::{AnyEndian, EndianParse};
use elf::file::{Class, FileHeader, parse_ident};
use elf::parse::ParseAt;
use elf::segment::{ProgramHeader, SegmentTable};
use nix::fcntl::OFlag;

use super::files;
use super::text::{file_name, split_while, words_of};

/// The kernel reads this much of a `#!` line.
const HEAD_SIZE: usize = 256;
/// The kernel's own limit on the program header table. We read no more of any other part.
const LARGEST_PART: u64 = 65_536;

#[derive(Clone, Debug, PartialEq)]
pub enum FileFormat {
    Elf {
        architecture: Architecture,
        loader: Option<Vec<u8>>,
        /// Whether it has no loader and yet needs libraries, as a plug-in does.
        is_plug_in: bool,
    },
    /// An ELF file whose headers are cut short or garbled, or that is not a program. The kernel refuses it.
    BrokenElf,
    /// An ELF program that lacks a part of its code or data. The kernel does not notice.
    TruncatedElf,
    Script(Shebang),
    Unknown {
        has_byte_order_mark: bool,
    },
}

/// What follows the `#!` on a script's first line.
#[derive(Clone, Debug, PartialEq)]
pub struct Shebang(pub Vec<u8>);

impl Shebang {
    pub fn interpreter(&self) -> &[u8] {
        self.parts().0
    }

    /// The rest of the line, which the interpreter gets as one word.
    pub fn argument(&self) -> &[u8] {
        trim_blanks(self.parts().1)
    }

    fn parts(&self) -> (&[u8], &[u8]) {
        split_while(trim_blanks(&self.0), |byte| !matches!(byte, b' ' | b'\t' | 0))
    }

    /// The interpreter, and then the program that it is asked for if it is env(1).
    pub fn programs(&self) -> impl Iterator<Item = &[u8]> {
        [self.interpreter()].into_iter().chain(self.program_behind_env())
    }

    /// The program that a line such as `#!/usr/bin/env python3` asks env(1) for, if we can be sure of it.
    pub fn program_behind_env(&self) -> Option<&[u8]> {
        if file_name(self.interpreter()) != b"env" {
            return None;
        }
        // Without -S, the kernel passes the rest of the line as one word.
        let program = match self.argument().strip_prefix(b"-S") {
            Some(words) => words_of(words).find(|word| word.starts_with(b"PATH=") || !word.contains(&b'='))?,
            None => self.argument(),
        };
        let is_plain = !program.starts_with(b"-") && program.find_byteset(b"=$'\"\\").is_none();
        (is_plain && !program.is_empty()).then_some(program)
    }
}

pub fn is_shell(path: &[u8]) -> bool {
    matches!(file_name(path), b"sh" | b"ash" | b"bash" | b"dash" | b"ksh" | b"zsh")
}

/// The format of a regular file. Anything else has no known format, and is not opened.
pub fn format_of(path: &Path) -> io::Result<FileFormat> {
    if !fs::metadata(path)?.is_file() {
        return Ok(FileFormat::Unknown { has_byte_order_mark: false });
    }
    let file = files::open_at_once(path, OFlag::O_RDONLY, 0)?;
    let head = files::read_up_to(&file, HEAD_SIZE - 1)?;
    Ok(if head.starts_with(&ELFMAGIC) {
        read_elf(&head, &file).unwrap_or(FileFormat::BrokenElf)
    } else if let Some(rest) = head.strip_prefix(b"#!") {
        FileFormat::Script(Shebang(split_while(rest, |&byte| byte != b'\n').0.to_vec()))
    } else {
        FileFormat::Unknown { has_byte_order_mark: head.starts_with(b"\xef\xbb\xbf") }
    })
}

/// The formats that have been read so far. Its clones share them.
#[derive(Clone, Default)]
pub struct FormatCache(Rc<RefCell<Vec<(Metadata, FileFormat)>>>);

impl FormatCache {
    /// Reads the file only if it is new to us, or has changed.
    pub fn format_of(&self, path: &Path) -> io::Result<FileFormat> {
        let version = |file: &Metadata| (file.dev(), file.ino(), file.len(), file.ctime(), file.ctime_nsec());
        let (file, mut known) = (fs::metadata(path)?, self.0.borrow_mut());
        if let Some((_, format)) = known.iter().find(|(earlier, _)| version(earlier) == version(&file)) {
            return Ok(format.clone());
        }
        format_of(path).inspect(|format| known.push((file, format.clone())))
    }
}

/// The loaders of glibc and musl that this root has, sorted.
pub fn installed_loaders() -> Vec<PathBuf> {
    let is_loader = |name: &OsString| {
        [&b"ld-linux"[..], b"ld64.so", b"ld-musl-"].iter().any(|start| name.as_bytes().starts_with(start))
    };
    let in_directory = |directory: &'static str| {
        files::names_in(Path::new(directory))
            .into_iter()
            .flatten()
            .filter(is_loader)
            .map(move |name| Path::new(directory).join(name))
    };
    let mut loaders: Vec<_> = ["/lib", "/lib64"].into_iter().flat_map(in_directory).collect();
    loaders.sort_unstable();
    loaders
}

/// Whether a file is named as loaders are, such as `ld-musl-x86_64.so.1`, and needs none itself. `ldd` and `ld` are not.
pub fn is_loader(path: &Path) -> bool {
    let name = file_name(files::bytes_of(path));
    path.is_absolute()
        && name.starts_with(b"ld")
        && name.contains_str(".so")
        && matches!(format_of(path), Ok(FileFormat::Elf { loader: None, .. }))
}

pub fn is_elf(path: &Path) -> bool {
    matches!(format_of(path), Ok(FileFormat::Elf { .. } | FileFormat::BrokenElf | FileFormat::TruncatedElf))
}

/// Whether a file is an ELF program or a script. Its mode is no guide, since some volumes show every
/// file as executable. So the mode counts only if we cannot read the file.
pub fn is_program(path: &Path) -> bool {
    format_of(path).map_or_else(|_| looks_executable(path), |format| !matches!(format, FileFormat::Unknown { .. }))
}

/// Whether a file has an execute bit, and something in it to execute.
pub fn looks_executable(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|file| file.is_file() && file.len() > 0 && file.mode() & 0o111 != 0)
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Architecture {
    pub id: u16,
    pub is_64_bit: bool,
    pub is_big_endian: bool,
}

impl Architecture {
    /// The name that image platforms use.
    pub fn name(self) -> Option<&'static str> {
        Some(match (self.id, self.is_64_bit, self.is_big_endian) {
            (3, ..) => "386",
            (8, ..) => "mips",
            (20, ..) => "ppc",
            (21, _, false) => "ppc64le",
            (21, _, true) => "ppc64",
            (22, ..) => "s390x",
            (40, ..) => "arm",
            (62, ..) => "amd64",
            (183, ..) => "arm64",
            (243, true, _) => "riscv64",
            (258, ..) => "loong64",
            _ => return None,
        })
    }
}

/// The kernel passes over spaces and tabs, but not over a CR.
fn trim_blanks(mut text: &[u8]) -> &[u8] {
    while let [b' ' | b'\t', rest @ ..] | [rest @ .., b' ' | b'\t'] = text {
        text = rest;
    }
    text
}

/// Like the kernel, this reads only the program headers. The section headers may be missing or damaged.
fn read_elf(head: &[u8], file: &File) -> Option<FileFormat> {
    let (ident, tail) = head.split_at_checked(EI_NIDENT)?;
    let header = FileHeader::parse_tail(parse_ident::<AnyEndian>(ident).ok()?, tail).ok()?;
    let (endian, class, length) = (header.endianness, header.class, file.metadata().ok()?.len());
    let read = |offset, size: u64| {
        let mut bytes = vec![0; size.min(LARGEST_PART) as usize];
        file.read_exact_at(&mut bytes, offset).ok().map(|()| bytes)
    };
    let entry_size = ProgramHeader::validate_entsize(class, header.e_phentsize.into()).ok()?;
    let table = read(header.e_phoff, u64::from(header.e_phnum) * entry_size as u64)?;
    let segments =
        |kind| SegmentTable::new(endian, class, &table).into_iter().filter(move |segment| segment.p_type == kind);
    let is_cut_off = |part: ProgramHeader| part.p_filesz > 0 && part.p_offset.saturating_add(part.p_filesz) > length;
    if ![ET_EXEC, ET_DYN].contains(&header.e_type) || table.is_empty() {
        return None;
    }
    let content_of = |segment: ProgramHeader| read(segment.p_offset, segment.p_filesz);
    let loader = match segments(PT_INTERP).next() {
        Some(segment) => Some(split_while(&content_of(segment)?, |&byte| byte != 0).0.to_vec()),
        None => None,
    };
    if segments(PT_LOAD).any(is_cut_off) {
        return Some(FileFormat::TruncatedElf);
    }
    let needs_libraries =
        |tags: Vec<u8>| DynamicTable::new(endian, class, &tags).iter().any(|tag| tag.d_tag == DT_NEEDED);
    let is_plug_in = loader.is_none() && segments(PT_DYNAMIC).next().and_then(content_of).is_some_and(needs_libraries);
    let architecture =
        Architecture { id: header.e_machine, is_64_bit: class == Class::ELF64, is_big_endian: endian.is_big() };
    Some(FileFormat::Elf { architecture, loader, is_plug_in })
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn format_of_bytes(bytes: &[u8]) -> FileFormat {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, bytes).unwrap();
        format_of(file.path()).unwrap()
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 500,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_truncated_elf_file_is_broken(cut in 4..4096_usize) {
            let format = format_of_bytes(&fs::read("/bin/sh").unwrap()[..cut]);
            prop_assert!(matches!(format, FileFormat::BrokenElf | FileFormat::TruncatedElf), "{format:?}");
        }

        #[test]
        fn a_garbled_elf_file_is_read_within_bounds(
            damage in vec((4..600_usize, prop_oneof![Just(0_u8), Just(255), any::<u8>()], 1..9_usize), 1..6),
        ) {
            let mut bytes = fs::read("/bin/sh").unwrap();
            for (at, value, length) in damage {
                bytes[at..at + length].fill(value);
            }
            let format = format_of_bytes(&bytes);
            prop_assert!(matches!(format, FileFormat::Elf { .. } | FileFormat::BrokenElf | FileFormat::TruncatedElf), "{format:?}");
        }

        #[test]
        fn any_script_gives_one_word_from_its_first_line(rest in vec(prop_oneof![0..40_u8, any::<u8>()], 0..400)) {
            let FileFormat::Script(line) = format_of_bytes(&[b"#!", &rest[..]].concat()) else { panic!() };
            let interpreter = line.interpreter();
            prop_assert!(!interpreter.iter().any(|byte| b" \t\n\0".contains(byte)));
            let start = rest.iter().take_while(|byte| b" \t".contains(byte)).count();
            prop_assert!(rest[start..].starts_with(interpreter));
        }
    }
}
