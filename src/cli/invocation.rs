//! All that a command line comes to.

use crate::plan::{Plan, Request};
use crate::report::{About, Reporting, Result};

pub struct Invocation {
    /// This is known even if the command line is wrong, so that the error is reported as was asked.
    pub reporting: Reporting,
    /// About a command line that works, but is unlikely to mean what was meant.
    pub warnings: Vec<(About, String)>,
    pub request: Result<Request>,
}

impl Invocation {
    pub fn new(reporting: Reporting, request: Result<Request>) -> Self {
        Self { reporting, warnings: Vec::new(), request }
    }

    pub fn plan(&self) -> Option<&'static Plan> {
        if let Ok(Request::Run(plan)) = self.request { Some(plan) } else { None }
    }
}
