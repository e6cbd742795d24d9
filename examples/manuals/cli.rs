//! The program's own table, under the module path that it expects.

#![allow(dead_code)]

#[path = "../../src/cli/grammar.rs"]
pub mod grammar;
#[path = "../../src/cli/native/table.rs"]
pub mod table;
