//! The interpreters of an export's scripts. Each draws one warning, however many scripts it has.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use tracing::warn;

use super::gate::{Reach, Verdict};
use super::inventory::{Inventory, Origin, Runnable};
use crate::os::environment::{Candidates, Environment};
use crate::os::executable::{self, Shebang};
use crate::os::files::{bytes_of, path_of};
use crate::os::text::show;
use crate::program::is_executable;
use crate::report::{Failure, Kind, Result};

#[derive(Default)]
pub struct Scripts {
    /// By the real file of each interpreter that has come in for their sake: its name, and its scripts.
    brought: BTreeMap<PathBuf, (PathBuf, Vec<PathBuf>)>,
    /// The scripts that bring no interpreter, with the names of those that they need.
    stranded: Vec<(PathBuf, Vec<PathBuf>)>,
}

impl Scripts {
    pub fn add(
        &mut self,
        script: &Runnable,
        line: &Shebang,
        environment: &Environment,
        inventory: &mut Inventory,
    ) -> Result<()> {
        let needed = interpreters_of(line, environment);
        let missing = needed.iter().find(|path| !path.is_absolute() || !is_executable(path));
        match (script.origin, missing) {
            (Origin::Named, Some(name)) => {
                let cause = format!("its #! interpreter {} is missing", show(name));
                return Err(Failure::new(Kind::MissingPart, cause));
            }
            (Origin::Package, _) | (Origin::Directory, Some(_)) => {
                self.stranded.push((script.path.clone(), needed));
                return Ok(());
            }
            (Origin::Named | Origin::Directory, None) => {}
        }
        let reason = format!("{} is run by it", show(&script.path));
        for path in &needed {
            let real = match inventory.offer(path, Reach::Asked, &reason) {
                Ok(Verdict::In(real, _)) => real,
                Ok(Verdict::Out(cause, place)) => {
                    inventory.note_withheld(&place, cause, &reason);
                    continue;
                }
                Ok(Verdict::Never) | Err(_) => continue,
            };
            // env(1) only finds the interpreter.
            if Some(path) == needed.last() && !inventory.gate.named.contains(&real) {
                self.brought.entry(real.clone()).or_insert((path.clone(), Vec::new())).1.push(script.path.clone());
            }
            inventory.runnables.push_back(Runnable { path: real, origin: script.origin });
        }
        Ok(())
    }

    /// Call this once all is in the inventory.
    pub fn warn(&self, inventory: &Inventory) {
        for (real, (name, scripts)) in &self.brought {
            let is_shell = [real, name].iter().any(|path| executable::is_shell(bytes_of(path)));
            let what = format!("the {} {} into the image", if is_shell { "shell" } else { "interpreter" }, show(name));
            match scripts.iter().min().map(show) {
                Some(first) if scripts.len() == 1 => warn!(path = %first, "the script {first} brings {what}"),
                Some(first) => warn!(path = %first, "{} scripts, such as {first}, bring {what}", scripts.len()),
                None => {}
            }
        }
        let (mut counts, mut failing) = (BTreeMap::<&Path, usize>::new(), Vec::new());
        // A script whose interpreter has no path, such as a template, does not run in the stage either.
        for (script, needed) in self.stranded.iter().filter(|(_, needed)| needed.iter().all(|path| path.is_absolute()))
        {
            let lacking: Vec<_> = needed.iter().filter(|path| !inventory.has(path)).collect();
            lacking.iter().for_each(|path| *counts.entry(path).or_default() += 1);
            if !lacking.is_empty() {
                failing.push(script);
            }
        }
        let Some(first) = failing.iter().min().map(show) else { return };
        let describe = |name: &Path| format!("{}{}", show(name), if name.exists() { "" } else { " (not installed)" });
        if failing.len() == 1 {
            let names: Vec<_> = counts.keys().map(|name| describe(name)).collect();
            warn!(path = %first, "the script {first} will not run; if it is needed, name its interpreter: {}", names.join(", "));
        } else {
            let names: Vec<_> =
                counts.iter().map(|(name, count)| format!("{} for {count} of them", describe(name))).collect();
            warn!(
                path = %first,
                "{} scripts, such as {first}, will not run; if one is needed, name its interpreter: {}",
                failing.len(),
                names.join(", ")
            );
        }
    }
}

/// The interpreter, and then the program that it is asked for if it is env(1). One that is not found keeps its bare name.
pub fn interpreters_of(line: &Shebang, environment: &Environment) -> Vec<PathBuf> {
    let locate = |name: &[u8]| {
        let candidates = Candidates::find(path_of(name), environment);
        let found = candidates.paths().find(|path| path.is_absolute() && is_executable(path));
        found.unwrap_or(path_of(name)).to_owned()
    };
    line.programs().map(locate).collect()
}
