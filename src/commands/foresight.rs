//! Finds what would keep a plan from starting its command, and changes nothing. `--dry-run`, `--check`, `--started`,
//! `--standby` and a waiter all ask here.

use std::fs;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf, absolute};

use nix::errno::Errno;
use nix::sys::statvfs::FsFlags;

use crate::diagnose::{Binary, Certainty, Finding, Forecast, Prediction, Program};
use crate::os::environment::Environment;
use crate::os::errors::SystemError;
use crate::os::files::{self, path_of};
use crate::os::text::show;
use crate::plan::{Command, Dependency, Endpoint, EnvSource, Lock, Plan, Step, StepAction};
use crate::process::{Libraries, SignalGate, env_file};
use crate::report::{Kind, Result, Subject};
use crate::{lock, log, steps};

pub struct Foresight<'a> {
    signals: &'a SignalGate,
    files: Forecast,
    /// The files that the plan waits for, and that are not there yet.
    awaited: Vec<PathBuf>,
    /// Whoever is still awaited may write an env file or a SOURCE first.
    has_dependency_ahead: bool,
    /// After a helper, or a step that we could not foresee, any file that can change may have.
    anything_may_change: bool,
    /// The errors that an earlier step may mend in ways that we do not follow.
    mendable: Vec<Errno>,
    lacks_variables: bool,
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
            has_dependency_ahead: false,
            anything_may_change: false,
            mendable: Vec::new(),
            lacks_variables: false,
            findings: Vec::new(),
            warnings: Vec::new(),
            command_file: None,
        }
    }

    /// This and `of_plan` fail only at a stop request.
    pub fn of_command(command: &Command, environment: &Environment, signals: &'a SignalGate) -> Result<Self> {
        let mut foresight = Self::new(signals);
        let prediction = foresight.program(command, environment)?;
        foresight.command_file = foresight.note(prediction).ok();
        Ok(foresight)
    }

    /// `environment` is the one that the wrapper has, and `passed` counts the dependencies that are behind it.
    pub fn of_plan(plan: &Plan, passed: usize, environment: &Environment, signals: &'a SignalGate) -> Result<Self> {
        let mut foresight = Self::new(signals);
        for dependency in plan.dependencies.iter().skip(passed) {
            foresight.dependency(dependency, environment)?;
        }
        let before_lock = foresight.findings.len();
        let lock = plan.lock.as_ref().and_then(Lock::path);
        if let Some(path) = lock {
            let prediction = lock::predict(path, &mut foresight.files);
            foresight.note(prediction.map_err(Finding::from)).unwrap_or_default();
        }
        for step in &plan.steps {
            foresight.step(step, plan.lock.as_ref(), environment)?;
        }
        let Some(command) = plan.job.command() else { return Ok(foresight) };
        let mut environment = environment.clone();
        for source in &command.env_files {
            foresight.env_file(source, &mut environment);
        }
        if let Some(path) = plan.job.log_path() {
            let files = &foresight.files;
            let prediction = files.check_known(path).and_then(|()| Ok(log::predict(path, lock, files)?));
            foresight.note(prediction).unwrap_or_default();
        }
        let prediction = foresight.program(command, &environment)?;
        foresight.command_file = foresight.note(prediction).ok();
        let fails_before_lock = |command| Program::find(command, &environment).check_exists().is_err();
        if foresight.command_file.is_none() && plan.command_to_check().is_some_and(fails_before_lock) {
            foresight.findings[before_lock..].rotate_right(1);
        }
        Ok(foresight)
    }

    fn dependency(&mut self, dependency: &Dependency, environment: &Environment) -> Result<()> {
        let has_come = match &dependency.endpoint {
            Endpoint::File(path) => path.exists(),
            Endpoint::NonEmptyFile(path) => fs::metadata(path).is_ok_and(|file| file.len() > 0),
            Endpoint::Unix(..) | Endpoint::Tcp(_) | Endpoint::Http(_) => false,
            Endpoint::Exec(helper) => {
                let prediction = self.program(helper, environment)?;
                self.anything_may_change |= self.note(prediction).err().is_none_or(|sure| sure == Certainty::Unknown);
                false
            }
        };
        if !has_come {
            self.has_dependency_ahead = true;
            self.awaited.extend(dependency.endpoint.path().and_then(|path| absolute(path).ok()));
        }
        Ok(())
    }

    fn step(&mut self, step: &Step, lock: Option<&Lock>, environment: &Environment) -> Result<()> {
        let prediction = match &step.action {
            StepAction::Run(helper) => self.program(helper, environment)?.map(drop),
            _ => steps::predict(step, lock, &mut self.files),
        };
        let lacks_source = prediction.as_ref().is_err_and(|finding| matches!(finding.failure.kind(), Kind::Open(_)));
        let noted = self.note(prediction.map_err(|finding| finding.reworded(|failure| steps::blame(step, failure))));
        match (&step.action, noted) {
            (StepAction::Copy(copy), Err(Certainty::Unknown)) if lacks_source && self.has_dependency_ahead => {
                self.files.lose_track_of(&copy.destination)
            }
            (StepAction::Run(_), Ok(())) | (_, Err(Certainty::Unknown)) => self.anything_may_change = true,
            // It may close a directory to others, whose links we then trust.
            (StepAction::ChangeMode(..), _) => self.mendable.push(Errno::EPERM),
            (StepAction::Remove(_) | StepAction::Copy(_), _) => self.mendable.push(Errno::ENOSPC),
            _ => {}
        }
        Ok(())
    }

    fn env_file(&mut self, source: &EnvSource, environment: &mut Environment) {
        let path = source.path();
        let is_device = fs::metadata(path).is_ok_and(|file| file.file_type().is_char_device());
        let prediction = if files::descriptor_behind(path).is_some() || (is_device && path != Path::new("/dev/null")) {
            Err(Finding::unjudged(path, format!("only the start reads {}, since a read may use it up", show(path))))
        } else {
            self.files.check_known(path).and_then(|()| Ok(env_file::apply(source, environment, &self.files)?))
        };
        match self.note(prediction) {
            Ok(warnings) => {
                self.lacks_variables |= self.files.is_absent(path) && self.has_dependency_ahead;
                self.warnings.extend(warnings);
            }
            Err(certainty) => self.lacks_variables |= certainty == Certainty::Unknown,
        }
    }

    /// Predicts the file that would be started.
    fn program(&self, command: &Command, environment: &Environment) -> Result<Prediction<PathBuf>> {
        let program = Program::foresee(command, environment, &self.files);
        if let Some(finding) = program.candidates.paths().find_map(|path| self.files.check_known(path).err()) {
            return Ok(Err(finding));
        }
        let mut finding = match program.predict_start(environment, &self.files) {
            Err(finding) => finding,
            Ok((path, binary)) => match self.complaint_about(&binary, environment)? {
                Some((complaint, certainty)) => {
                    Finding { failure: program.failure(path, Errno::ENOENT, complaint), certainty }
                }
                None => return Ok(Ok(path.into())),
            },
        };
        // Which file a name means, and what that file needs, depends on other files and on the variables.
        let depends_on_others = !command.name().is_absolute() || command.name().exists();
        if depends_on_others && (self.anything_may_change || self.lacks_variables) {
            finding.certainty = Certainty::Unknown;
        }
        Ok(Err(finding))
    }

    fn complaint_about(&self, binary: &Binary, environment: &Environment) -> Result<Option<(String, Certainty)>> {
        let Some(loader) = binary.loader.as_deref().map(path_of) else { return Ok(None) };
        match Libraries::checked(&binary.path, loader, environment, self.signals) {
            Err(failure) if failure.is_stop_request() => Err(failure),
            Err(failure) => Ok(Some((format!("unable to ask for its libraries: {failure}"), Certainty::Unknown))),
            Ok(libraries) => {
                let certainty = match &libraries.missing[..] {
                    // A copy finds other libraries through $ORIGIN.
                    _ if binary.is_copy => Certainty::Unknown,
                    [] if libraries.found.iter().any(|library| self.files.changes(&library.path)) => Certainty::Unknown,
                    [] => Certainty::Likely,
                    missing if missing.iter().all(|name| self.files.may_bring(name)) => Certainty::Unknown,
                    _ => Certainty::Certain,
                };
                Ok(libraries.complaint(loader).map(|complaint| (complaint, certainty)))
            }
        }
    }

    /// Keeps the finding, if there is one, and returns how sure we are of it.
    fn note<T>(&mut self, prediction: Prediction<T>) -> std::result::Result<T, Certainty> {
        prediction.map_err(|finding| {
            let certainty = if self.may_be_mended(&finding) { Certainty::Unknown } else { finding.certainty };
            self.findings.push(Finding { certainty, ..finding });
            certainty
        })
    }

    fn may_be_mended(&self, finding: &Finding) -> bool {
        let Some(path) = finding.path().and_then(|path| absolute(path).ok()) else { return false };
        let is_fixed = || files::is_mounted(files::nearest_existing(&self.files.resolve(&path)), FsFlags::ST_RDONLY);
        if self.anything_may_change && !is_fixed() {
            return true;
        }
        let (Kind::Open(error) | Kind::Write(error) | Kind::Exec(error)) = finding.failure.kind() else { return false };
        // Whoever makes an awaited file may make others beside it.
        let is_beside = |awaited: &PathBuf| {
            let directory = files::directory_of(awaited);
            awaited.starts_with(&path)
                || path.starts_with(if directory == Path::new("/") { awaited } else { directory })
        };
        let is_input = matches!((finding.failure.kind(), finding.failure.subject()), (Kind::Open(_), Subject::File(_)));
        let may_come = (is_input && self.has_dependency_ahead) || self.awaited.iter().any(is_beside);
        self.mendable.contains(&error.errno()) || (matches!(error.errno(), Errno::ENOENT | Errno::EACCES) && may_come)
    }

    /// Whether the plan waits for the very file that this is about.
    pub fn awaits_subject_of(&self, finding: &Finding) -> bool {
        finding.path().and_then(|path| absolute(path).ok()).is_some_and(|path| self.awaited.contains(&path))
    }
}
