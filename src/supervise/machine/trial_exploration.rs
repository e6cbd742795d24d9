//! Runs a trial through every sequence of events up to a depth, and checks its promises after each step.

use std::time::{Duration, Instant};

use libc::{SIGKILL, SIGSTOP, SIGTERM};

use super::events::{Action, Event, Notice, WriteOutcome};
use super::{Machine, TrialPolicy};
use crate::plan::Supervision;
use crate::sys::process::Ending;
use crate::sys::signal::SignalSet;

const DEPTH: usize = 9;
const SECOND: Duration = Duration::from_secs(1);
const IDLE: Event = Event::Woke { is_idle: true };
const TERM: Event = Event::Signal { signal: SIGTERM, reached_command: false };
const ENDED: Event = Event::Ended { ending: Ending::Exited(0), had_terminal: false, waiting: SignalSet::NONE };
const PAUSED: Event = Event::Stopped { signal: SIGSTOP, on_terminal: false };
const PASSED: Event = Event::Checked { has_passed: true };

/// The machine, and what an observer knows from the events and actions alone. It shares no code with the machine.
#[derive(Clone)]
struct World<'a> {
    machine: Machine<'a>,
    policy: TrialPolicy,
    history: Vec<(Duration, Event)>,
    started: Instant,
    now: Instant,
    /// The spans in which it was ready, if need be up to the end of the last success's two seconds.
    ready: Vec<(Instant, Instant)>,
    last_success: Option<Instant>,
    last_check: Option<Instant>,
    is_checking: bool,
    is_writing: bool,
    is_paused: bool,
    is_disturbed: bool,
    may_be_current: bool,
    /// When the next write may begin, and the pause before it.
    retry: Option<(Instant, Duration)>,
    told: Option<Notice>,
    is_over: bool,
}

