//! `--status`: who holds a lock. It never opens the lock file, let alone locks it.

use std::path::Path;
use std::time::Duration;

use crate::diagnose;
use crate::os::clock::{milliseconds, since_epoch};
use crate::os::files;
use crate::os::text::{Seconds, Shown, show};
use crate::report::{self, Format, Result, json_member, json_seconds};
use crate::stages::lock::{Holder, Record};

const SEARCH_TIME: Duration = Duration::from_secs(10);

/// Returns 0 if it finds a holder, and 1 if not.
pub fn report_holder(lock: &Path, format: Format) -> Result<u8> {
    let file = files::stat(lock);
    let holder = file.ok().and_then(|file| Holder::find(lock, &file, SEARCH_TIME));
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
        (None, Err(errno)) => format!("found no holder of the lock {path}: {}", diagnose::path::explain(lock, errno)),
    };
    if let Some(end) = unclean_end {
        message += &format!("; the last one on record, {end}");
    }
    report::print(&match format {
        Format::Text => report::text_line("flockinit", &message),
        Format::Json => json_line(&message, lock, holder.as_ref()),
    })?;
    Ok(u8::from(holder.is_none()))
}

fn json_line(message: &str, lock: &Path, holder: Option<&Holder>) -> String {
    let details = match holder {
        None => String::new(),
        Some(Holder::Seen(process)) => {
            format!(",\"pid\":{}{}", process.pid.as_raw(), json_member("program", &Shown(&process.name).to_string()))
        }
        Some(Holder::Recorded(record)) => format!(
            "{}{}{},\"since\":{},\"held\":{},\"waited\":{}",
            json_member("holder", &record.name),
            json_member("host", &record.host),
            json_member("program", &record.program),
            milliseconds(record.locked_at),
            json_seconds(since_epoch().saturating_sub(record.locked_at)),
            json_seconds(record.waited),
        ),
    };
    let (message, lock) = (json_member("msg", message), json_member("lock", &show(lock).to_string()));
    format!("{{\"found\":{}{message}{lock}{details}}}\n", holder.is_some())
}
