//! Reads the start of a program as the kernel would: an ELF header, or a `#!` line.

use std::os::fd::OwnedFd;

use crate::os::text::split_while;

/// The kernel reads this much of a `#!` line.
const HEAD_SIZE: usize = 256;
/// The kernel's own limits on the program header table and on a path.
const LARGEST_TABLE: u64 = 65_536;
const LONGEST_PATH: u64 = 4096;

#[derive(Debug, PartialEq)]
pub enum Format {
    Elf {
        machine: Machine,
        loader: Option<Vec<u8>>,
    },
    /// An ELF file that is cut short, garbled, or not a program.
    BrokenElf,
    Script {
        interpreter: Vec<u8>,
        /// The rest of the line, which the interpreter gets as one word.
        argument: Vec<u8>,
    },
    Unknown {
        has_byte_order_mark: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Machine {
    pub id: u16,
    pub is_64_bit: bool,
    pub is_big_endian: bool,
}

impl Machine {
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

pub trait Source {
    fn length(&self) -> u64;
    /// Returns how much was read, which is 0 after an error.
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> usize;
}

impl Source for OwnedFd {
    fn length(&self) -> u64 {
        nix::sys::stat::fstat(self).map_or(u64::MAX, |file| file.st_size as u64)
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> usize {
        offset.try_into().ok().and_then(|offset| nix::sys::uio::pread(self, buffer, offset).ok()).unwrap_or(0)
    }
}

pub fn read(source: &impl Source) -> Format {
    let mut head = [0; HEAD_SIZE];
    let length = source.read_at(0, &mut head);
    let head = &head[..length];
    if head.starts_with(b"\x7fELF") {
        read_elf(head, source).unwrap_or(Format::BrokenElf)
    } else if let Some(rest) = head.strip_prefix(b"#!") {
        let (line, _) = split_while(rest, |&byte| byte != b'\n');
        let (interpreter, argument) = split_while(trim_blanks(line), |byte| !matches!(byte, b' ' | b'\t' | 0));
        Format::Script { interpreter: interpreter.to_vec(), argument: trim_blanks(argument).to_vec() }
    } else {
        Format::Unknown { has_byte_order_mark: head.starts_with(b"\xef\xbb\xbf") }
    }
}

/// The kernel passes over spaces and tabs, but not over a CR.
fn trim_blanks(mut text: &[u8]) -> &[u8] {
    while let [b' ' | b'\t', rest @ ..] | [rest @ .., b' ' | b'\t'] = text {
        text = rest;
    }
    text
}

fn read_elf(header: &[u8], source: &impl Source) -> Option<Format> {
    const PROGRAM_TYPES: [u64; 2] = [2, 3];
    const LOADED_SEGMENT: u64 = 1;
    const LOADER_SEGMENT: u64 = 3;

    let (is_64_bit, is_big_endian) = (*header.get(4)? == 2, *header.get(5)? == 2);
    let field = |bytes: &[u8], offset: usize, size: usize| {
        let field = bytes.get(offset..offset + size)?;
        let byte = |index: usize| field[if is_big_endian { index } else { size - 1 - index }];
        Some((0..size).fold(0, |value, index| value << 8 | u64::from(byte(index))))
    };
    // Each offset in the headers is a constant plus some number of words.
    let (word, entry_size) = if is_64_bit { (8, 56) } else { (4, 32) };
    let machine = Machine { id: field(header, 18, 2)? as u16, is_64_bit, is_big_endian };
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
    let mut loader = None;
    for entry in read_exactly(table, count * entry_size)?.chunks(entry_size as usize) {
        let (offset, size) = (field(entry, word, word)?, field(entry, 4 * word, word)?);
        match field(entry, 0, 4)? {
            LOADED_SEGMENT if size > 0 && offset.checked_add(size)? > length => return None,
            LOADER_SEGMENT if loader.is_none() => {
                let path = read_exactly(offset, Some(size).filter(|size| (2..=LONGEST_PATH).contains(size))?)?;
                loader = Some(split_while(&path, |&byte| byte != 0).0.to_vec());
            }
            _ => {}
        }
    }
    Some(Format::Elf { machine, loader })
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

    fn read_bounded(bytes: Vec<u8>) -> Format {
        let source = Counted(bytes, Cell::new(0));
        let format = read(&source);
        assert!(source.1.get() <= HEAD_SIZE + (LARGEST_TABLE + LONGEST_PATH) as usize);
        format
    }

    /// A header, one program header and the loader's path, laid out as the ELF specification says.
    fn elf(machine: Machine, loader: &[u8]) -> Vec<u8> {
        let mut bytes = b"\x7fELF".to_vec();
        bytes.extend([1 + u8::from(machine.is_64_bit), 1 + u8::from(machine.is_big_endian)]);
        bytes.resize(16, 0);
        let (word, header, entry) = if machine.is_64_bit { (8, 64, 56) } else { (4, 52, 32) };
        let (at, size) = (header + entry, loader.len() as u64 + 1);
        let mut fields = vec![(2, 2), (2, machine.id.into()), (4, 1), (word, 0), (word, header), (word, 0), (4, 0)];
        fields.extend([header, entry, 1, 0, 0, 0].map(|value| (2, value)));
        if machine.is_64_bit {
            fields.extend([(4, 3), (4, 0), (8, at), (8, 0), (8, 0), (8, size), (8, 0), (8, 0)]);
        } else {
            fields.extend([3, at, 0, 0, size, 0, 0, 0].map(|value| (4, value)));
        }
        for (size, value) in fields {
            let mut field = value.to_le_bytes()[..size].to_vec();
            if machine.is_big_endian {
                field.reverse();
            }
            bytes.extend(field);
        }
        [&bytes, loader, b"\0"].concat()
    }

    fn machines() -> impl Strategy<Value = Machine> {
        any::<(u16, bool, bool)>().prop_map(|(id, is_64_bit, is_big_endian)| Machine { id, is_64_bit, is_big_endian })
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 500,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_whole_elf_file_gives_its_machine_and_loader(machine in machines(), loader in vec(1..=255_u8, 1..300)) {
            prop_assert_eq!(read_bounded(elf(machine, &loader)), Format::Elf { machine, loader: Some(loader) });
        }

        #[test]
        fn a_truncated_elf_file_is_broken(machine in machines(), cut in 4..90_usize) {
            prop_assert_eq!(read_bounded(elf(machine, b"/lib/ld.so")[..cut].to_vec()), Format::BrokenElf);
        }

        #[test]
        fn a_garbled_elf_file_is_read_within_bounds(
            machine in machines(),
            damage in vec((4..94_usize, prop_oneof![Just(0_u8), Just(255), any::<u8>()], 1..9_usize), 1..6),
        ) {
            let mut bytes = elf(machine, b"/lib64/a-loader-with-a-long-name.so");
            for (at, value, length) in damage {
                bytes[at..at + length].fill(value);
            }
            let format = read_bounded(bytes);
            prop_assert!(matches!(format, Format::Elf { .. } | Format::BrokenElf), "{format:?}");
        }

        #[test]
        fn any_script_gives_one_word_from_its_first_line(rest in vec(prop_oneof![0..40_u8, any::<u8>()], 0..400)) {
            let Format::Script { interpreter, .. } = read_bounded([b"#!", &rest[..]].concat()) else { panic!() };
            prop_assert!(!interpreter.iter().any(|byte| b" \t\n\0".contains(byte)));
            let start = rest.iter().take_while(|byte| b" \t".contains(byte)).count();
            prop_assert!(rest[start..].starts_with(&interpreter));
        }
    }
}
