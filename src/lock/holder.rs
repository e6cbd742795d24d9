//! Who holds a lock, as far as its record or /proc can tell. Nothing here takes the lock.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use super::record::Record;
use crate::os::clock::time_since;
use crate::os::lock_holders;
use crate::os::processes::Process;
use crate::os::text::Seconds;

pub enum Holder {
    Recorded(Record),
    Seen(Process),
}

impl Holder {
    /// `file` is what `path` names. `search_time` bounds the search of /proc.
    pub fn find(path: &Path, file: &Metadata, search_time: Duration) -> Option<Self> {
        Self::in_record(path, file).or_else(|| lock_holders::find(file, search_time).map(Self::Seen))
    }

    /// A record counts only while its writer is alive, and only for the file that its writer locked.
    pub fn in_record(path: &Path, file: &Metadata) -> Option<Self> {
        let (record, is_claimed) = Record::read(path)?;
        (is_claimed && !record.has_released && record.lock_inode == file.ino()).then_some(Self::Recorded(record))
    }

    pub fn describe(&self) -> String {
        match self {
            Self::Recorded(record) => {
                format!("{} for {}", record.who(), Seconds(time_since(record.locked_at)))
            }
            Self::Seen(process) => process.describe(),
        }
    }
}
