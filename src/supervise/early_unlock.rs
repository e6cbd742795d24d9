//! `--unlock-on-port-free`: releases the lock once a stopping command has closed its port.

use tracing::{info, warn};

use crate::lock::Held;
use crate::log::Pump;
use crate::os::errors::SystemError;
use crate::os::sockets::Port;
use crate::wait::port;

#[derive(Clone, Copy)]
pub enum EarlyUnlock<'a> {
    /// It was not asked for, or it is over.
    Off,
    AwaitingStop((&'a Held, &'a Port)),
    Watching(&'a Held, &'a Port),
}

impl EarlyUnlock<'_> {
    /// Call this before the command is signalled. A port that is free by then says nothing, because the
    /// command may be about to bind it.
    pub fn watch_if_in_use(&mut self) {
        if let Self::AwaitingStop((lock, port)) = *self
            && self.is_free(port) == Some(false)
        {
            *self = Self::Watching(lock, port);
        }
    }

    pub fn unlock_if_free(&mut self, pump: Option<&Pump>) {
        if let Self::Watching(lock, port) = *self
            && self.is_free(port) == Some(true)
            && pump.is_none_or(Pump::hand_over_files)
        {
            *self = Self::Off;
            match lock.release() {
                Ok(()) => info!("released the lock, since {port} is free"),
                Err(error) => {
                    warn!("unable to release the lock early: {}", error.text());
                }
            }
        }
    }

    /// `None` if we cannot tell, and then we stop trying.
    fn is_free(&mut self, port: &Port) -> Option<bool> {
        let answer = port::is_free(port);
        if let Err(failure) = &answer {
            failure.warn("keeping the lock until the command exits");
            *self = Self::Off;
        }
        answer.ok()
    }
}
