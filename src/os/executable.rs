//! Reads the start of a program as the kernel would: an ELF header, or a `#!` line.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use nix::fcntl::OFlag;

use super::files;
use super::text::{file_name, split_while, words_of};

/// The kernel reads this much of a `#!` line.
const HEAD_SIZE: usize = 256;
/// The kernel's own limits on the program header table and on a path.
const LARGEST_TABLE: u64 = 65_536;
const LONGEST_PATH: u64 = 4096;

#[derive(Debug, PartialEq)]
pub enum FileFormat {
    Elf {
        architecture: Architecture,
        loader: Option<Vec<u8>>,
        /// Whether it has no loader and yet needs libraries, as a plug-in does.
        is_plug_in: bool,
    },
    /// An ELF file that is cut short, garbled, or not a program.
    BrokenElf,
    Script(Shebang),
    Unknown {
        has_byte_order_mark: bool,
    },
}

/// What follows the `#!` on a script's first line.
#[derive(Debug, PartialEq)]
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
    Ok(read(&files::open_at_once(path, OFlag::O_RDONLY, 0)?))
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
    matches!(format_of(path), Ok(FileFormat::Elf { .. } | FileFormat::BrokenElf))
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

/// A file, or in a test, bytes that count how many of them are read.
trait Source {
    fn length(&self) -> u64;
    /// Returns how much was read, which is 0 after an error.
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> usize;
}

fn read(source: &impl Source) -> FileFormat {
    let mut head = [0; HEAD_SIZE];
    let length = source.read_at(0, &mut head);
    let head = &head[..length];
    if head.starts_with(b"\x7fELF") {
        read_elf(head, source).unwrap_or(FileFormat::BrokenElf)
    } else if let Some(rest) = head.strip_prefix(b"#!") {
        FileFormat::Script(Shebang(split_while(rest, |&byte| byte != b'\n').0.to_vec()))
    } else {
        FileFormat::Unknown { has_byte_order_mark: head.starts_with(b"\xef\xbb\xbf") }
    }
}

/// The kernel passes over spaces and tabs, but not over a CR.
fn trim_blanks(mut text: &[u8]) -> &[u8] {
    while let [b' ' | b'\t', rest @ ..] | [rest @ .., b' ' | b'\t'] = text {
        text = rest;
    }
    text
}

fn read_elf(header: &[u8], source: &impl Source) -> Option<FileFormat> {
    const PROGRAM_TYPES: [u64; 2] = [2, 3];
    const LOADED_SEGMENT: u64 = 1;
    const DYNAMIC_SEGMENT: u64 = 2;
    const LOADER_SEGMENT: u64 = 3;
    const NEEDED_LIBRARY: u64 = 1;

    let (is_64_bit, is_big_endian) = (*header.get(4)? == 2, *header.get(5)? == 2);
    let field = |bytes: &[u8], offset: usize, size: usize| {
        let field = bytes.get(offset..offset + size)?;
        let byte = |index: usize| field[if is_big_endian { index } else { size - 1 - index }];
        Some((0..size).fold(0, |value, index| value << 8 | u64::from(byte(index))))
    };
    // Each offset in the headers is a constant plus some number of words.
    let (word, entry_size) = if is_64_bit { (8, 56) } else { (4, 32) };
    let architecture = Architecture { id: field(header, 18, 2)? as u16, is_64_bit, is_big_endian };
    let (table, count) = (field(header, 24 + word, word)?, field(header, 32 + 3 * word, 2)?);
    if !PROGRAM_TYPES.contains(&field(header, 16, 2)?)
        || field(header, 30 + 3 * word, 2)? != entry_size
        || !(1..=LARGEST_TABLE).contains(&(count * entry_size))
    {
        return None;
    }

    let read_exactly = |offset, size: u64| {
        let mut bytes = vec![0; size as usize];
        (source.read_at(offset, &mut bytes) == bytes.len()).then_some(bytes)
    };
    let length = source.length();
    let (mut loader, mut dynamic_segment) = (None, None);
    for entry in read_exactly(table, count * entry_size)?.chunks(entry_size as usize) {
        let (offset, size) = (field(entry, word, word)?, field(entry, 4 * word, word)?);
        match field(entry, 0, 4)? {
            LOADED_SEGMENT if size > 0 && offset.checked_add(size)? > length => return None,
            DYNAMIC_SEGMENT => dynamic_segment = Some((offset, size.min(LARGEST_TABLE))),
            LOADER_SEGMENT if loader.is_none() => {
                let path = read_exactly(offset, Some(size).filter(|size| (2..=LONGEST_PATH).contains(size))?)?;
                loader = Some(split_while(&path, |&byte| byte != 0).0.to_vec());
            }
            _ => {}
        }
    }
    let needs_libraries = |(offset, size)| {
        let tags = read_exactly(offset, size).unwrap_or_default();
        tags.chunks(2 * word).any(|tag| field(tag, 0, word) == Some(NEEDED_LIBRARY))
    };
    let is_plug_in = loader.is_none() && dynamic_segment.is_some_and(needs_libraries);
    Some(FileFormat::Elf { architecture, loader, is_plug_in })
}

