//! `--unlock-on-port-free`: release the lock once a stopping command has closed its port.

use crate::lock::Held;
use crate::output::Pump;
use crate::report::{self, About};
use crate::text::cause;
use crate::wait::port;

pub struct EarlyUnlock<'a> {
    /// None once there is nothing more to do.
    pending: Option<(&'a Held, u16)>,
    pub is_watching: bool,
}

impl<'a> EarlyUnlock<'a> {
    pub fn new(lock: Option<&'a Held>, port: Option<u16>) -> Self {
        Self { pending: lock.zip(port), is_watching: false }
    }

    /// Call this before the command is signalled. A port that is free by then says nothing: the
    /// command may be about to bind it.
    pub fn watch_if_in_use(&mut self) {
        self.is_watching |= self.port_is_free() == Some(false);
    }

    pub fn unlock_if_free(&mut self, pump: Option<&Pump>) {
        if self.is_watching
            && self.port_is_free() == Some(true)
            && pump.is_none_or(Pump::hand_over_files)
            && let Some((lock, port)) = self.finish()
        {
            match lock.release() {
                Ok(()) => report::info(
                    About::Nothing,
                    format_args!("released the lock, since port {} is free", u32::from(port)),
                ),
                Err(errno) => {
                    report::warn(About::Nothing, format_args!("unable to release the lock early: {}", cause(errno)))
                }
            }
        }
    }

    fn port_is_free(&mut self) -> Option<bool> {
        let answer = port::is_free(self.pending?.1);
        if let Err(failure) = &answer {
            report::warn_of(failure, "keeping the lock until the command exits");
            self.finish();
        }
        answer.ok()
    }

    fn finish(&mut self) -> Option<(&'a Held, u16)> {
        self.is_watching = false;
        self.pending.take()
    }
}
