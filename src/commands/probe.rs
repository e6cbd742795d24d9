//! `--probe`: one try at anything that `--wait-for` takes.

use std::time::Duration;

use crate::plan::{Dependency, WaitSignals, Waiting};
use crate::report::{Failure, Kind, Result};
use crate::sys::signal_state::SignalState;
use crate::wait::{Awaited, Waiter, dependencies};

/// Every failure has status 1, since Docker gives other statuses of a HEALTHCHECK a meaning of their own.
pub fn probe(dependency: &Dependency, limit: Duration, signals: SignalState) -> Result<()> {
    let waiting = Waiting {
        timeout: None,
        conflict_status: 1,
        signals: WaitSignals::EndedBy(WaitSignals::USUAL_ENDINGS),
        shows_in_process_name: false,
        looks_ahead: false,
    };
    let obstacle = match Waiter::new(&waiting, signals)
        .and_then(|mut waiter| dependencies::probe(dependency, limit, &mut waiter))
    {
        Ok(None) => return Ok(()),
        Ok(Some(obstacle)) => obstacle,
        Err(failure) if failure.is_stop_request() => return Err(failure),
        Err(failure) => failure.to_string(),
    };
    let awaited = Awaited::Dependency(0, dependency);
    Err(Failure::new(Kind::Status(1), obstacle).during(format!("{awaited} is not ready")).about(awaited.subject()))
}
