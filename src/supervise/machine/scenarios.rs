//! Orders of events that real processes cannot be made to produce on demand.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use libc::{SIGCONT, SIGHUP, SIGINT, SIGSEGV, SIGSTOP, SIGTERM, SIGTSTP, SIGTTIN, SIGUSR1};

use super::drain::GRACE;
use super::events::{Action, Event, Notice, TICK};
use super::{Cause, Machine};
use crate::plan::{DrainPolicy, Supervision, Suspension};
use crate::sys::process::Ending;
use crate::sys::signal::{Signal, SignalSet};

static START: LazyLock<Instant> = LazyLock::new(Instant::now);
const IDLE: Event = Event::Woke { is_idle: true };
const ENDED: Event = Event::Ended { ending: Ending::Exited(3), had_terminal: false, waiting: SignalSet::NONE };
const ALL_REMAIN: Event = Event::Remaining { pump: true, processes: true };
const PROCESSES_REMAIN: Event = Event::Remaining { pump: false, processes: true };

fn signal(signal: Signal) -> Event {
    Event::Signal { signal, reached_command: false }
}

fn stopped(signal: Signal, on_terminal: bool) -> Event {
    Event::Stopped { signal, on_terminal }
}

/// The actions that the last event leads to.
fn last_answer(policy: &Supervision, events: &[Event]) -> Vec<Action> {
    let mut machine = Machine::new(policy, None, true, *START);
    events.iter().map(|&event| machine.step(event, *START)).last().unwrap()
}

/// Repeats an event at each tick from `now` on, until it leads to this action. Returns the time of that.
fn time_of(machine: &mut Machine, event: Event, mut now: Instant, action: Action) -> Instant {
    while !machine.step(event, now).contains(&action) {
        now += TICK;
        assert!(now < *START + Duration::from_secs(7200), "{action:?} never came");
    }
    now
}

#[test]
fn a_stop_that_overtakes_term_is_continued_once() {
    let policy = Supervision { chosen_stop_signals: SignalSet::of(SIGUSR1), ..Supervision::default() };
    let stop = stopped(SIGSTOP, false);
    for request in [SIGTERM, SIGUSR1].map(signal) {
        assert_eq!(last_answer(&policy, &[request, stop]), [Action::Send(SIGCONT)]);
        assert_eq!(last_answer(&policy, &[request, signal(SIGTSTP), Event::Continued, stop]), [Action::Send(SIGCONT)]);
        assert_eq!(last_answer(&policy, &[request, stop, stop]), []);
    }
    assert_eq!(last_answer(&policy, &[signal(SIGINT), stop]), []);
}

#[test]
fn we_stop_only_if_job_control_stopped_the_command() {
    let policy = Supervision::default();
    let suspend = |signal, asked| vec![Action::Suspend { signal, asked }];
    for (events, expected) in [
        (vec![signal(SIGTSTP), stopped(SIGTSTP, false), IDLE], suspend(SIGTSTP, true)),
        (vec![stopped(SIGTTIN, true), IDLE], suspend(SIGTTIN, false)),
        (vec![signal(SIGTSTP), stopped(SIGSTOP, true), IDLE], suspend(SIGTSTP, true)),
        (vec![signal(SIGTSTP), stopped(SIGSTOP, false), IDLE], vec![]),
        (vec![stopped(SIGSTOP, true), IDLE], vec![]),
        (vec![stopped(SIGTSTP, false), IDLE], vec![]),
        (vec![stopped(SIGTSTP, true), IDLE, IDLE], vec![]),
        (vec![stopped(SIGTSTP, true), Event::Woke { is_idle: false }], vec![]),
        (vec![stopped(SIGTSTP, true), signal(SIGCONT), IDLE], vec![]),
        (vec![stopped(SIGTSTP, true), Event::Continued, IDLE], vec![]),
        (vec![signal(SIGTSTP), signal(SIGCONT), stopped(SIGTSTP, false), IDLE], vec![]),
    ] {
        assert_eq!(last_answer(&policy, &events), expected, "{events:?}");
    }
    let like_dumb_init = Supervision { suspension: Suspension::OnSignal, rewrites: vec![(SIGTSTP, 0)], ..policy };
    assert_eq!(last_answer(&like_dumb_init, &[signal(SIGTSTP)]), suspend(SIGSTOP, true));
    assert_eq!(last_answer(&like_dumb_init, &[signal(SIGUSR1)]), [Action::Send(SIGUSR1)]);
    assert_eq!(last_answer(&like_dumb_init, &[stopped(SIGTSTP, true), IDLE]), []);
}

#[test]
fn the_usual_drain_takes_five_seconds_and_then_nothing_keeps_us() {
    let policy = Supervision::default();
    let mut machine = Machine::new(&policy, None, true, *START);
    assert_eq!(machine.step(ENDED, *START), [Action::TerminateLeftovers]);
    let hurried = time_of(&mut machine, ALL_REMAIN, *START, Action::HurryPump);
    let killed = time_of(&mut machine, ALL_REMAIN, hurried, Action::Announce(Notice::PumpUnfinished));
    let exited = time_of(&mut machine, ALL_REMAIN, killed, Action::Exit(3));
    assert_eq!([hurried - *START, killed - hurried, exited - killed], [Duration::from_secs(5), GRACE, GRACE]);
}

