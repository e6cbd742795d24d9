//! What the options choose, with each value read and checked, and whether each has what it needs.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use super::table::Key;
use super::{mistakes, targets};
use crate::cli::grammar::Need;
use crate::cli::reader::{Given, Reading};
use crate::cli::values::{self, Parsed};
use crate::os::processes::is_init;
use crate::os::sockets::Port;
use crate::os::text::{Shown, show};
use crate::plan::{
    Command, CopyCondition, Dependency, Endpoint, EnvSource, Grouping, LockKind, PumpOptions, Step, StepAction,
    Supervision,
};
use crate::report::{Failure, MessageFormat, Result};

#[derive(Default)]
pub struct Choices {
    pub pauses: bool,
    pub stops_after_steps: bool,
    pub execs: bool,
    pub wants_lock: bool,
    pub lock_kind: LockKind,
    pub lock_mode: u32,
    pub command_inherits_lock: bool,
    pub holder: Option<Vec<u8>>,
    pub revision: Option<i64>,
    pub trial: Duration,
    pub checks: Vec<Dependency>,
    pub ready_timeout: Duration,
    pub never_waits: bool,
    pub timeout: Option<Duration>,
    pub conflict_status: u8,
    pub dependencies: Vec<Dependency>,
    pub free_ports: Vec<Port>,
    pub steps: Vec<Step>,
    pub searches_path: bool,
    /// All but its words.
    pub command: Command,
    pub supervision: Box<Supervision>,
    pub log_path: Option<PathBuf>,
    pub logs_stderr: bool,
    pump_options: PumpOptions,
    pub format: MessageFormat,
}

impl Choices {
    pub fn of(reading: &Reading<Key>) -> Result<Self> {
        let mut choices = Self {
            wants_lock: true,
            lock_mode: 0o600,
            command_inherits_lock: true,
            // After this long, the kubelet too takes a container for stable.
            trial: Duration::from_secs(600),
            ready_timeout: Duration::from_secs(120),
            conflict_status: 1,
            // This applies to the helpers that come before it too.
            searches_path: reading.has(Key::SearchPath),
            logs_stderr: true,
            ..Self::default()
        };
        for given in &reading.options {
            choices.apply(given).map_err(|expected| mistakes::bad_value(given, expected))?;
        }
        Ok(choices)
    }

    pub fn runs_command(&self) -> bool {
        !self.pauses && !self.stops_after_steps
    }

    pub fn pump(&self) -> Option<PumpOptions> {
        let keys = [Key::AlsoStdout, Key::LogFileSize, Key::LogFileAge, Key::LogFileCount];
        // A command that opens /dev/stderr afresh would truncate a file, but not a pipe. Only outside PID 1 can a
        // process outlive the pump, and so lose its output.
        (is_init() || keys.into_iter().any(|key| self.asks_for_something(key))).then_some(self.pump_options)
    }

    /// False of an option that has ended up turned off. go-runner's command lines have many of those.
    pub fn asks_for_something(&self, key: Key) -> bool {
        match key {
            Key::AlsoStdout => self.pump_options.also_stdout && self.log_path.is_some(),
            Key::LogFileSize => self.pump_options.size_limit.is_some(),
            Key::LogFileAge => self.pump_options.age_limit.is_some(),
            Key::LogFileCount => self.pump_options.count_limit.is_some(),
            _ => true,
        }
    }

