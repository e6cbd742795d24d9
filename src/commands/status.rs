//! `--status`: who holds a lock. It never opens the lock file, let alone locks it.

use std::fs;
use std::path::Path;
use std::time::Duration;

use crate::diagnose;
use crate::lock::{Holder, Record};
use crate::os::clock::{since_epoch, time_since};
use crate::os::text::{Seconds, Shown, show};
use crate::report::{self, MessageFormat, Result};

const SEARCH_TIME: Duration = Duration::from_secs(10);

/// Returns 0 if it finds a holder, and 1 if not.
pub fn report_holder(lock: &Path, format: MessageFormat) -> Result<u8> {
    let file = fs::metadata(lock);
    let holder = file.as_ref().ok().and_then(|file| Holder::find(lock, file, SEARCH_TIME));
    let unclean_end = match (&holder, Record::read(lock)) {
        (None, Some((record, false))) => record.unclean_end(),
        _ => None,
    };
    let path = show(lock);
    let mut message = match (&holder, file) {
        (Some(holder @ Holder::Recorded(record)), _) => {
            format!("the lock {path} is held by {}, after a wait of {}", holder.describe(), Seconds(record.waited))
        }
        (Some(holder), _) => format!("the lock {path} is held by {}", holder.describe()),
        (None, Ok(_)) => format!("found no holder of the lock {path}, but one in another container may not show"),
        (None, Err(error)) => format!("found no holder of the lock {path}: {}", diagnose::path::explain(lock, &error)),
    };
    if let Some(end) = unclean_end {
        message += &format!("; the last one on record, {end}");
    }
    report::print(&match format {
        MessageFormat::Text => report::text_line("flockinit", &message),
        MessageFormat::Json => json_line(&message, lock, holder.as_ref()),
    })?;
    Ok(u8::from(holder.is_none()))
}

fn json_line(message: &str, lock: &Path, holder: Option<&Holder>) -> String {
    let mut members =
        vec![("found", holder.is_some().into()), ("msg", message.into()), ("lock", show(lock).to_string().into())];
    match holder {
        None => {}
        Some(Holder::Seen(process)) => {
            members
                .extend([("pid", process.pid.as_raw().into()), ("program", Shown(&process.name).to_string().into())]);
        }
        Some(Holder::Recorded(record)) => members.extend([
            ("holder", record.name.as_str().into()),
            ("host", record.host.as_str().into()),
            ("program", record.program.as_str().into()),
            ("since", (since_epoch(record.locked_at).as_millis() as u64).into()),
            ("held", Seconds(time_since(record.locked_at)).number().into()),
            ("waited", Seconds(record.waited).number().into()),
        ]),
    }
    report::json_line(&members)
}