impl World<'_> {
    #[track_caller]
    fn promise(&self, is_kept: bool, promise: &str) {
        assert!(is_kept, "{promise}, after {:?}", self.history);
    }

    fn ready_since(&self) -> Option<Instant> {
        self.ready.last().filter(|(_, end)| self.now < *end).map(|(start, _)| *start)
    }

    fn unready_time(&self) -> Duration {
        self.now - self.started - self.ready.iter().map(|&(start, end)| end.min(self.now) - start).sum::<Duration>()
    }

    fn note_break(&mut self) {
        if let Some((_, end)) = self.ready.last_mut() {
            *end = self.now.min(*end);
        }
    }

    fn observe(&mut self, event: Event) {
        match event {
            Event::Checked { has_passed } => {
                self.is_checking = false;
                if !has_passed || self.is_paused || self.now > self.last_check.unwrap() + SECOND * 2 {
                    return self.note_break();
                }
                let start = self.ready_since().inspect(|_| self.ready.truncate(self.ready.len() - 1));
                self.ready.push((start.unwrap_or(self.now), self.now + SECOND * 2));
                self.last_success = Some(self.now);
            }
            Event::Written(outcome) => {
                (self.is_writing, self.last_success) = (false, None);
                self.may_be_current |= outcome != WriteOutcome::Failed;
                let pause = self.retry.map_or(SECOND / 4, |(_, pause)| pause * 2);
                self.retry = Some((self.now + pause, pause));
            }
            Event::Stopped { .. } | Event::Continued => self.is_paused = matches!(event, Event::Stopped { .. }),
            Event::Signal { .. } | Event::Ended { .. } => self.is_disturbed = true,
            _ => {}
        }
        if self.is_paused && !self.is_writing {
            self.note_break();
        }
    }

    fn has_earned_write(&self) -> bool {
        let end = self.ready_since().zip(self.policy.length).map(|(since, length)| since + length);
        let end = end.map(|end| self.retry.map_or(end, |(time, _)| end.max(time)));
        end.zip(self.last_success).is_some_and(|(end, success)| success >= end)
    }

    fn step(&mut self, wait: Duration, event: Event) {
        self.history.push((wait, event));
        self.now += wait;
        self.observe(event);
        let actions = self.machine.step(event, self.now);
        let (has, told) = (|action| actions.contains(&action), |notice| actions.contains(&Action::Announce(notice)));
        let goes_on = !self.is_writing && !self.is_disturbed && !matches!(event, Event::Written(WriteOutcome::Done));
        let is_awake = goes_on && matches!(event, Event::Woke { .. });

        let is_late = !self.may_be_current && self.policy.ready_timeout.is_some_and(|most| self.unready_time() >= most);
        let must_stop = is_awake && is_late;
        self.promise(told(Notice::NeverReady) == must_stop, "it is stopped when its unready time has added up");
        self.promise(has(Action::SendToDescendants(SIGTERM)) == must_stop, "and with its descendants");
        let must_write =
            is_awake && !is_late && matches!(event, Event::Woke { is_idle: true }) && self.has_earned_write();
        self.promise(has(Action::WriteCurrent) == must_write, "it becomes current by its ready time, and only so");
        let has_failed = self.is_disturbed && !self.is_writing && !self.may_be_current && self.policy.length.is_some();
        self.promise(told(Notice::NotPassed) == has_failed, "the log agrees with the file");
        self.is_over = must_stop || (!goes_on && !self.is_writing);
        self.promise(has(Action::EndTrial) == self.is_over, "the checks end with the trial");
        self.promise(
            !matches!(event, Event::Signal { .. }) || actions[..2] == [Action::WatchPort, Action::Send(SIGTERM)],
            "no signal waits",
        );

        let is_overdue = is_awake && !is_late && self.is_checking && self.now >= self.last_check.unwrap() + SECOND * 3;
        self.promise(has(Action::KillCheck) == is_overdue, "a check that hangs is killed");
        self.is_checking &= !is_overdue;
        if has(Action::StartCheck) {
            self.promise(is_awake && !self.is_checking, "there is one check at a time");
            let ends_trial =
                self.ready_since().zip(self.policy.length).is_some_and(|(since, length)| self.now >= since + length);
            let is_due = self.last_check.is_none_or(|last| self.now >= last + SECOND);
            self.promise(
                is_due || ends_trial || self.last_success >= self.last_check || self.retry.is_some(),
                "once a second",
            );
            (self.is_checking, self.last_check) = (true, Some(self.now));
        }
        self.is_writing |= must_write;
        self.promise(self.machine.is_writing_revision() == self.is_writing, "the lock outlasts the write");
        for action in &actions {
            if let Action::Announce(notice @ (Notice::Ready | Notice::Unready)) = *action {
                self.promise(self.told != Some(notice), "only a change is told");
                self.told = Some(notice);
            }
        }
        if must_stop {
            self.check_stop();
        } else if goes_on && !self.is_writing {
            self.promise((self.told == Some(Notice::Ready)) == self.ready_since().is_some(), "each change is told");
            self.promise(self.told.is_some() || !matches!(event, Event::Checked { .. }), "and so is the first answer");
            self.check_sleep();
        }
    }

    fn check_sleep(&self) {
        let next_check = match self.last_check {
            _ if self.has_earned_write() => self.now,
            Some(last) => last + if self.is_checking { SECOND * 3 } else { SECOND },
            None => self.now,
        };
        let timeout = self.policy.ready_timeout.filter(|_| !self.may_be_current);
        let other = match self.ready_since() {
            Some(_) => self.ready.last().map(|(_, end)| *end),
            None => timeout.map(|most| self.now + most.saturating_sub(self.unready_time())),
        };
        let latest = other.map_or(next_check, |other| other.min(next_check)).max(self.now);
        self.promise(self.machine.wake_time(self.now).is_some_and(|time| time <= latest), "we never sleep too long");
    }

    fn check_stop(&self) {
        let (mut machine, kill_time) = (self.machine.clone(), self.now + SECOND * 30);
        self.promise(machine.wake_time(self.now) == Some(kill_time), "it gets 30 s");
        self.promise(machine.step(IDLE, kill_time).contains(&Action::Send(SIGKILL)), "and then KILL");
        self.promise(machine.final_status(0) == 124, "the status is 124");
    }

    /// Returns how many sequences end with a write that is done, and how many end in another way.
    fn explore(&self) -> [usize; 2] {
        if self.is_over || self.history.len() == DEPTH {
            let has_passed = matches!(self.history.last(), Some((_, Event::Written(WriteOutcome::Done))));
            return [has_passed.into(), (!has_passed).into()];
        }
        let mut events = vec![(Duration::ZERO, if self.is_paused { Event::Continued } else { PAUSED })];
        if !self.is_disturbed {
            events.extend([TERM, ENDED].map(|event| (Duration::ZERO, event)));
        }
        // The long wait is a container that was paused.
        events.extend([(SECOND / 2, IDLE), (SECOND * 2, IDLE), (SECOND, Event::Woke { is_idle: false })]);
        if self.is_checking {
            events.extend([
                (Duration::ZERO, PASSED),
                (SECOND * 3 / 2, PASSED),
                (SECOND / 2, Event::Checked { has_passed: false }),
            ]);
        }
        if self.is_writing {
            let outcomes = [WriteOutcome::Done, WriteOutcome::Failed, WriteOutcome::Unknown];
            events.extend(outcomes.map(|outcome| (Duration::ZERO, Event::Written(outcome))));
        }
        let explore_after = |(wait, event)| {
            let mut next = self.clone();
            next.step(wait, event);
            next.explore()
        };
        events.into_iter().map(explore_after).fold([0, 0], |sum, more| [sum[0] + more[0], sum[1] + more[1]])
    }
}

