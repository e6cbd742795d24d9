//! The programs' own tables, under the module path that they expect.

#![allow(dead_code)]

#[path = "../../src/export/table.rs"]
pub mod export;
#[path = "../../src/cli/grammar.rs"]
pub mod grammar;
#[path = "../../src/cli/native/table.rs"]
pub mod init;
