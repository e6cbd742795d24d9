//! Tells a waiter's user now what would otherwise show only at the hand-over. This is advice, and it opens the user's
//! files and runs loaders. So it has a process of its own, whose answer nothing waits for.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::foresight::Foresight;
use crate::diagnose::Program;
use crate::os::environment::Environment;
use crate::os::files;
use crate::plan::Plan;
use crate::process::{Errand, SignalGate};
use crate::sys;

/// Further warnings may be repeated.
const MOST_REMEMBERED: usize = 256;

pub struct Lookout<'a> {
    plan: &'a Plan,
    /// The hashes of the warnings that have been given, in memory that the processes of all the waits share.
    warned: &'static [AtomicU32],
}

impl<'a> Lookout<'a> {
    pub fn new(plan: &'a Plan) -> Self {
        Self { plan, warned: &[] }
    }

    /// `passed` counts the dependencies that are behind us. Dropping the answer ends the look. If there is no process
    /// to be had, there is no advice.
    #[must_use]
    pub fn start(&mut self, passed: usize, signals: &SignalGate) -> Option<Errand> {
        if !self.plan.waiting.will_look_ahead() {
            return None;
        }
        if self.warned.is_empty() {
            self.warned = sys::process::shared_words(MOST_REMEMBERED).ok()?;
        }
        Errand::start(|| self.look(passed, signals)).ok()
    }

    fn look(&self, passed: usize, signals: &SignalGate) -> u8 {
        let environment = Environment::inherited();
        if let Some(command) = self.plan.job.command()
            && let Ok(file) = Program::find(command, &environment).check_exists()
        {
            files::read_ahead(file);
        }
        let Ok(foresight) = Foresight::of_plan(self.plan, passed, &environment, signals) else { return 1 };
        for finding in &foresight.findings {
            let warning = format!("{}: {}", finding.certainty.verdict_on("the start"), finding.failure);
            if !foresight.awaits_subject_of(finding) && !finding.is_about_descriptor() && self.is_news(&warning) {
                finding.failure.subject().warn(warning);
            }
        }
        0
    }

    fn is_news(&self, warning: &str) -> bool {
        let mut hasher = DefaultHasher::new();
        warning.hash(&mut hasher);
        // Zero marks a free place.
        let hash = (hasher.finish() as u32).max(1);
        for place in self.warned {
            match place.compare_exchange(0, hash, Relaxed, Relaxed) {
                Err(other) if other != hash => {}
                claimed => return claimed.is_ok(),
            }
        }
        true
    }
}
