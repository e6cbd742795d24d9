//! `--probe`: one try at anything that `--wait-for` takes.

use std::time::Duration;

use crate::plan::Dependency;
use crate::process::SignalGate;
use crate::report::{Failure, Kind, Result};
use crate::wait::{Awaited, dependencies};

/// Every failure has status 1, since Docker gives other statuses of a HEALTHCHECK a meaning of their own.
pub fn probe(dependency: &Dependency, limit: Duration, signals: &SignalGate) -> Result<()> {
    let Some(obstacle) = dependencies::probe(dependency, limit, signals)? else { return Ok(()) };
    let awaited = Awaited::Dependency(0, dependency);
    Err(Failure::new(Kind::Status(1), obstacle).during(format!("{awaited} is not ready")).about(awaited.subject()))
}
