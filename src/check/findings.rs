//! Checks each part of a plan against the files as they are now. What a step, a helper or a dependency may change
//! first is not checked, and is no fault.

use std::fs;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf, absolute};

use bstr::ByteSlice;
use nix::errno::Errno;
use nix::sys::statvfs::FsFlags;

use super::step_writes::StepWrites;
use crate::lock::revision::Standing;
use crate::lock::{Mark, Record, RevisionFile};
use crate::os::environment::Environment;
use crate::os::files::{self, bytes_of, path_of};
use crate::os::text::show;
use crate::plan::{Command, CopyCondition, Dependency, Endpoint, EnvSource, Lock, Plan, Revision, Step, StepAction};
use crate::process::SignalGate;
use crate::program::{self, Binary, Libraries, Program};
use crate::report::{Failure, Kind, Result, Subject};
use crate::{env, lock, log, steps};

#[derive(Clone, Copy, PartialEq)]
pub enum Judgement {
    Fault,
    /// It is not checked, because one of the line's own steps writes it.
    WrittenByStep,
    /// It is not checked for another reason, such as a helper that may change it.
    Unknown,
}

impl Judgement {
    /// `start` is `the start` or `its start`.
    pub fn verdict_on(self, start: &str) -> String {
        if self == Self::Fault {
            format!("{start} will fail")
        } else {
            format!("cannot tell whether {start} will work")
        }
    }
}

pub struct Finding {
    pub failure: Failure,
    pub judgement: Judgement,
}

impl Finding {
    pub fn path(&self) -> Option<&Path> {
        self.failure.subject().file()
    }
}

#[derive(Default)]
pub struct Findings {
    /// In the order in which a start would meet them.
    pub list: Vec<Finding>,
    /// What a start would warn of.
    pub warnings: Vec<(Subject, String)>,
    /// The `--ready` checks that the revision would have to pass.
    pub checks: Vec<String>,
    /// What the revision is, if the plan has one.
    standing: Option<Standing>,
    step_writes: StepWrites,
    /// The lock and the files beside it, which the start creates before any step.
    lock_files: Vec<PathBuf>,
    /// The files that the plan waits for, and that are not there yet.
    awaited: Vec<PathBuf>,
    /// Whoever is still awaited may write an env file or a SOURCE first.
    has_dependency_ahead: bool,
    /// This holds after a helper, and after a copy into a directory of files that we do not know.
    anything_may_change: bool,
    /// Variables or copies that we do not know may bring what a program lacks.
    needs_may_be_met: bool,
}

impl Findings {
    /// This and `of_plan` fail only at a stop request.
    pub fn of_command(command: &Command, environment: &Environment, signals: &SignalGate) -> Result<Self> {
        let mut findings = Self::default();
        findings.program(command, environment, signals).map(|_| findings)
    }

    /// `environment` is the one that the wrapper has, and `passed` counts the dependencies that are behind it.
    pub fn of_plan(plan: &Plan, passed: usize, environment: &Environment, signals: &SignalGate) -> Result<Self> {
        let mut findings = Self::default();
        for dependency in plan.dependencies.iter().skip(passed) {
            findings.dependency(dependency, environment, signals)?;
        }
        let before_lock = findings.list.len();
        if let Some((lock, path)) = plan.lock.as_ref().zip(plan.lock_path()) {
            findings.lock(lock, path, plan.job.command()).unwrap_or_else(|failure| findings.judge(failure));
            findings.lock_files = vec![path.into(), Record::path_for(path), RevisionFile::path_for(path)];
        }
        for step in &plan.steps {
            findings.step(step, plan.lock.as_ref(), environment, signals)?;
        }
        let Some(command) = plan.job.command() else { return Ok(findings) };
        let mut variables = env::Variables::new(environment, command);
        for source in &command.env_files {
            if !variables.are_too_large() {
                findings.env_file(source, &mut variables);
            }
        }
        let (own_environment, environment) = (environment, variables.into_environment());
        if let Some(path) = plan.job.log_path() {
            findings.log(path, plan.lock_path());
        }
        let fails_before_lock = |command| Program::find(command, &environment).check_can_start(&environment).is_err();
        if findings.program(command, &environment, signals)?.is_some()
            && plan.command_to_check().is_some_and(fails_before_lock)
        {
            findings.list[before_lock..].rotate_right(1);
        }
        if let Some((revision, standing)) = plan.revision().zip(findings.standing)
            && standing.is_checked(revision)
        {
            findings.checks(revision, own_environment, signals)?;
        }
        Ok(findings)
    }

