//! The trial of a revision that is not current: when it is checked, when it becomes current, and when its time is up.

use std::time::{Duration, Instant};

use super::events::{Action, Event, Notice, Unreadiness, WriteOutcome};

const CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// How long a success counts. A check that takes longer could not follow the last one without a break, so it fails.
pub const EVIDENCE_LIFETIME: Duration = Duration::from_secs(2);
/// A check ends by itself when its time is up, and says what it was waiting for. This is for one that does not.
const LONGEST_CHECK: Duration = Duration::from_secs(3);
/// The pause before a failed write is tried again starts at this, and doubles up to a minute.
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
pub struct TrialPolicy {
    /// How long it must be ready without a break to become current. `None` for a stand-in, which never does.
    pub length: Option<Duration>,
    /// How long it may be unready in all. `None` for the first revision, which nothing could replace.
    pub ready_timeout: Option<Duration>,
}

pub enum Progress {
    GoesOn,
    Over,
    /// It is over, and the command must be stopped.
    TimedOut,
}

#[derive(Clone, Copy)]
enum Readiness {
    Ready { since: Instant, until: Instant },
    Unready { since: Instant },
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// The command has yet to start.
    Starting,
    CheckDueAt(Instant),
    CheckingSince(Instant),
    /// The evidence is complete. We wait for a moment with no signal pending, since one may yet fail the trial.
    WriteDue,
    Writing,
}

#[derive(Clone, Copy)]
pub struct Trial {
    policy: TrialPolicy,
    phase: Phase,
    readiness: Readiness,
    /// The unready time before the present state.
    earlier_unready_time: Duration,
    has_had_answer: bool,
    /// A check of a port or a file can pass although the command is stopped.
    is_paused: bool,
    /// After a failed write: when the next may begin, and the pause that led to that.
    retry: Option<(Instant, Duration)>,
    /// A writer was killed, so the file may say that it is current.
    may_be_current: bool,
}

impl Trial {
    pub fn new(policy: TrialPolicy, now: Instant) -> Self {
        Self {
            policy,
            phase: Phase::Starting,
            readiness: Readiness::Unready { since: now },
            earlier_unready_time: Duration::ZERO,
            has_had_answer: false,
            is_paused: false,
            retry: None,
            may_be_current: false,
        }
    }

    pub fn is_writing(&self) -> bool {
        self.phase == Phase::Writing
    }

    pub fn wake_time(&self, now: Instant) -> Option<Instant> {
        let of_phase = match self.phase {
            Phase::Writing => return None,
            Phase::Starting => None,
            Phase::CheckDueAt(time) => Some(time),
            Phase::CheckingSince(start) => Some(start + LONGEST_CHECK),
            Phase::WriteDue => Some(now),
        };
        let lapse = if let Readiness::Ready { until, .. } = self.readiness { Some(until) } else { None };
        [of_phase, lapse, self.timeout(now)].into_iter().flatten().min()
    }