fn explore(length: Option<Duration>, ready_timeout: Option<Duration>) -> [usize; 2] {
    let (supervision, policy, started) =
        (Supervision::default(), TrialPolicy { length, ready_timeout }, Instant::now());
    let mut world = World {
        machine: Machine::new(&supervision, Some(policy), true, started),
        policy,
        history: Vec::new(),
        started,
        now: started,
        ready: Vec::new(),
        last_success: None,
        last_check: None,
        is_checking: false,
        is_writing: false,
        is_paused: false,
        is_disturbed: false,
        may_be_current: false,
        retry: None,
        told: None,
        is_over: false,
    };
    assert_eq!(world.machine.step(IDLE, started), [], "nothing is checked before the command has started");
    world.step(Duration::ZERO, Event::Started);
    world.step(Duration::ZERO, IDLE);
    world.explore()
}

#[test]
fn a_new_revision_becomes_current_only_by_being_ready() {
    assert!(explore(Some(SECOND / 2), Some(SECOND * 4)).iter().all(|&count| count > 0));
    assert!(explore(Some(SECOND * 3 / 2), Some(SECOND * 2)).iter().all(|&count| count > 0));
}

#[test]
fn a_stand_in_never_becomes_current() {
    assert_eq!(explore(None, Some(SECOND * 4))[0], 0);
}

#[test]
fn the_first_revision_is_current_when_it_is_first_ready_and_is_never_stopped() {
    assert!(explore(Some(Duration::ZERO), None)[0] > 0);
}

#[test]
fn checks_come_once_a_second_and_a_write_that_fails_is_tried_less_and_less_often() {
    let (supervision, started) = (Supervision::default(), Instant::now());
    let policy = TrialPolicy { length: Some(SECOND * 5 / 2), ready_timeout: Some(SECOND) };
    let mut machine = Machine::new(&supervision, Some(policy), true, started);
    let (mut now, mut checks, mut writes) = (started, Vec::new(), Vec::new());
    machine.step(Event::Started, now);
    for _ in 0..300 {
        now = now.max(machine.wake_time(now).unwrap());
        let actions = machine.step(IDLE, now);
        if actions.contains(&Action::StartCheck) {
            checks.push((now - started).as_secs_f64());
            assert!(machine.wake_time(now) > Some(now), "we sleep during a check");
            machine.step(PASSED, now);
        } else if actions.contains(&Action::WriteCurrent) {
            writes.push(now);
            machine.step(Event::Written(WriteOutcome::Failed), now);
        }
    }
    assert_eq!(checks[..4], [0.0, 1.0, 2.0, 2.5]);
    let pauses: Vec<_> = writes.windows(2).map(|pair| (pair[1] - pair[0]).as_secs_f64()).collect();
    assert_eq!(pauses[..10], [0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 60.0, 60.0]);
}
