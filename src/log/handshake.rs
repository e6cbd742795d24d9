//! What the supervisor and the pump tell each other, in shared memory. A signal could not carry it,
//! since the signals that are sent to our process group reach the pump too.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;

use crate::sys::process;

const MUST_FINISH: u32 = 1;
const HANDED_OVER: u32 = 2;
const CHANGING_FILES: u32 = 4;

#[derive(Clone, Copy)]
pub struct Handshake(&'static AtomicU32);

impl Handshake {
    pub fn new() -> nix::Result<Self> {
        process::shared_word().map(Self)
    }

    pub fn ask_to_finish(self) {
        self.0.fetch_or(MUST_FINISH, SeqCst);
    }

    pub fn must_finish(self) -> bool {
        self.0.load(SeqCst) & MUST_FINISH != 0
    }

    /// Leaves rotation and pruning to a successor. Returns false while the pump is in the middle of one of them.
    pub fn hand_over_files(self) -> bool {
        self.0.fetch_or(HANDED_OVER, SeqCst) & CHANGING_FILES == 0
    }

    /// Runs `change`, unless the files have been handed over. A hand-over waits until it is done.
    pub fn while_files_are_ours<T>(self, change: impl FnOnce() -> T) -> Option<T> {
        let before = self.0.fetch_or(CHANGING_FILES, SeqCst);
        let result = (before & HANDED_OVER == 0).then(change);
        // A rotation prunes if the disk is full, and is not over when that pruning is.
        if before & CHANGING_FILES == 0 {
            self.end_change();
        }
        result
    }

    /// The supervisor calls this too, for a pump that was killed in the middle of a change.
    pub fn end_change(self) {
        self.0.fetch_and(!CHANGING_FILES, SeqCst);
    }
}

#[test]
fn a_hand_over_waits_for_the_outermost_change() {
    let handshake = Handshake::new().unwrap();
    let during_change = handshake.while_files_are_ours(|| {
        handshake.while_files_are_ours(|| ());
        handshake.hand_over_files()
    });
    assert_eq!((during_change, handshake.hand_over_files()), (Some(false), true));
    assert_eq!(handshake.while_files_are_ours(|| ()), None);
}