impl Source for File {
    fn length(&self) -> u64 {
        self.metadata().map_or(u64::MAX, |file| file.len())
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> usize {
        std::os::unix::fs::FileExt::read_at(self, buffer, offset).unwrap_or(0)
    }
}
#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    struct Counted(Vec<u8>, Cell<usize>);

    impl Source for Counted {
        fn length(&self) -> u64 {
            self.0.len() as u64
        }

        fn read_at(&self, offset: u64, buffer: &mut [u8]) -> usize {
            self.1.set(self.1.get() + buffer.len());
            let available = self.0.get(offset as usize..).unwrap_or_default();
            let length = available.len().min(buffer.len());
            buffer[..length].copy_from_slice(&available[..length]);
            length
        }
    }

    fn read_bounded(bytes: Vec<u8>) -> FileFormat {
        let source = Counted(bytes, Cell::new(0));
        let format = read(&source);
        assert!(source.1.get() <= HEAD_SIZE + (2 * LARGEST_TABLE + LONGEST_PATH) as usize);
        format
    }

    /// A header, one program header and the loader's path, laid out as the ELF specification says.
    fn elf(architecture: Architecture, loader: &[u8]) -> Vec<u8> {
        let mut bytes = b"\x7fELF".to_vec();
        bytes.extend([1 + u8::from(architecture.is_64_bit), 1 + u8::from(architecture.is_big_endian)]);
        bytes.resize(16, 0);
        let (word, header, entry) = if architecture.is_64_bit { (8, 64, 56) } else { (4, 52, 32) };
        let (at, size) = (header + entry, loader.len() as u64 + 1);
        let mut fields =
            vec![(2, 2), (2, architecture.id.into()), (4, 1), (word, 0), (word, header), (word, 0), (4, 0)];
        fields.extend([header, entry, 1, 0, 0, 0].map(|value| (2, value)));
        if architecture.is_64_bit {
            fields.extend([(4, 3), (4, 0), (8, at), (8, 0), (8, 0), (8, size), (8, 0), (8, 0)]);
        } else {
            fields.extend([3, at, 0, 0, size, 0, 0, 0].map(|value| (4, value)));
        }
        for (size, value) in fields {
            let mut field = value.to_le_bytes()[..size].to_vec();
            if architecture.is_big_endian {
                field.reverse();
            }
            bytes.extend(field);
        }
        [&bytes, loader, b"\0"].concat()
    }

    fn architectures() -> impl Strategy<Value = Architecture> {
        any::<(u16, bool, bool)>().prop_map(|(id, is_64_bit, is_big_endian)| Architecture {
            id,
            is_64_bit,
            is_big_endian,
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 500,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_whole_elf_file_gives_its_machine_and_loader(architecture in architectures(), loader in vec(1..=255_u8, 1..300)) {
            prop_assert_eq!(read_bounded(elf(architecture, &loader)), FileFormat::Elf { architecture, loader: Some(loader), is_plug_in: false });
        }

        #[test]
        fn a_truncated_elf_file_is_broken(architecture in architectures(), cut in 4..90_usize) {
            prop_assert_eq!(read_bounded(elf(architecture, b"/lib/ld.so")[..cut].to_vec()), FileFormat::BrokenElf);
        }

        #[test]
        fn a_garbled_elf_file_is_read_within_bounds(
            architecture in architectures(),
            damage in vec((4..94_usize, prop_oneof![Just(0_u8), Just(255), any::<u8>()], 1..9_usize), 1..6),
        ) {
            let mut bytes = elf(architecture, b"/lib64/a-loader-with-a-long-name.so");
            for (at, value, length) in damage {
                bytes[at..at + length].fill(value);
            }
            let format = read_bounded(bytes);
            prop_assert!(matches!(format, FileFormat::Elf { .. } | FileFormat::BrokenElf), "{format:?}");
        }

        #[test]
        fn any_script_gives_one_word_from_its_first_line(rest in vec(prop_oneof![0..40_u8, any::<u8>()], 0..400)) {
            let FileFormat::Script(line) = read_bounded([b"#!", &rest[..]].concat()) else { panic!() };
            let interpreter = line.interpreter();
            prop_assert!(!interpreter.iter().any(|byte| b" \t\n\0".contains(byte)));
            let start = rest.iter().take_while(|byte| b" \t".contains(byte)).count();
            prop_assert!(rest[start..].starts_with(interpreter));
        }
    }
}
