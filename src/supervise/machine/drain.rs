//! From the command's end to our own: what is left gets TERM, some time, and then KILL.

use std::time::{Duration, Instant};

use super::events::{Action, Notice};
use super::stop::Stop;
use crate::plan::DrainPolicy;

/// How long the pump gets to finish, and killed processes to die. Only a hung disk takes that long.
pub const GRACE: Duration = Duration::from_secs(1);
/// A longer gap between two ticks means that the container was paused. Nobody could use that time,
/// so it does not count.
pub const LONGEST_TICK: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// The processes that hold the log's pipe may go on for as long as they like.
    AwaitingOutput,
    /// What is left has had TERM.
    Ending,
    /// The pump is writing its last lines. This comes before the KILL, which would take the pump too.
    Flushing,
    /// What was left has had KILL.
    Reaping,
}

#[derive(Clone, Copy)]
pub struct Drain {
    policy: DrainPolicy,
    /// Whether what the command left is ours to end.
    owns_leftovers: bool,
    status: u8,
    phase: Phase,
    time_left: Duration,
    last_tick: Instant,
}

impl Drain {
    pub fn begin(
        policy: DrainPolicy,
        owns_leftovers: bool,
        status: u8,
        now: Instant,
        actions: &mut Vec<Action>,
    ) -> Self {
        let mut drain = Self {
            policy,
            owns_leftovers,
            status,
            phase: Phase::AwaitingOutput,
            time_left: Duration::ZERO,
            last_tick: now,
        };
        if !policy.awaits_end_of_output {
            drain.terminate_leftovers(policy.timeout, actions);
        }
        drain
    }

    pub fn has_sent_term(&self) -> bool {
        self.phase != Phase::AwaitingOutput
    }

    pub fn tick(&mut self, pump: bool, processes: bool, stop: Stop, now: Instant, actions: &mut Vec<Action>) {
        self.time_left = self.time_left.saturating_sub(now.duration_since(self.last_tick).min(LONGEST_TICK));
        self.last_tick = now;
        if self.phase == Phase::AwaitingOutput {
            if pump && stop == Stop::NotRequested {
                return;
            }
            self.terminate_leftovers(DrainPolicy::USUAL.timeout, actions);
        }
        if !pump && !processes {
            return actions.push(Action::Exit(self.status));
        }
        if self.phase == Phase::Ending {
            if !pump {
                // Only processes that hold the log's pipe ever get more than the policy's time.
                self.time_left = self.time_left.min(self.policy.timeout);
            }
            if self.time_left.is_zero() || stop == Stop::Overdue {
                (self.phase, self.time_left) = (Phase::Flushing, GRACE);
            }
        }
        match self.phase {
            Phase::Flushing if pump && !self.time_left.is_zero() => actions.push(Action::HurryPump),
            Phase::Flushing => self.end_flushing(pump, actions),
            Phase::Reaping if self.time_left.is_zero() => actions.push(Action::Exit(self.status)),
            Phase::AwaitingOutput | Phase::Ending | Phase::Reaping => {}
        }
    }

    fn terminate_leftovers(&mut self, time: Duration, actions: &mut Vec<Action>) {
        (self.phase, self.time_left) = (Phase::Ending, time);
        if self.owns_leftovers || self.policy.terminates_group {
            actions.push(Action::TerminateLeftovers);
        }
    }

    fn end_flushing(&mut self, pump: bool, actions: &mut Vec<Action>) {
        if pump {
            actions.push(Action::Announce(Notice::PumpUnfinished));
        }
        (self.phase, self.time_left) = (Phase::Reaping, GRACE);
        actions.push(if self.owns_leftovers { Action::KillLeftovers } else { Action::Exit(self.status) });
    }
}
