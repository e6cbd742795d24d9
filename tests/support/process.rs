//! A process that a test started, and what it has printed.

use std::io::{Read, Write};
use std::process::{Child, ChildStdin};
use std::sync::{Arc, Condvar, Mutex};

use super::{TIMEOUT, eventually, proc};

#[derive(Default)]
struct Captured {
    bytes: Vec<u8>,
    has_ended: bool,
}

/// Output that is collected in the background.
pub struct Stream {
    shared: Arc<(Mutex<Captured>, Condvar)>,
    seen: usize,
}

impl Stream {
    pub fn collect(mut source: impl Read + Send + 'static) -> Self {
        let shared = Arc::new((Mutex::new(Captured::default()), Condvar::new()));
        let theirs = Arc::clone(&shared);
        std::thread::spawn(move || {
            let mut buffer = vec![0; 65536];
            loop {
                let length = source.read(&mut buffer).unwrap_or(0);
                let mut captured = theirs.0.lock().unwrap();
                captured.bytes.extend(&buffer[..length]);
                captured.has_ended = length == 0;
                theirs.1.notify_all();
                if length == 0 {
                    return;
                }
            }
        });
        Self { shared, seen: 0 }
    }

    fn wait(&self, is_enough: impl Fn(&[u8]) -> bool) -> (Vec<u8>, bool) {
        let keep_waiting = |captured: &mut Captured| !captured.has_ended && !is_enough(&captured.bytes);
        let (captured, _) =
            self.shared.1.wait_timeout_while(self.shared.0.lock().unwrap(), *TIMEOUT, keep_waiting).unwrap();
        (captured.bytes.clone(), captured.has_ended)
    }

    /// Waits for `text` to follow what was expected before, and returns what came between.
    #[track_caller]
    pub fn expect(&mut self, text: &str) -> String {
        let seen = self.seen;
        let find = |bytes: &[u8]| bytes[seen..].windows(text.len()).position(|window| window == text.as_bytes());
        let (bytes, _) = self.wait(|bytes| find(bytes).is_some());
        let Some(at) = find(&bytes) else {
            panic!("expected {text:?} in {:?}", String::from_utf8_lossy(&bytes[seen..]))
        };
        self.seen += at + text.len();
        String::from_utf8_lossy(&bytes[seen..seen + at]).into_owned()
    }

    /// The number that the puppet's `pid` step printed.
    #[track_caller]
    pub fn pid(&mut self) -> i32 {
        self.expect("pid ");
        self.expect("\n").trim().parse().unwrap()
    }

    #[track_caller]
    pub fn whole(&self) -> Vec<u8> {
        let (bytes, has_ended) = self.wait(|_| false);
        assert!(has_ended, "something keeps the stream open");
        bytes
    }
}

pub struct Process {
    child: Child,
    input: Option<ChildStdin>,
    pub stdout: Stream,
    pub stderr: Stream,
}

#[derive(Debug, PartialEq)]
pub struct Outcome {
    /// The exit status, or minus the signal that killed it.
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Process {
    pub fn new(mut child: Child) -> Self {
        let stdout = child.stdout.take().map_or_else(|| Stream::collect(std::io::empty()), Stream::collect);
        let stderr = child.stderr.take().map_or_else(|| Stream::collect(std::io::empty()), Stream::collect);
        Self { input: child.stdin.take(), child, stdout, stderr }
    }

    pub fn pid(&self) -> i32 {
        self.child.id() as i32
    }

    /// The process that this one forked, such as the PID 1 of the puppet's `pid-1` step.
    #[track_caller]
    pub fn only_child(&self) -> i32 {
        eventually("it has one child", || proc::children(self.pid()).len() == 1);
        proc::children(self.pid())[0]
    }

    pub fn signal(&self, signal: i32) {
        send_signal(self.pid(), signal);
    }

    /// Ends one `hold` step.
    pub fn release(&mut self) {
        self.input.as_mut().unwrap().write_all(b"\n").unwrap();
    }

    /// It stays a zombie until it is dropped, so that its id cannot be reused while we signal it.
    pub fn status_now(&self) -> Option<i32> {
        let mut info: libc::siginfo_t = unsafe { std::mem::zeroed() };
        assert_eq!(
            unsafe {
                libc::waitid(libc::P_PID, self.child.id(), &mut info, libc::WEXITED | libc::WNOWAIT | libc::WNOHANG)
            },
            0
        );
        let status = unsafe { info.si_status() };
        (unsafe { info.si_pid() } != 0).then_some(if info.si_code == libc::CLD_EXITED { status } else { -status })
    }

    #[track_caller]
    pub fn status(&self) -> i32 {
        eventually("it exits", || self.status_now().is_some());
        self.status_now().unwrap()
    }

    #[track_caller]
    pub fn finish(self) -> Outcome {
        let status = self.status();
        self.kill_the_rest();
        let text = |stream: &Stream| String::from_utf8_lossy(&stream.whole()).into_owned();
        Outcome { status, stdout: text(&self.stdout), stderr: super::without_host_warnings(text(&self.stderr)) }
    }

    fn kill_the_rest(&self) {
        let descendants = if self.status_now().is_none() { proc::descendants(self.pid()) } else { Vec::new() };
        for target in descendants.into_iter().chain([self.pid(), -self.pid()]) {
            unsafe { libc::kill(target, libc::SIGKILL) };
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill_the_rest();
        let _ = self.child.wait();
    }
}

#[track_caller]
pub fn send_signal(pid: i32, signal: i32) {
    assert!(pid > 1);
    assert_eq!(unsafe { libc::kill(pid, signal) }, 0, "{}", std::io::Error::last_os_error());
}

impl Outcome {
    /// Asserts this status and output, and silence on stderr.
    #[track_caller]
    pub fn is(&self, status: i32, stdout: &str) {
        assert_eq!((self.status, self.stdout.as_str(), self.stderr.as_str()), (status, stdout, ""));
    }

    /// Asserts this status and output, and one warning that has all these parts.
    #[track_caller]
    pub fn warns(self, status: i32, stdout: &str, parts: &[&str]) {
        assert_eq!(self.stdout, stdout, "{self:?}");
        Outcome { stdout: String::new(), ..self }.fails(status, &[parts, &["warning: "]].concat());
    }

    /// Asserts this status, no output, and one message that has all these parts.
    #[track_caller]
    pub fn fails(&self, status: i32, parts: &[&str]) {
        assert_eq!((self.status, self.stdout.as_str(), self.stderr.lines().count()), (status, "", 1), "{self:?}");
        for part in parts {
            assert!(self.stderr.contains(part), "expected {part:?} in {:?}", self.stderr);
        }
    }

    /// Asserts that the first message has this part, and leaves the others.
    #[track_caller]
    pub fn after(self, part: &str) -> Self {
        let (first, rest) = self.stderr.split_once('\n').unwrap_or_default();
        assert!(first.contains(part), "expected {part:?} first in {self:?}");
        Self { stderr: rest.to_owned(), ..self }
    }
}