    /// `is_disturbed` is true after a stop request, or the command's end.
    pub fn step(&mut self, event: Event, is_disturbed: bool, now: Instant, actions: &mut Vec<Action>) -> Progress {
        match event {
            Event::Written(WriteOutcome::Done) => return Progress::Over,
            Event::Written(outcome) => self.note_failed_write(outcome, now),
            Event::Stopped { .. } => self.is_paused = true,
            Event::Continued => self.is_paused = false,
            _ => {}
        }
        // Until the writer has ended, we cannot tell whether the revision is current.
        if self.is_writing() {
            return Progress::GoesOn;
        }
        if is_disturbed {
            let has_failed = self.policy.length.is_some() && !self.may_be_current;
            actions.extend(has_failed.then_some(Action::Announce(Notice::NotPassed)));
            return Progress::Over;
        }
        match self.readiness {
            Readiness::Ready { until, .. } if now >= until => self.become_unready(Unreadiness::Lapsed, until, actions),
            Readiness::Ready { .. } if self.is_paused => self.become_unready(Unreadiness::Paused, now, actions),
            _ => {}
        }
        match (event, self.phase) {
            (Event::Started, Phase::Starting) => self.phase = Phase::CheckDueAt(now),
            (Event::Checked { has_passed }, Phase::CheckingSince(start)) => {
                self.note_answer(has_passed, start, now, actions)
            }
            (Event::Woke { .. }, _) if self.timeout(now).is_some_and(|timeout| now >= timeout) => {
                return Progress::TimedOut;
            }
            (Event::Woke { .. }, Phase::CheckDueAt(time)) if now >= time => {
                self.phase = Phase::CheckingSince(now);
                actions.push(Action::StartCheck);
            }
            (Event::Woke { .. }, Phase::CheckingSince(start)) if now >= start + LONGEST_CHECK => {
                actions.push(Action::KillCheck);
                self.note_answer(false, start, now, actions);
            }
            (Event::Woke { is_idle: true }, Phase::WriteDue) => {
                self.phase = Phase::Writing;
                actions.push(Action::WriteCurrent);
            }
            _ => {}
        }
        Progress::GoesOn
    }

    /// When the unready time will have added up, if the revision is unready from now on or has used it all.
    fn timeout(&self, now: Instant) -> Option<Instant> {
        let left =
            self.policy.ready_timeout.filter(|_| !self.may_be_current)?.saturating_sub(self.earlier_unready_time);
        match self.readiness {
            Readiness::Unready { since } => Some(since + left),
            Readiness::Ready { .. } => left.is_zero().then_some(now),
        }
    }

    fn note_answer(&mut self, has_passed: bool, start: Instant, now: Instant, actions: &mut Vec<Action>) {
        self.phase = Phase::CheckDueAt(start + CHECK_INTERVAL);
        if !has_passed {
            self.become_unready(Unreadiness::Failed, now, actions);
        } else if self.is_paused {
            self.become_unready(Unreadiness::Paused, now, actions);
        } else if now > start + EVIDENCE_LIFETIME {
            self.become_unready(Unreadiness::Lapsed, now, actions);
        } else {
            self.note_success(start, now, actions);
        }
        self.has_had_answer = true;
    }

    fn note_success(&mut self, start: Instant, now: Instant, actions: &mut Vec<Action>) {
        let since = match self.readiness {
            Readiness::Ready { since, .. } => since,
            Readiness::Unready { since } => {
                self.earlier_unready_time += now - since;
                actions.push(Action::Announce(Notice::Ready));
                now
            }
        };
        self.readiness = Readiness::Ready { since, until: now + EVIDENCE_LIFETIME };
        let Some(end) = self.policy.length.map(|length| since + length) else { return };
        let end = self.retry.map_or(end, |(time, _)| end.max(time));
        // A trial ends with a check, so that the last word before the write is a success.
        self.phase = if now >= end { Phase::WriteDue } else { Phase::CheckDueAt(end.min(start + CHECK_INTERVAL)) };
    }

    fn become_unready(&mut self, reason: Unreadiness, since: Instant, actions: &mut Vec<Action>) {
        let was_ready = matches!(self.readiness, Readiness::Ready { .. });
        if was_ready {
            self.readiness = Readiness::Unready { since };
        }
        if self.phase == Phase::WriteDue {
            self.phase = Phase::CheckDueAt(since);
        }
        actions.push(Action::NoteUnreadiness(reason));
        if was_ready || !self.has_had_answer {
            actions.push(Action::Announce(Notice::Unready));
        }
    }

    fn note_failed_write(&mut self, outcome: WriteOutcome, now: Instant) {
        let pause = self.retry.map_or(FIRST_PAUSE, |(_, pause)| LONGEST_PAUSE.min(pause * 2));
        self.retry = Some((now + pause, pause));
        self.may_be_current |= outcome == WriteOutcome::Unknown;
        self.phase = Phase::CheckDueAt(now);
    }
}
