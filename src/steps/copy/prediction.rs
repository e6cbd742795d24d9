//! What a copy step would leave, and whether it would fail.

use std::io;

use nix::errno::Errno;
use nix::unistd::AccessFlags;

use super::route::{Route, has_room};
use super::transfer::Transfer;
use crate::diagnose::{Finding, Forecast, Foreseen, Prediction};
use crate::os::{descriptors, files, mounts};
use crate::plan::CopyStep;
use crate::steps::file_steps::present_occupant;
use crate::steps::place::{Done, StepError};
use crate::steps::selection::LockFiles;
use crate::steps::source::unreadable;

pub fn predict(step: &CopyStep, lock: LockFiles, files: &mut Forecast) -> Prediction {
    files.check_known(&step.source)?;
    files.check_known(&step.destination)?;
    for transfer in Transfer::all_of(step, lock, files)? {
        if !transfer.is_due(files) {
            continue;
        }
        files.check_known(&transfer.path)?;
        files.check_known(&transfer.target)?;
        if files.is_directory(&transfer.path) {
            predict_tree(&transfer, files)?;
        } else {
            predict_file(&transfer, lock, files).map_err(|error| error.explain(&transfer.target))?;
        }
    }
    Ok(())
}

/// We judge the source and the top of the copy. What comes to be beneath that is unknown.
fn predict_tree(transfer: &Transfer, files: &mut Forecast) -> Prediction {
    let Transfer { path, target, .. } = transfer;
    if files.changes_tree(path) {
        return Err(Forecast::unknown(path));
    }
    let tree = transfer.open(&|| Ok(())).map_err(|failure| match Finding::from(failure) {
        // A symlink leads out of the tree, to something that a step changes.
        finding if finding.path().is_some_and(|path| files.changes(path)) => Finding::unknown(finding.failure),
        finding => finding,
    })?;
    let explain = |error: io::Error| StepError::from(error).explain(target);
    present_occupant(target, files).map_err(|error| error.explain(target))?;
    match files.is_taken(target) {
        false => files.check_directory_of(target).map_err(explain)?,
        true if !files.is_directory(target) => return Err(explain(Errno::ENOTDIR.into()).into()),
        // It may have all the files already.
        true => files.check_directory_of(&target.join("name")).map_err(|error| Finding::unknown(explain(error)))?,
    }
    let mut written = vec![target.to_owned()];
    tree.walk(&mut |entry| {
        let place = tree.place_of(entry, target);
        if place.is_symlink() {
            written.push(place);
        }
        Ok(())
    })?;
    // The deepest go first, while their symlinks are still followed.
    for place in written.iter().rev() {
        files.lose_track_of(place);
    }
    Ok(())
}

fn predict_file(transfer: &Transfer, lock: LockFiles, files: &mut Forecast) -> Done {
    let Transfer { path, target, .. } = transfer;
    let size = match files.locate(path) {
        Foreseen::Removed => return Err(unreadable(path, Errno::ENOENT.into()).into()),
        Foreseen::At(origin) if origin == *path => transfer.open(&|| Ok(()))?.metadata.len(),
        _ => 0,
    };
    let old = match Route::to(target, lock, files)? {
        Route::Descriptor(number) => return Ok(descriptors::copy_of_inherited(number).map(drop)?),
        Route::Device => return Ok(files::check_access(target, AccessFlags::W_OK)?),
        Route::Rename(old) => old,
    };
    lock.spare_name(target)?;
    if !has_room(files::nearest_existing(target), old.as_ref(), size) {
        return Err(Errno::ENOSPC.into());
    }
    let renamed =
        if mounts::is_mount_point(target) { Err(Errno::EBUSY.into()) } else { files.check_directory_of(target) };
    match renamed {
        Ok(()) => {
            let (foreseen, mode) = (files.locate(path), files.new_mode(path));
            files.note(target, foreseen);
            if let Some(mode) = mode {
                files.note_mode(target, mode);
            }
        }
        // It is written in place, which mixes the two modes.
        Err(_) if files.is_taken(target) && !target.is_symlink() => {
            files.check_writable(target)?;
            files.lose_track_of(target);
        }
        Err(error) => return Err(error.into()),
    }
    Ok(())
}
