//! Tells a waiter's user now what would otherwise show only at the hand-over. This is advice, and it opens the user's
//! files and runs loaders. So it has a process of its own, whose answer nothing waits for.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::foresight::Foresight;
use crate::diagnose::{Certainty, Program};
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

    /// Dropping the answer ends the look. If there is no process to be had, there is no advice.
    #[must_use]
    pub fn start(&mut self, signals: &SignalGate) -> Option<Errand> {
        if !self.plan.waiting.will_look_ahead() {
            return None;
        }
        if self.warned.is_empty() {
            self.warned = sys::process::shared_words(MOST_REMEMBERED).ok()?;
        }
        Errand::start(|| self.look(signals)).ok()
    }

    fn look(&self, signals: &SignalGate) -> u8 {
        let environment = Environment::inherited();
        if let Some(command) = self.plan.job.command()
            && let Ok(file) = Program::find(command, &environment).check_exists()
        {
            files::read_ahead(file);
        }
        let Ok(foresight) = Foresight::of_plan(self.plan, &environment, signals) else { return 1 };
        for finding in &foresight.findings {
            let failure = &finding.failure;
            if !foresight.awaits_subject_of(finding)
                && !finding.is_about_descriptor()
                && self.is_news(&failure.to_string())
            {
                failure.warn(match finding.certainty {
                    Certainty::Certain => "the start will fail unless a step or another process mends this",
                    Certainty::Likely => "the start will probably fail",
                    Certainty::Unknown => "the start will fail unless a step, a helper or an awaited file mends this",
                });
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
