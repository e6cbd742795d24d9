use crate::scaled;
use crate::support::*;

/// Small enough for the kernel's limit on queued signals.
const BATCH: u64 = 500;

fn footprint(pid: i32) -> (Option<u32>, usize) {
    eventually("it is idle", || proc::state(pid) == Some('S'));
    (proc::memory(pid, "Anonymous"), proc::descriptors(pid).len())
}

#[test]
fn floods_of_signals_and_orphans_leave_no_trace() {
    let sandbox = Sandbox::new();
    // -v makes it format a message for each signal.
    let mut process =
        sandbox.ready("puppet pid-1 open:2,w,/dev/null exec flockinit -v lock puppet block:34,64 say:ready tally:64");
    let init = process.only_child();
    let mut flood = |signals: u64, orphans: u64| {
        let visitor = sandbox.start(&format!("puppet join:{init} orphans:{orphans} say:done"));
        for _ in 0..signals / BATCH {
            (0..BATCH).for_each(|_| send_signal(init, 34));
            send_signal(init, 64);
            process.stdout.expect("tally ");
            assert_eq!(process.stdout.expect("\n"), BATCH.to_string());
        }
        visitor
    };
    let mut round = |signals, orphans| {
        flood(signals, orphans).finish().is(0, "done\n");
        eventually("no zombie is left", || proc::children(init).len() == 1);
        footprint(init)
    };
    let before = round(BATCH, 10);
    for _ in 0..scaled(1) {
        assert_eq!(round(1_000_000, 10_000), before);
    }
    assert!(before.0.is_some());
    println!("KiB of memory and descriptors stayed at {before:?}");
}
