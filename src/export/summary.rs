//! What a finished export prints.

use serde_json::Value;
use tracing::{Level, enabled};

use super::command_line::Export;
use super::inventory::Inventory;
use super::table;
use crate::os::text::show;
use crate::report::{self, MessageFormat, Result};

pub struct Written<'a> {
    pub inventory: Inventory<'a>,
    pub size: u64,
    pub remarks: Vec<String>,
    /// The packages that came along unasked, each with its size.
    pub unasked: Vec<(&'a str, u64)>,
}

/// These lines go to stdout, where none is dropped if the reader is slow.
pub fn print(export: &Export, Written { inventory, size, remarks, unasked }: &Written) -> Result<()> {
    let print = |message: String, members: &[(&str, Value)]| {
        report::print(&match export.format {
            MessageFormat::Text => report::text_line(table::TABLE.name, &message),
            MessageFormat::Json => report::json_line(&[&[("msg", message.into())], members].concat()),
        })
    };
    let files = || inventory.entries.iter().filter(|(_, entry)| !entry.is_directory());
    if enabled!(Level::DEBUG) {
        for (path, entry) in files() {
            print(format!("{}: {}", show(path), entry.reason), &[("path", show(path).to_string().into())])?;
        }
        for (cause, paths) in inventory.omissions.by_cause() {
            for path in paths.into_iter().map(show) {
                print(format!("left out {path}, {cause}"), &[("left_out", path.to_string().into())])?;
            }
        }
    }
    if enabled!(Level::INFO) {
        remarks.iter().try_for_each(|remark| print(remark.clone(), &[]))?;
        let (count, directory) = (files().count(), show(&export.directory));
        let mut message = format!("exported {count} files, {} KiB, to {directory}", size.div_ceil(1024));
        for (name, share) in unasked.iter().filter(|(_, share)| *share > size / 4) {
            message += &format!("; {} KiB of that is {name}, which was not asked for", share.div_ceil(1024));
        }
        print(message, &[("files", count.into()), ("bytes", (*size).into())])?;
    }
    Ok(())
}
