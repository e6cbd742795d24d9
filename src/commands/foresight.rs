//! Finds what would keep a plan from starting its command, and changes nothing. `--dry-run`, `--check`, `--started` and
//! a waiter all ask here.

use std::fs;
use std::path::{Path, PathBuf, absolute};

use nix::errno::Errno;
use nix::sys::statvfs::FsFlags;

use crate::diagnose::{Binary, Forecast, Prediction, Program};
use crate::os::environment::Environment;
use crate::os::errors::SystemError;
use crate::os::files::{self, path_of};
use crate::plan::{Command, Dependency, Endpoint, Lock, Plan, StepAction};
use crate::process::{Libraries, SignalGate, env_file};
use crate::report::{Failure, Kind, Result, Subject};
use crate::{lock, log, steps};

#[derive(Clone, Copy, PartialEq)]
pub enum Certainty {
    Certain,
    /// binfmt_misc, a rule that we cannot see, or a function that is never called may let it pass.
    Likely,
    /// A helper, or whoever makes an awaited file, may yet mend it.
    Unknown,
}

pub struct Finding {
    pub failure: Failure,
    pub certainty: Certainty,
}

pub struct Foresight<'a> {
    signals: &'a SignalGate,
    files: Forecast,
    /// The files that the plan waits for, and that are not there yet.
    awaited: Vec<PathBuf>,
    follows_helper: bool,
    /// In the order in which a start would meet them.
    pub findings: Vec<Finding>,
    /// What a start would warn of.
    pub warnings: Vec<(Subject, String)>,
    /// The file that would be started.
    pub command_file: Option<PathBuf>,
}

impl<'a> Foresight<'a> {
    fn new(signals: &'a SignalGate) -> Self {
        Self {
            signals,
            files: Forecast::default(),
            awaited: Vec::new(),
            follows_helper: false,
            findings: Vec::new(),
            warnings: Vec::new(),
            command_file: None,
        }
    }

    /// This and `of_plan` fail only at a stop request.
    pub fn of_command(command: &Command, environment: &Environment, signals: &'a SignalGate) -> Result<Self> {
        let mut foresight = Self::new(signals);
        foresight.command_file = foresight.program(command, environment, |failure| failure)?;
        Ok(foresight)
    }

    /// `environment` is the one that the wrapper has.
    pub fn of_plan(plan: &Plan, environment: &Environment, signals: &'a SignalGate) -> Result<Self> {
        let mut foresight = Self::new(signals);
        foresight.dependencies(&plan.dependencies, environment)?;
        let before_lock = foresight.findings.len();
        let lock = plan.lock.as_ref().and_then(Lock::path);
        foresight.attempt(|files| lock.map_or(Ok(()), |path| lock::predict(path, files)));
        for step in &plan.steps {
            let blame = |failure| steps::blame(step, failure);
            foresight.attempt(|files| steps::predict(step, plan.lock.as_ref(), files).map_err(blame));
            if let StepAction::Run(helper) = &step.action {
                foresight.follows_helper |= foresight.program(helper, environment, blame)?.is_some();
            }
        }
        let Some(command) = plan.job.command() else { return Ok(foresight) };
        let mut environment = environment.clone();
        for source in &command.env_files {
            let warnings = foresight.attempt(|files| env_file::apply(source, &mut environment, files));
            foresight.warnings.extend(warnings.into_iter().flatten());
        }
        foresight.attempt(|files| plan.job.log_path().map_or(Ok(()), |path| log::predict(path, lock, files)));
        let before_command = foresight.findings.len();
        foresight.command_file = foresight.program(command, &environment, |failure| failure)?;
        if !plan.may_change(command) && Program::find(command, &environment).check_exists().is_err() {
            // A start makes this quick check before it opens the lock.
            let command_findings = foresight.findings.len() - before_command;
            foresight.findings[before_lock..].rotate_right(command_findings);
        }
        Ok(foresight)
    }

    pub fn faults(&self) -> impl Iterator<Item = &Failure> {
        self.findings.iter().filter(|finding| finding.certainty != Certainty::Unknown).map(|finding| &finding.failure)
    }