#[test]
fn a_paused_container_loses_none_of_its_drain() {
    let policy = Supervision::default();
    let mut machine = Machine::new(&policy, None, true, *START);
    machine.step(ENDED, *START);
    let resumed = *START + Duration::from_secs(3600);
    assert!(time_of(&mut machine, ALL_REMAIN, resumed, Action::HurryPump) - resumed > Duration::from_secs(4));
}

#[test]
fn a_ctrl_c_that_only_the_command_got_starts_the_clock() {
    let policy = Supervision { kill_after: Some(GRACE), ..Supervision::default() };
    let mut machine = Machine::new(&policy, None, true, *START);
    machine.step(Event::Ended { ending: Ending::Exited(130), had_terminal: true, waiting: SignalSet::NONE }, *START);
    assert_eq!(machine.cause_of_end(), Some(Cause::Request));
    assert_eq!(time_of(&mut machine, PROCESSES_REMAIN, *START, Action::KillLeftovers), *START + GRACE);
}

#[test]
fn the_first_request_during_the_drain_sends_nothing_and_the_second_passes() {
    let policy = Supervision::default();
    assert_eq!(last_answer(&policy, &[ENDED, signal(SIGTERM)]), [Action::Announce(Notice::StopDuringDrain)]);
    assert_eq!(last_answer(&policy, &[ENDED, signal(SIGTERM), signal(SIGINT)]), [Action::SendToLeftovers(SIGINT)]);
}

#[test]
fn a_drain_that_awaits_the_output_sleeps_until_the_pump_ends_or_a_stop_is_requested() {
    let drain = DrainPolicy { timeout: GRACE, awaits_end_of_output: true, ..DrainPolicy::USUAL };
    let policy = Supervision { drain, ..Supervision::default() };
    let mut machine = Machine::new(&policy, None, true, *START);
    assert_eq!([ENDED, ALL_REMAIN].map(|event| machine.step(event, *START)), [[], []]);
    assert_eq!(machine.wake_time(*START).map(|time| time - *START), None);

    assert_eq!(time_of(&mut machine.clone(), PROCESSES_REMAIN, *START, Action::KillLeftovers), *START + GRACE);
    machine.step(signal(SIGTERM), *START);
    assert_eq!(machine.step(signal(SIGTERM), *START), []);
    assert_eq!(time_of(&mut machine, ALL_REMAIN, *START, Action::HurryPump), *START + DrainPolicy::USUAL.timeout);
}

#[test]
fn we_sleep_until_something_is_due() {
    let policy = Supervision { kill_after: Some(GRACE), ..Supervision::default() };
    let timeout_after = |events: &[Event]| {
        let mut machine = Machine::new(&policy, None, true, *START);
        events.iter().for_each(|&event| drop(machine.step(event, *START)));
        machine.wake_time(*START).map(|time| time - *START)
    };
    assert_eq!(timeout_after(&[IDLE]), None);
    assert_eq!(timeout_after(&[signal(SIGTERM)]), Some(GRACE));
    assert_eq!(timeout_after(&[stopped(SIGTSTP, true)]), Some(Duration::ZERO));
    assert_eq!(timeout_after(&[ENDED]), Some(TICK));
}

#[test]
fn the_end_is_remapped_unless_the_time_ran_out() {
    let policy = Supervision { max_runtime: Some(GRACE), successful_statuses: vec![3], ..Supervision::default() };
    let mut machine = Machine::new(&policy, None, true, *START);
    assert_eq!(machine.final_status(3), 0);
    machine.step(IDLE, *START + GRACE);
    assert_eq!((machine.final_status(3), machine.command_has_ended()), (124, false));
}

#[test]
fn a_request_explains_only_an_end_that_can_have_followed_from_it() {
    let policy = Supervision { rewrites: vec![(SIGTERM, SIGHUP)], ..Supervision::default() };
    let (none, term) = (SignalSet::NONE, SignalSet::of(SIGTERM));
    for (received, waiting, seconds, ending, cause) in [
        (SIGTERM, none, 120, Ending::Exited(1), Cause::Request),
        (SIGTERM, none, 121, Ending::Exited(1), Cause::Itself),
        (SIGTERM, none, 121, Ending::Killed(SIGHUP), Cause::Request),
        (SIGTERM, none, 0, Ending::Killed(SIGSEGV), Cause::ForeignSignal(SIGSEGV)),
        (SIGUSR1, none, 0, Ending::Killed(SIGUSR1), Cause::Itself),
        (SIGUSR1, none, 0, Ending::Killed(SIGINT), Cause::ForeignSignal(SIGINT)),
        (SIGUSR1, term, 0, Ending::Killed(SIGTERM), Cause::Request),
    ] {
        let mut machine = Machine::new(&policy, None, true, *START);
        machine.step(signal(received), *START);
        machine.step(Event::Ended { ending, had_terminal: false, waiting }, *START + Duration::from_secs(seconds));
        assert_eq!(machine.cause_of_end(), Some(cause), "{received} {seconds} {ending:?}");
    }
}