    fn dependency(&mut self, dependency: &Dependency, environment: &Environment, signals: &SignalGate) -> Result<()> {
        match &dependency.endpoint {
            Endpoint::File(path) if path.exists() => return Ok(()),
            Endpoint::NonEmptyFile(path) if fs::metadata(path).is_ok_and(|file| file.len() > 0) => return Ok(()),
            Endpoint::Exec(helper) => self.helper(helper, environment, signals)?,
            endpoint => self.awaited.extend(endpoint.path().and_then(|path| absolute(path).ok())),
        }
        self.has_dependency_ahead = true;
        Ok(())
    }

    fn lock(&mut self, lock: &Lock, path: &Path, command: Option<&Command>) -> Result<Option<Judgement>> {
        self.warnings.extend(lock::warnings_about(lock, command)?);
        lock::check(path)?;
        let Some(revision) = &lock.revision else { return Ok(None) };
        let file = RevisionFile::beside(path)?;
        let standing = *self.standing.insert(Standing::of(revision, file.read()?));
        standing.check_has_evidence(revision)?;
        if matches!(standing, Standing::First | Standing::New(_)) {
            file.check_writable()?;
        }
        let is_running = Mark::on(&file).is_some_and(|mark| mark.number == revision.number);
        let (reason, judgement) =
            match (standing.reason_never_to_run(revision), standing.reason_to_stand_back(revision)) {
                (Some(reason), _) => (reason, Judgement::Fault),
                (None, Some(reason)) if !is_running => (reason, Judgement::Unknown),
                _ => return Ok(None),
            };
        Ok(self.push(Failure::new(Kind::Status(1), reason), judgement))
    }

    /// No check is run, but one whose program cannot run is sure to fail.
    fn checks(&mut self, revision: &Revision, environment: &Environment, signals: &SignalGate) -> Result<()> {
        for check in &revision.checks {
            self.checks.push(check.name.clone());
            if let Endpoint::Exec(helper) = &check.endpoint {
                self.program(helper, environment, signals)?;
            }
        }
        Ok(())
    }

    fn helper(&mut self, helper: &Command, environment: &Environment, signals: &SignalGate) -> Result<()> {
        self.anything_may_change |= self.program(helper, environment, signals)? != Some(Judgement::Fault);
        Ok(())
    }

