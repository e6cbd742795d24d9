//! `--check`: whether the command could start. Nothing of it is run.

use super::libraries;
use crate::diagnose::command::{self, Prediction};
use crate::os::environment::Environment;
use crate::os::search::Candidates;
use crate::os::text::show;
use crate::plan::{Command, WaitSignals};
use crate::report::{self, About, Result};
use crate::stages::wait::Signals;
use crate::sys::signal_state::SignalState;

pub fn check(command: &Command, signals: SignalState) -> Result<()> {
    Signals::new(WaitSignals::EndedBy(WaitSignals::USUAL_ENDINGS), signals)?.install_handlers()?;
    let environment = Environment::inherited();
    let (path, binary) = command::predict_start(command, &environment).map_err(Prediction::into_failure)?;
    if let Some(loader) = &binary.loader
        && let Some(complaint) = libraries::complaint(&binary.path, loader, signals)
    {
        return Err(command::loader_failure(command, &path, complaint));
    }
    command::warn_of_lost_capabilities(command, &Candidates::find(command.words[0], &environment));
    report::debug(About::Command(command.name()), format_args!("{} can be run", show(&path)));
    Ok(())
}
