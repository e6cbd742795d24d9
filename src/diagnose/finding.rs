//! A failure that we expect without having tried, and how sure we are of it.

use std::path::Path;

use crate::os::files;
use crate::report::{Failure, Kind, Subject};

#[derive(Clone, Copy, PartialEq)]
pub enum Certainty {
    Certain,
    /// binfmt_misc, a rule that we cannot see, or a function that is never called may let it pass.
    Likely,
    /// It depends on what a step, a helper or a dependency does. That is no fault.
    Unknown,
}

impl Certainty {
    /// The words that every command uses. `start` is `the start` or `its start`.
    pub fn verdict_on(self, start: &str) -> String {
        match self {
            Self::Certain | Self::Likely => format!("{start} will fail"),
            Self::Unknown => format!("cannot tell whether {start} will work"),
        }
    }
}

pub type Prediction<T = ()> = Result<T, Finding>;

pub struct Finding {
    pub failure: Failure,
    pub certainty: Certainty,
}

impl Finding {
    pub fn unknown(failure: Failure) -> Self {
        Self { failure, certainty: Certainty::Unknown }
    }

    /// For a file that we have not judged at all.
    pub fn unjudged(path: &Path, reason: String) -> Self {
        Self::unknown(Failure::new(Kind::System, reason).about_file(path))
    }

    pub fn reworded(self, reword: impl FnOnce(Failure) -> Failure) -> Self {
        Self { failure: reword(self.failure), ..self }
    }

    /// The file that it is about.
    pub fn path(&self) -> Option<&Path> {
        match self.failure.subject() {
            Subject::Lock(path) | Subject::Command(path) | Subject::File(path) => Some(path),
            Subject::Nothing => None,
        }
    }

    /// A path such as /dev/stdin means another file in each process, so only the wrapper itself could judge it.
    pub fn is_about_descriptor(&self) -> bool {
        self.path().and_then(files::descriptor_behind).is_some()
    }
}

impl From<Failure> for Finding {
    fn from(failure: Failure) -> Self {
        Self { failure, certainty: Certainty::Certain }
    }
}
