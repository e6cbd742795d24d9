//! What a supervisor lets go of once the start is over.

use nix::unistd::chdir;

use crate::os::process_name::OriginalName;
use crate::report::{self, Failure};

pub fn settle(name: Option<&OriginalName>) {
    if let Err(errno) = chdir(c"/") {
        report::warn_of(&Failure::system("leave the working directory", errno), "it cannot be unmounted");
    }
    if let Some(Err(errno)) = name.map(OriginalName::restore) {
        report::warn_of(&Failure::system("restore the process name", errno), "--started will not pass");
    }
}
