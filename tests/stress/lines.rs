//! One rule for any line: a good one starts its command once and gives its status, and a timeout or a stop request ends
//! it on time. That holds at any log level, as PID 1 or not, and whether or not it had to wait.

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::net::TcpListener;
use std::os::unix::net::UnixListener;
use std::thread::sleep;
use std::time::{Duration, Instant};

use fastrand::Rng;

use crate::support::*;
use crate::{random, scaled};

const WORKERS: u64 = 6;
/// Our own timers, in milliseconds: the tick, the paces, the timeouts, the last look, a slow try and a slow step.
const TIMERS: [u64; 10] = [0, 10, 20, 50, 100, 250, 500, 1000, 1000, 1500];
/// What a busy machine may add. The faults that this is meant to catch add ten seconds or more.
const SLACK: Duration = Duration::from_secs(3);

#[rustfmt::skip]
const FOR_ANY_RUN: &[&str] = &[
    "--mkdir a/b", "--touch new", "--chmod 600:env", "--copy tree:copy", "--copy-if-exists absent:x", "--copy-if-absent env:x",
    "--remove stale", "--search-path", "--env-file env", "--env-file-if-exists absent", "--env-from-file B=env", "--umask 077",
    "--nice 1", "--ionice best-effort:7", "--stop-signal USR1", "--conflict-exit-code 1", "--logging-format json",
    "--termination-log why", "--log-file log --redirect-stderr=false",
];
#[rustfmt::skip]
const FOR_A_SUPERVISOR: &[&str] = &[
    "--stop-delay 10ms", "--kill-after 1h", "--max-runtime 1h", "--drain-timeout 1h", "--signal-group", "--subreaper",
    "--parent-death-signal TERM", "--rewrite HUP:USR2", "--remap-exit 3",
    "--log-file log --also-stdout --log-file-size 1M --log-file-age 1d --log-file-count 2",
];
const FOR_A_LOCK: &[&str] = &["--exclusive", "--lock-mode 0644"];
const FOR_A_SUPERVISED_LOCK: &[&str] = &[
    "--close",
    "--holder a",
    "--unlock-on-port-free 9",
    "--revision 2 --trial 10ms --ready file:/ --ready-timeout 1h",
];
/// The options that `Case::draw` adds by other rules, and the forms that start no command.
#[rustfmt::skip]
const OTHERS: &[&str] = &[
    "--no-fork", "--no-lock", "--shared", "--nonblock", "--timeout", "--wait-for", "--wait-port-free", "--run-before", "--verbose",
    "--quiet", "--pause", "--no-command", "--dry-run", "--check", "--started", "--standby", "--probe", "--status", "--install",
    "--help", "--version", "--licenses",
];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Obstacle {
    Lock,
    File,
    Socket,
    Http,
    Port,
    Try,
    Helper,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fate {
    /// Each obstacle goes away after its delay.
    Starts,
    /// The first one stays, and after its delay this happens.
    TimesOut,
    IsStoppedWaiting,
    IsStoppedRunning,
}

#[derive(Debug)]
struct Case {
    line: String,
    is_init: bool,
    fate: Fate,
    obstacles: Vec<(Obstacle, Duration)>,
    ports: [u16; 2],
}

fn delay(random: &mut Rng) -> Duration {
    let timer = Duration::from_millis(random.choice(TIMERS).unwrap());
    let offset = Duration::from_micros(random.u64(0..4000));
    random.choice([timer, timer + offset, timer.saturating_sub(offset)]).unwrap()
}

impl Case {
    fn draw(random: &mut Rng, ports: [u16; 2]) -> Self {
        use Obstacle::*;
        let mut kinds = [Lock, File, Socket, Http, Port, Try, Try, Helper];
        random.shuffle(&mut kinds);
        let obstacles: Vec<_> = kinds[..random.usize(0..3)].iter().map(|&kind| (kind, delay(random))).collect();
        let (is_init, execs) = (random.bool(), random.u8(..3) == 0);
        let fate = match random.u8(..8) {
            0 if !obstacles.is_empty() => Fate::TimesOut,
            1 if !obstacles.is_empty() => Fate::IsStoppedWaiting,
            // The kernel would discard TERM for a command that is PID 1.
            2 if !(is_init && execs) => Fate::IsStoppedRunning,
            _ => Fate::Starts,
        };
        let mut case = Self { line: String::new(), is_init, fate, obstacles, ports };

        let has_lock = case.obstacles.iter().any(|(kind, _)| *kind == Lock) || random.u8(..4) > 0;
        let pools = [
            (FOR_ANY_RUN, true),
            (FOR_A_SUPERVISOR, !execs),
            (FOR_A_LOCK, has_lock),
            (FOR_A_SUPERVISED_LOCK, has_lock && !execs),
        ];
        let pool = pools.into_iter().filter(|(_, applies)| *applies).flat_map(|(options, _)| options);
        let mut words: Vec<String> = pool.filter(|_| random.u8(..8) == 0).map(|option| option.to_string()).collect();
        let needs_exclusive_lock = |word: &String| word.starts_with("--holder") || word.starts_with("--revision");
        if has_lock && !words.iter().any(needs_exclusive_lock) && random.u8(..8) == 0 {
            words.push("--shared".into());
        }
        words.extend((0..case.obstacles.len()).map(|index| case.option_for(index)));
        words.push(match (fate, &case.obstacles[..]) {
            (Fate::TimesOut, [(_, delay), ..]) => format!("--timeout {}us", delay.as_micros().max(1)),
            (_, []) => random.choice(["", "--nonblock"]).unwrap().into(),
            _ => random.choice(["", "--timeout 1h"]).unwrap().into(),
        });
        words.push(random.choice(["", "", "--quiet", "--verbose"]).unwrap().into());
        words.push(if execs { "--no-fork" } else { "" }.into());
        words.push(if has_lock { "lock" } else { "--no-lock" }.into());
        words.push(
            match (random.bool(), fate == Fate::IsStoppedRunning) {
                (true, true) => "puppet open:1,w,starts say:ran linger",
                (true, false) => "puppet open:1,w,starts say:ran exit:7",
                (false, true) => "/bin/sh -c 'echo ran >>starts; exec sleep 100'",
                (false, false) => "/bin/sh -c 'echo ran >>starts; exit 7'",
            }
            .into(),
        );
        case.line = format!("puppet {} exec flockinit {}", if is_init { "pid-1" } else { "" }, words.join(" "));
        case
    }

    fn stays(&self, index: usize) -> bool {
        index == 0 && matches!(self.fate, Fate::TimesOut | Fate::IsStoppedWaiting)
    }

    fn option_for(&self, index: usize) -> String {
        let (kind, delay) = self.obstacles[index];
        let seconds = if self.stays(index) { 100.0 } else { delay.as_secs_f64() };
        match kind {
            Obstacle::Lock => String::new(),
            Obstacle::File => "--wait-for nonempty:flag".into(),
            Obstacle::Socket => "--wait-for unix:socket".into(),
            Obstacle::Http => format!("--wait-for http://127.0.0.1:{}/", self.ports[0]),
            Obstacle::Port => format!("--wait-port-free {}", self.ports[1]),
            Obstacle::Try => format!("--wait-for 'exec:/bin/sleep {seconds}'"),
            Obstacle::Helper => format!("--run-before '/bin/sleep {seconds}'"),
        }
    }

    fn check(&self) {
        let sandbox = Sandbox::on_disk();
        sandbox.write("lock.revision", "flockinit-revision 1\ncurrent 1\ntried 1\n", 0o644);
        sandbox.write("env", "A=1", 0o644);
        sandbox.write("tree/file", "", 0o644);
        let has = |wanted| self.obstacles.iter().any(|(kind, _)| *kind == wanted);
        // Another worker's fork may have a copy of the last case's socket for a moment.
        let listen = |port| {
            let mut listener = None;
            eventually("the port is free", || {
                TcpListener::bind(("127.0.0.1", port)).map(|bound| listener = Some(bound)).is_ok()
            });
            listener.unwrap()
        };
        let mut held = has(Obstacle::Lock).then(|| sandbox.hold("lock"));
        let (server, mut rival, mut socket) = (listen(self.ports[0]), Some(listen(self.ports[1])), None);
        server.set_nonblocking(true).unwrap();

        let (started, process) = (Instant::now(), sandbox.start(&self.line));
        let limit = self.obstacles.iter().map(|(_, delay)| *delay).sum::<Duration>() + SLACK;
        let (mut is_lifted, mut serves, mut is_stopped) = (vec![false; self.obstacles.len()], false, false);
        while process.status_now().is_none() {
            assert!(started.elapsed() < limit, "it did not end on time: {self:?}");
            for (index, &(kind, delay)) in self.obstacles.iter().enumerate() {
                if !self.stays(index) && started.elapsed() >= delay && !std::mem::replace(&mut is_lifted[index], true) {
                    match kind {
                        Obstacle::Lock => drop(held.take()),
                        Obstacle::File => sandbox.write("flag", "1", 0o644),
                        Obstacle::Socket => drop(socket.insert(UnixListener::bind(sandbox.path("socket")).unwrap())),
                        Obstacle::Http => serves = true,
                        Obstacle::Port => drop(rival.take()),
                        Obstacle::Try | Obstacle::Helper => {}
                    }
                }
            }
            if serves && let Ok((mut client, _)) = server.accept() {
                let _ = client.read(&mut [0; 1024]).and(client.write_all(b"HTTP/1.1 204 No Content\r\n\r\n"));
            }
            let wrapper = if self.is_init { proc::children(process.pid()).pop() } else { Some(process.pid()) };
            let is_ours =
                |pid: &i32| proc::status_field(*pid, "Name").is_some_and(|name| name.starts_with("flockinit:"));
            let target = match self.fate {
                Fate::IsStoppedWaiting if started.elapsed() >= self.obstacles[0].1 => wrapper.filter(is_ours),
                Fate::IsStoppedRunning if std::fs::read(sandbox.path("starts")).is_ok_and(|text| !text.is_empty()) => {
                    wrapper
                }
                _ => None,
            };
            if let (Some(pid), false) = (target, is_stopped) {
                send_signal(pid, libc::SIGTERM);
                is_stopped = true;
            }
            sleep(Duration::from_micros(500));
        }

        let outcome = process.finish();
        let status = if outcome.status == -libc::SIGTERM { 143 } else { outcome.status };
        let expected = match self.fate {
            Fate::Starts => (7, "ran\n"),
            Fate::TimesOut => (1, ""),
            Fate::IsStoppedWaiting => (143, ""),
            Fate::IsStoppedRunning => (143, "ran\n"),
        };
        let starts = std::fs::read_to_string(sandbox.path("starts")).unwrap_or_default();
        assert_eq!((status, starts.as_str()), expected, "{self:?}: {outcome:?}");
    }
}

#[test]
fn a_good_line_starts_once_and_a_timeout_or_a_stop_request_ends_it_on_time() {
    std::thread::scope(|scope| {
        for worker in 0..WORKERS {
            scope.spawn(move || {
                let (mut random, ports) = (random(100 + worker), [free_port(), free_port()]);
                (0..scaled(600) / WORKERS).for_each(|_| Case::draw(&mut random, ports).check());
            });
        }
    });
}

#[test]
fn the_lines_are_drawn_from_all_the_options() {
    let pools = [FOR_ANY_RUN, FOR_A_SUPERVISOR, FOR_A_LOCK, FOR_A_SUPERVISED_LOCK, OTHERS].concat();
    let drawn: BTreeSet<_> = pools.iter().flat_map(|options| options.split([' ', '='])).collect();
    let help = Sandbox::new().run("flockinit --help").stdout;
    let rows = help.lines().filter(|line| line.trim_start().starts_with('-'));
    let options: Vec<_> = rows.filter_map(|row| row.split([' ', '[']).find(|word| word.starts_with("--"))).collect();
    assert!(options.len() > 50);
    assert_eq!(Vec::from_iter(options.into_iter().filter(|option| !drawn.contains(option))), [""; 0]);
}
