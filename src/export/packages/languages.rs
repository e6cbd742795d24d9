//! The interpreted languages whose modules are of no use without their interpreter.

use std::path::Path;

use bstr::ByteSlice;

use crate::export::database::without_usr;
use crate::os::files::bytes_of;
use crate::os::text::file_name;

/// Its name starts those of its directories, its interpreter and its library. Lua is not here, since programs link it
/// statically. Nor is JavaScript, since servers send its modules to browsers.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Language(pub &'static str);

const LANGUAGES: [Language; 4] = [Language("perl"), Language("php"), Language("python3"), Language("ruby")];

impl Language {
    /// Such as /usr/share/perl5/Error.pm or /usr/lib/x86_64-linux-gnu/ruby/3.3.0/etc.so.
    pub fn of_module(path: &Path) -> Option<Self> {
        let path = without_usr(path);
        let mut names = path.strip_prefix(b"/lib/").or(path.strip_prefix(b"/share/"))?.split(|&byte| byte == b'/');
        let top = names.find(|name| !name.contains_str("-linux-"))?;
        Self::named(top)
    }

    /// Such as /usr/bin/python3.13.
    pub fn of_interpreter(program: &Path) -> Option<Self> {
        Self::named(file_name(bytes_of(program)))
    }

    /// Such as libperl.so.5.40, with which a program runs modules by itself.
    pub fn of_library(library: &Path) -> Option<Self> {
        let name = file_name(bytes_of(library)).strip_prefix(b"lib")?;
        Self::named(name.split(|byte| b".-".contains(byte)).next()?)
    }

    /// A version may follow the name.
    fn named(name: &[u8]) -> Option<Self> {
        let is_version = |rest: &[u8]| rest.iter().all(|byte| byte.is_ascii_digit() || *byte == b'.');
        LANGUAGES.into_iter().find(|language| name.strip_prefix(language.0.as_bytes()).is_some_and(is_version))
    }
}