    fn step(
        &mut self,
        step: &Step,
        lock: Option<&Lock>,
        environment: &Environment,
        signals: &SignalGate,
    ) -> Result<()> {
        let (input, output) = match &step.action {
            StepAction::Run(helper) => {
                let earlier = self.list.len();
                self.helper(helper, environment, signals)?;
                let finding = self.list.split_off(earlier).pop();
                self.list
                    .extend(finding.map(|finding| Finding { failure: steps::blame(step, finding.failure), ..finding }));
                return Ok(());
            }
            StepAction::Copy(copy) => (&copy.source, &copy.destination),
            StepAction::MakeDirectory(path)
            | StepAction::Touch(path)
            | StepAction::ChangeMode(_, path)
            | StepAction::Remove(path) => (path, path),
        };
        let is_copy = matches!(step.action, StepAction::Copy(_));
        let judgement = if (steps::is_pattern(input) && self.step_writes.are_inside(files::directory_of(input)))
            || (is_copy && self.step_writes.are_inside(input))
            || self.step_writes.affect(input)
        {
            self.leave_to_step(Subject::File(input.clone()))
        } else {
            // An unreadable SOURCE is a fault whatever comes to be at DEST, unless that spares us the copy.
            let reads_source =
                matches!(&step.action, StepAction::Copy(copy) if copy.condition != CopyCondition::DestinationIsAbsent);
            match steps::check(step, lock).map_err(|failure| steps::blame(step, failure)) {
                Err(failure) if reads_source && matches!(failure.kind(), Kind::Open(_) | Kind::NoInput) => {
                    self.judge(failure)
                }
                checked => self.check(Subject::File(output.clone()), || checked),
            }
        };
        if judgement == Some(Judgement::Fault) {
            return Ok(());
        }
        // A copy that we have not checked may be of a tree, and then it follows the symlinks in its destination.
        if is_copy && judgement.is_some() {
            self.anything_may_change |= output.is_dir();
            self.needs_may_be_met = true;
            self.step_writes.note(&self.step_writes.resolve(output));
        }
        for path in steps::paths_written_by(step, lock) {
            self.needs_may_be_met |= bytes_of(&path).contains_str(".so") || (is_copy && input.is_dir());
            self.step_writes.note(&path);
        }
        Ok(())
    }

    fn log(&mut self, path: &Path, lock: Option<&Path>) {
        let is_fifo =
            fs::metadata(path).is_ok_and(|file| file.file_type().is_fifo()) && files::descriptor_behind(path).is_none();
        // To open and close a FIFO would end its reader's input.
        if self.check(Subject::File(path.into()), || log::check(path, lock)).is_none() && is_fifo {
            let reason =
                format!("the log {} is a FIFO, and the start fails unless a process is reading it", show(path));
            self.push(Failure::new(Kind::System, reason).about_file(path), Judgement::Unknown);
        }
    }

    fn env_file(&mut self, source: &EnvSource, variables: &mut env::Variables) {
        let (path, mut warnings) = (source.path(), Vec::new());
        let is_device = fs::metadata(path).is_ok_and(|file| file.file_type().is_char_device()) && path != "/dev/null";
        let judgement = if (is_device || files::descriptor_behind(path).is_some()) && !self.step_writes.affect(path) {
            let reason = format!("only the start reads {}, since a read may use it up", show(path));
            self.push(Failure::new(Kind::System, reason).about_file(path), Judgement::Unknown)
        } else {
            self.check(source.subject(), || variables.load(source).map(|warning| warnings.extend(warning)))
        };
        self.warnings.append(&mut warnings);
        self.needs_may_be_met |= judgement.is_some_and(|judgement| judgement != Judgement::Fault)
            || (files::is_absent(path) && self.has_dependency_ahead);
    }

    /// This and the methods below return the judgement of what they have found, or `None` if all is well.
    fn program(
        &mut self,
        command: &Command,
        environment: &Environment,
        signals: &SignalGate,
    ) -> Result<Option<Judgement>> {
        let (name, program) = (command.name(), Program::find(command, environment));
        if let Some(file) = program::files_behind(name, environment).iter().find(|file| self.step_writes.affect(file)) {
            return Ok(self.leave_to_step(Subject::Command(file.clone())));
        }
        let failure = match program.inspect(environment) {
            Ok((_, Binary { loader: None, .. })) => return Ok(None),
            Ok((path, Binary { path: file, loader: Some(loader) })) => {
                let cannot_run = |cause| program.failure(path, Kind::MissingPart, cause);
                match Libraries::checked(&file, path_of(&loader), environment, signals) {
                    Err(failure) if failure.is_stop_request() => return Err(failure),
                    Err(failure) => {
                        return Ok(self.push(
                            cannot_run(format!("unable to ask for its libraries: {failure}")),
                            Judgement::Unknown,
                        ));
                    }
                    Ok(libraries) => match libraries.complaint(path_of(&loader)) {
                        Some(_) if self.step_writes_libraries(&libraries) => {
                            return Ok(self.leave_to_step(Subject::Command(name.into())));
                        }
                        Some(complaint) => cannot_run(complaint),
                        None => return Ok(None),
                    },
                }
            }
            Err(refusal) => refusal.failure,
        };
        // Which file a name means, and what that file needs, depends on other files and on the variables.
        let depends_on_others = !name.is_absolute() || name.exists();
        if depends_on_others && (self.anything_may_change || self.needs_may_be_met) {
            return Ok(self.push(failure, Judgement::Unknown));
        }
        Ok(self.judge(failure))
    }