    fn apply(&mut self, given: &Given<Key>) -> Parsed<()> {
        let (value, supervision, pump) = (&given.value[..], &mut self.supervision, &mut self.pump_options);
        let mut add_step = |action: StepAction| {
            let shown = if let StepAction::Run(helper) = &action { show(helper.name()) } else { Shown(value) };
            self.steps.push(Step { text: format!("{} {shown}", given.name()), action });
        };
        given.check_is_no_option()?;
        match given.row.key {
            Key::Exclusive => self.lock_kind = LockKind::Exclusive,
            Key::Shared => self.lock_kind = LockKind::Shared,
            Key::NoLock => self.wants_lock = false,
            Key::Close => self.command_inherits_lock = false,
            Key::LockMode => self.lock_mode = values::mode(value)?,
            Key::Holder => self.holder = Some(values::holder_name(value)?),
            Key::Revision => self.revision = Some(values::revision(value)?),
            Key::Trial => self.trial = values::duration(value)?,
            Key::Ready => self.checks.push(targets::dependency(value, self.searches_path)?),
            Key::ReadyTimeout => {
                const ZERO: &str = "zero could mean at once or never; give a length, as in 2m or 365d";
                self.ready_timeout = values::duration_unless_zero(value)?.ok_or(ZERO)?;
            }

            Key::Nonblock => self.never_waits = true,
            Key::Timeout => self.timeout = Some(values::duration(value)?),
            Key::ConflictExitCode => self.conflict_status = values::exit_status(value)?,
            Key::WaitFor => self.dependencies.push(targets::dependency(value, self.searches_path)?),
            Key::WaitPortFree => {
                for port in value.split(|&byte| byte == b',') {
                    self.free_ports.push(targets::port(port)?);
                }
            }

            Key::Mkdir => add_step(StepAction::MakeDirectory(values::path(value)?)),
            Key::Touch => add_step(StepAction::Touch(values::path(value)?)),
            Key::Chmod => add_step(targets::change_mode(value)?),
            Key::Copy => add_step(targets::copy(value, CopyCondition::Always)?),
            Key::CopyIfExists => add_step(targets::copy(value, CopyCondition::SourceExists)?),
            Key::CopyIfAbsent => add_step(targets::copy(value, CopyCondition::DestinationIsAbsent)?),
            Key::Remove => add_step(StepAction::Remove(values::path(value)?)),
            Key::RunBefore => add_step(StepAction::Run(targets::helper(value, self.searches_path)?)),

            Key::NoFork => self.execs = true,
            Key::EnvFile => self.command.env_files.push(EnvSource::File(values::path(value)?)),
            Key::EnvFileIfExists => self.command.env_files.push(EnvSource::OptionalFile(values::path(value)?)),
            Key::EnvFromFile => self.command.env_files.push(targets::variable_in_file(value)?),
            Key::Umask => self.command.umask = Some(values::mode(value)?),
            Key::Nice => self.command.niceness_adjustment = Some(values::niceness(value)?),
            Key::Ionice => self.command.io_priority = Some(values::io_priority(value)?),

            Key::StopSignal => {
                supervision.chosen_stop_signals =
                    supervision.chosen_stop_signals.with(values::forwarded_signal(value)?);
            }
            // As in timeout(1), a limit of zero means none.
            Key::StopDelay => supervision.stop_delay = values::duration_unless_zero(value)?,
            Key::MaxRuntime => supervision.max_runtime = values::duration_unless_zero(value)?,
            Key::KillAfter => supervision.kill_after = Some(values::duration(value)?),
            Key::DrainTimeout => supervision.drain.timeout = values::duration(value)?,
            Key::UnlockOnPortFree => supervision.unlock_port = Some(targets::port(value)?),

            Key::SignalGroup => supervision.grouping = Grouping::SignalledGroup,
            Key::Subreaper => supervision.parentage.adopts_orphans = true,
            Key::ParentDeathSignal => supervision.parentage.parent_death_signal = Some(values::signal(value)?),
            Key::Rewrite => supervision.rewrites.push(values::rewrite(value)?),
            Key::RemapExit => supervision.successful_statuses.push(values::exit_status(value)?),

            // As with go-runner, an empty path and a zero limit mean none.
            Key::LogFile => self.log_path = values::path(value).ok(),
            Key::LogFileSize => pump.size_limit = Some(values::size(value)?).filter(|&size| size > 0),
            Key::LogFileAge => pump.age_limit = values::age(value)?,
            Key::LogFileCount => pump.count_limit = Some(values::count(value)?).filter(|&count| count > 0),
            Key::AlsoStdout => pump.also_stdout = values::boolean(value)?,
            Key::RedirectStderr => self.logs_stderr = values::boolean(value)?,

            Key::LoggingFormat => self.format = values::format(value)?,
            Key::TerminationLog => drop(values::path(value)?),

            Key::Pause => self.pauses = true,
            Key::NoCommand => self.stops_after_steps = true,

            // A form's value is read with its request.
            Key::DryRun | Key::Check | Key::Started | Key::Standby | Key::Probe | Key::Status | Key::Install => {}
            // These have been dealt with before any value was read.
            Key::SearchPath | Key::Verbose | Key::Quiet | Key::ShortHelp | Key::Help | Key::Version | Key::Licenses => {
            }
        }
        Ok(())
    }
}

