//! `--probe`: one try at anything that `--wait-for` takes.

use std::time::Duration;

use crate::os::text::Shown;
use crate::plan::{Dependency, Patience, WaitSignals, Waiting};
use crate::report::{Failure, Kind, Result};
use crate::stages::wait::{Awaited, Waiter, dependencies};
use crate::sys::signal_state::SignalState;

/// Every failure has status 1, since Docker gives other statuses of a HEALTHCHECK a meaning of their own.
pub fn probe(dependency: &Dependency, limit: Duration, signals: SignalState) -> Result<()> {
    let waiting = Waiting {
        patience: Patience::Unlimited,
        conflict_status: 1,
        signals: WaitSignals::EndedBy(WaitSignals::USUAL_ENDINGS),
        shows_in_process_name: false,
        checks_command_first: false,
    };
    let obstacle = match Waiter::new(&waiting, signals)
        .and_then(|mut waiter| dependencies::probe(dependency, limit, &mut waiter))
    {
        Ok(None) => return Ok(()),
        Ok(Some(obstacle)) => obstacle,
        Err(failure) if matches!(failure.kind(), Kind::Stopped(_)) => return Err(failure),
        Err(failure) => failure.message(),
    };
    let about = Awaited::Dependency(0, dependency).about();
    Err(Failure::new(Kind::Status(1), about, format_args!("{} is not ready", Shown(dependency.text)), &obstacle))
}