    fn step_writes_libraries(&self, libraries: &Libraries) -> bool {
        match &libraries.missing[..] {
            [] => libraries.found.iter().any(|library| self.step_writes.affect(&library.path)),
            missing => missing.iter().all(|name| self.step_writes.include_name(name)),
        }
    }

    /// Runs a check of this path, unless a step writes that first.
    fn check(&mut self, subject: Subject, check: impl FnOnce() -> Result<()>) -> Option<Judgement> {
        if subject.file().is_some_and(|path| self.step_writes.affect(path)) {
            self.leave_to_step(subject)
        } else {
            self.judge(check().err()?)
        }
    }

    fn leave_to_step(&mut self, subject: Subject) -> Option<Judgement> {
        let reason = format!("the file {} is not checked, since an earlier step writes there", subject.shown()?);
        self.push(Failure::new(Kind::System, reason).about(subject), Judgement::WrittenByStep)
    }

    fn judge(&mut self, failure: Failure) -> Option<Judgement> {
        let is_new_lock_file = |path| {
            failure.kind().errno() == Some(Errno::ENOENT)
                && self.lock_files.iter().any(|file| files::name_same_file(file, path))
        };
        let judgement = match failure.subject().file() {
            Some(path) if self.step_writes.affect(path) || is_new_lock_file(path) => Judgement::WrittenByStep,
            // An earlier step may have made room.
            _ if failure.kind().errno() == Some(Errno::ENOSPC) && self.step_writes.are_inside(Path::new("/")) => {
                Judgement::Unknown
            }
            Some(path) if self.may_be_mended(&absolute(path).unwrap_or(path.into()), &failure) => Judgement::Unknown,
            _ => Judgement::Fault,
        };
        self.push(failure, judgement)
    }

    fn push(&mut self, failure: Failure, judgement: Judgement) -> Option<Judgement> {
        self.list.push(Finding { failure, judgement });
        Some(judgement)
    }

    /// Whether a helper or a dependency may put this right first.
    fn may_be_mended(&self, path: &Path, failure: &Failure) -> bool {
        let is_read_only =
            || files::is_mounted(files::nearest_existing(&files::walk(path, |_| true)), FsFlags::ST_RDONLY);
        // Whoever makes an awaited file may make others beside it.
        let is_beside = |awaited: &PathBuf| {
            let directory = files::directory_of(awaited);
            awaited.starts_with(path) || path.starts_with(if directory == Path::new("/") { awaited } else { directory })
        };
        let is_input =
            matches!((failure.kind(), failure.subject()), (Kind::Open(_), Subject::File(_) | Subject::Hidden(_)));
        let may_come = (is_input && self.has_dependency_ahead) || self.awaited.iter().any(is_beside);
        (self.anything_may_change && !is_read_only()) || (failure.kind().lacks_file() && may_come)
    }

    /// Whether the plan waits for the very file that this is about.
    pub fn awaits_subject_of(&self, finding: &Finding) -> bool {
        finding.path().and_then(|path| absolute(path).ok()).is_some_and(|path| self.awaited.contains(&path))
    }
}