/// The last option that asks for something in place of a run.
pub fn form_in(reading: &Reading<Key>) -> Option<&Given<Key>> {
    const FORMS: [Key; 6] = [Key::Check, Key::Started, Key::Standby, Key::Probe, Key::Status, Key::Install];
    reading.options.iter().rfind(|given| FORMS.contains(&given.row.key))
}

/// Checks that each option has what its row says it needs. One that would silently do nothing is an error.
pub fn check_needs(reading: &Reading<Key>, choices: &Choices, operands: &[OsString]) -> Result<()> {
    let form = form_in(reading);
    for given in reading.options.iter().filter(|given| !given.row.needs.is_empty()) {
        let problem = match form {
            Some(form) if goes_with(form.row.key, given.row.key) => continue,
            Some(form) => &format!("cannot be used with {}", form.name()),
            None if !choices.asks_for_something(given.row.key) => continue,
            None if given.row.key == Key::SearchPath && has_helper(choices) => continue,
            None => match unmet(given.row.needs, choices, operands) {
                Some(problem) => problem,
                None => continue,
            },
        };
        return Err(Failure::usage(format!("{} {problem}", given.name())));
    }
    Ok(())
}

fn goes_with(form: Key, key: Key) -> bool {
    key == form || matches!((form, key), (Key::Check | Key::Probe, Key::SearchPath) | (Key::Probe, Key::Timeout))
}

fn has_helper(choices: &Choices) -> bool {
    choices.steps.iter().any(|step| matches!(step.action, StepAction::Run(_)))
        || choices
            .dependencies
            .iter()
            .chain(&choices.checks)
            .any(|dependency| matches!(dependency.endpoint, Endpoint::Exec(_)))
}

fn unmet(needs: &[Need], choices: &Choices, operands: &[OsString]) -> Option<&'static str> {
    let has_lock = choices.wants_lock && (choices.runs_command() || !operands.is_empty());
    let lacks = |need, is_absent| needs.contains(&need) && is_absent;
    Some(if lacks(Need::Supervisor, choices.execs) {
        "needs a supervisor, so it cannot be used with -F (--no-fork)"
    } else if lacks(Need::Supervisor, choices.stops_after_steps) {
        "needs a supervisor, so it cannot be used with --no-command"
    } else if lacks(Need::Command, choices.stops_after_steps) {
        "needs a command, so it cannot be used with --no-command"
    } else if lacks(Need::Command, choices.pauses && !choices.execs) {
        // With both, it is `--pause` that reports what it lacks.
        "needs a command, so it cannot be used with --pause"
    } else if lacks(Need::Lock, !has_lock) {
        "needs a LOCK, so it cannot be used with --no-lock or without one"
    } else if lacks(Need::ExclusiveLock, choices.lock_kind == LockKind::Shared) {
        "needs an exclusive lock, so it cannot be used with --shared"
    } else if lacks(Need::Revision, choices.revision.is_none()) {
        "needs --revision"
    } else if lacks(Need::LogFile, choices.log_path.is_none()) {
        "needs --log-file"
    } else {
        return None;
    })
}