    fn dependencies(&mut self, dependencies: &[Dependency], environment: &Environment) -> Result<()> {
        for dependency in dependencies {
            match &dependency.endpoint {
                Endpoint::Exec(helper) => {
                    self.follows_helper |= self.program(helper, environment, |failure| failure)?.is_some()
                }
                Endpoint::NonEmptyFile(path) if fs::metadata(path).is_ok_and(|file| file.len() == 0) => {
                    self.awaited.extend(absolute(path))
                }
                endpoint => self
                    .awaited
                    .extend(endpoint.path().filter(|path| !path.exists()).and_then(|path| absolute(path).ok())),
            }
        }
        Ok(())
    }

    /// Returns the file that would be started, if it can be.
    fn program(
        &mut self,
        command: &Command,
        environment: &Environment,
        blame: impl Fn(Failure) -> Failure,
    ) -> Result<Option<PathBuf>> {
        let program = Program::foresee(command, environment, &self.files);
        let (failure, certainty) = match program.predict_start(environment, &self.files) {
            Err(Prediction::Certain(failure)) => (failure, Certainty::Certain),
            Err(Prediction::Likely(failure)) => (failure, Certainty::Likely),
            Ok((path, binary)) => match self.complaint_about(&binary, environment)? {
                Some((complaint, certainty)) => (program.failure(path, Errno::ENOENT, complaint), certainty),
                None => return Ok(Some(path.into())),
            },
        };
        // A helper that may yet be able to run may also provide files.
        self.follows_helper |= self.note(blame(failure), certainty) == Certainty::Unknown;
        Ok(None)
    }

    fn complaint_about(&self, binary: &Binary, environment: &Environment) -> Result<Option<(String, Certainty)>> {
        let Some(loader) = binary.loader.as_deref().map(path_of) else { return Ok(None) };
        match Libraries::checked(&binary.path, loader, environment, self.signals) {
            Err(failure) if failure.is_stop_request() => Err(failure),
            Err(failure) => Ok(Some((format!("unable to ask for its libraries: {failure}"), Certainty::Unknown))),
            Ok(libraries) => {
                let is_replaced = libraries.found.iter().any(|library| self.files.changes(library));
                let certainty = match &libraries.missing[..] {
                    [] if is_replaced => Certainty::Unknown,
                    [] => Certainty::Likely,
                    missing if missing.iter().all(|name| self.files.may_bring(name)) => Certainty::Unknown,
                    _ => Certainty::Certain,
                };
                Ok(libraries.complaint(loader).map(|complaint| (complaint, certainty)))
            }
        }
    }

    fn attempt<T>(&mut self, predict: impl FnOnce(&mut Forecast) -> Result<T>) -> Option<T> {
        predict(&mut self.files).map_err(|failure| self.note(failure, Certainty::Certain)).ok()
    }

    fn note(&mut self, failure: Failure, certainty: Certainty) -> Certainty {
        let certainty = if self.may_be_mended(&failure) { Certainty::Unknown } else { certainty };
        self.findings.push(Finding { failure, certainty });
        certainty
    }

    /// A helper may make a file or open it to us. Whoever makes an awaited file may make others beside it.
    fn may_be_mended(&self, failure: &Failure) -> bool {
        let (Kind::Open(error) | Kind::Write(error) | Kind::Exec(error)) = failure.kind() else { return false };
        let (Subject::Lock(path) | Subject::Command(path) | Subject::File(path)) = failure.subject() else {
            return false;
        };
        let path = absolute(path).unwrap_or_default();
        let is_beside = |awaited: &PathBuf| {
            let directory = files::directory_of(awaited);
            awaited.starts_with(&path)
                || path.starts_with(if directory == Path::new("/") { awaited } else { directory })
        };
        let is_writable = || !files::is_mounted(files::nearest_existing(&path), FsFlags::ST_RDONLY);
        matches!(error.errno(), Errno::ENOENT | Errno::EACCES)
            && (self.awaited.iter().any(is_beside) || (self.follows_helper && is_writable()))
    }

    /// Whether the plan waits for the very file that this is about.
    pub fn awaits_subject_of(&self, failure: &Failure) -> bool {
        let (Subject::Command(path) | Subject::File(path)) = failure.subject() else { return false };
        absolute(path).is_ok_and(|path| self.awaited.contains(&path))
    }
}
