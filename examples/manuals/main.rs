//! Writes the man pages and the shell completions: `cargo run --example manuals -- DIRECTORY`

mod cli;
mod generate;

use std::path::PathBuf;

fn main() -> std::io::Result<()> {
    let directory = PathBuf::from(std::env::args_os().nth(1).unwrap_or("dist/manuals".into()));
    std::fs::create_dir_all(&directory)?;
    for (name, text) in generate::manuals()? {
        std::fs::write(directory.join(&name), text)?;
        println!("{}", directory.join(name).display());
    }
    Ok(())
}
