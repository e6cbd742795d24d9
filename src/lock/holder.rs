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
    /// The record of a live holder whose file `path` no longer names. `file` is what it names now.
    pub fn of_earlier_file(path: &Path, file: Option<&Metadata>) -> Option<Record> {
        [Record::path_aside(path), Record::path_for(path)].iter().find_map(|place| Self::of_other_file(place, file))
    }

    /// As `of_earlier_file`, for the record at one place.
    pub(super) fn of_other_file(place: &Path, file: Option<&Metadata>) -> Option<Record> {
        let (record, is_claimed) = Record::read_at(place)?;
        (is_claimed && !record.has_released && Some(record.lock_inode) != file.map(Metadata::ino)).then_some(record)
    }

    /// `file` is what `path` names. `search_time` bounds the search of /proc.
    pub fn find(path: &Path, file: &Metadata, search_time: Duration) -> Option<Self> {
        Self::in_record(path, file)
            .map(Self::Recorded)
            .or_else(|| lock_holders::find(path, file, search_time).map(Self::Seen))
    }

    /// A record counts only while its writer is alive, and only for the file that its writer locked.
    pub fn in_record(path: &Path, file: &Metadata) -> Option<Record> {
        let (record, is_claimed) = Record::read(path)?;
        (is_claimed && !record.has_released && record.lock_inode == file.ino()).then_some(record)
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
