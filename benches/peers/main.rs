//! Measures flockinit beside its peers. scripts/bench runs this, and docs/performance.md explains it.
//!
//! usage: peers DIRECTORY CHART, where DIRECTORY holds `flockinit`, `floor`, `workload`, `kube-apiserver`
//! and `kube-log-runner`.

mod chart;
mod measure;
#[allow(dead_code)]
#[path = "../../tests/support/proc.rs"]
mod proc;

use Rounds::{BestOf, MedianOf};

/// A name, and the words that go before the command.
type Contender = (&'static str, &'static str);

const OURS: Contender = ("flockinit", "./flockinit --timeout=135s --termination-log=why lock");
const OURS_EXEC: Contender = ("flockinit -F", "./flockinit -F --timeout=135s --termination-log=why lock");
const FLOCK: Contender = ("flock", "/usr/bin/flock --timeout=135 lock");
const FLOCK_EXEC: Contender = ("flock -F", "/usr/bin/flock -F --timeout=135 lock");
const TINI: Contender = ("tini-static", "/usr/bin/tini-static -s --");
const CATATONIT: Contender = ("catatonit", "/usr/bin/catatonit --");
const TINI_FLOCK: Contender =
    ("tini-static -- flock -F", "/usr/bin/tini-static -s -- /usr/bin/flock -F --timeout=135 lock");
const FLOOR: Contender = ("C floor", "./floor lock");
const OURS_LOGGING: Contender = ("flockinit --also-stdout", "./flockinit --log-file=log --also-stdout lock");
const TEE: Contender = ("tee -a", "/usr/bin/tee -a log |");
const GO_RUNNER: Contender = ("kube-log-runner", "./kube-log-runner");
const OURS_ROTATING: Contender =
    ("flockinit", "./flockinit --log-file=log --log-file-size=100Mi --also-stdout --no-lock");
const GO_RUNNER_ROTATING: Contender =
    ("kube-log-runner", "./kube-log-runner --log-file=log --log-file-size=100Mi --also-stdout");
/// The files that an image needs for the same jobs without flockinit.
const REPLACED: Contender = ("the four, with libraries", "/usr/bin/flock /usr/bin/tini ./kube-log-runner /bin/bash");
const REPLACED_BUT_LOGS: Contender = ("flock, tini, dash, libraries", "/usr/bin/flock /usr/bin/tini /bin/dash");

/// Ratios vary by less than this from run to run.
const TOLERANCE: f64 = 1.25;

pub struct Comparison {
    title: &'static str,
    unit: &'static str,
    /// Ours comes first, and then the baseline of the ratios.
    results: Vec<(&'static str, f64)>,
}

fn words(contender: Contender) -> Vec<&'static str> {
    contender.1.split(' ').collect()
}

/// How many rounds there are, and which of their samples is the figure.
#[derive(Clone, Copy)]
enum Rounds {
    MedianOf(usize),
    /// For work that fills fresh memory. A virtual machine that gives free pages back to its host must fetch them
    /// again, which doubles the time of about half the runs, even for dd.
    BestOf(usize),
}

/// Each round takes one sample of each contender, in a new order.
fn compare(
    title: &'static str,
    unit: &'static str,
    rounds: Rounds,
    sample: fn(&[&str]) -> f64,
    contenders: &[Contender],
) -> Comparison {
    let (count, rank) = match rounds {
        MedianOf(count) => (count, count / 2),
        BestOf(count) => (count, 0),
    };
    let mut random = fastrand::Rng::with_seed(1);
    let mut samples = vec![Vec::new(); contenders.len()];
    let mut order: Vec<usize> = (0..contenders.len()).collect();
    for _ in 0..count {
        random.shuffle(&mut order);
        for &index in &order {
            samples[index].push(sample(&words(contenders[index])));
        }
    }
    let figures = samples.into_iter().map(|mut samples| {
        samples.sort_by(f64::total_cmp);
        samples[rank]
    });
    let comparison =
        Comparison { title, unit, results: contenders.iter().map(|(name, _)| *name).zip(figures).collect() };
    comparison.print();
    comparison
}

impl Comparison {
    fn ratio(&self, index: usize) -> f64 {
        self.results[index].1 / self.results[1].1
    }

    /// The last cell of the row of docs/performance.md that has this title.
    fn documented_ratio(&self) -> f64 {
        let mut rows = include_str!("../../docs/performance.md").lines();
        let row = rows.find(|row| row.starts_with(&format!("| {} |", self.title))).expect("a row in the docs");
        row.rsplit('|').nth(1).unwrap().trim().parse().expect("a ratio in the last column")
    }

    fn is_clearly_worse(&self) -> bool {
        self.ratio(0) > self.documented_ratio() * TOLERANCE
    }

    fn print(&self) {
        println!("\n{}", self.title);
        for (index, (name, value)) in self.results.iter().enumerate() {
            println!("  {name:<30}{value:>7.0} {:<4}{:>6.2}", self.unit, self.ratio(index));
        }
        if self.is_clearly_worse() {
            println!("  CLEARLY WORSE than the {} in the docs", self.documented_ratio());
        }
    }
}

fn main() -> std::process::ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    let [directory, chart_path] = &arguments[..] else {
        eprintln!("run this through scripts/bench");
        return 64.into();
    };
    std::env::set_current_dir(directory).unwrap();

    let comparisons = [
        compare(
            "Size, with any loader and libraries",
            "KiB",
            MedianOf(1),
            measure::size_with_libraries,
            &[
                ("flockinit", "./flockinit"),
                REPLACED,
                REPLACED_BUT_LOGS,
                GO_RUNNER,
                ("tini-static", "/usr/bin/tini-static"),
            ],
        ),
        compare(
            "Lock and exec: start and exit",
            "µs",
            MedianOf(1001),
            measure::start_and_exit,
            &[OURS_EXEC, FLOCK_EXEC, FLOOR],
        ),
        compare(
            "Supervised: start and exit",
            "µs",
            MedianOf(1001),
            measure::start_and_exit,
            &[OURS, FLOCK, TINI_FLOCK, TINI, CATATONIT],
        ),
        compare(
            "Resident memory while supervising",
            "KiB",
            MedianOf(51),
            |words| measure::memory(words, "Rss"),
            &[OURS, TINI, CATATONIT, FLOCK, GO_RUNNER],
        ),
        compare(
            "Private memory while supervising",
            "KiB",
            MedianOf(51),
            |words| measure::memory(words, "Anonymous"),
            &[OURS, TINI, CATATONIT, FLOCK, GO_RUNNER],
        ),
        compare(
            "From the holder's exit to the successor's command",
            "µs",
            MedianOf(501),
            measure::hand_over,
            &[OURS, FLOCK, TINI_FLOCK, OURS_EXEC, FLOCK_EXEC, FLOOR],
        ),
        compare(
            "From the holder's exit to the end of kube-apiserver --version, with a cold page cache",
            "ms",
            MedianOf(15),
            measure::cold_hand_over,
            &[OURS, FLOCK],
        ),
        compare("1 GiB of lines to a file and to stdout", "ms", BestOf(15), measure::logging, &[OURS_LOGGING, TEE]),
        compare(
            "The same, rotated at 100 MiB",
            "ms",
            BestOf(15),
            measure::logging,
            &[OURS_ROTATING, GO_RUNNER_ROTATING],
        ),
    ];
    // A page or two may come and go.
    const MOST_GROWTH: f64 = 1.05;
    let [little, much] = [16, 1024].map(|mebibytes| measure::logging_memory(&words(OURS_LOGGING), mebibytes));
    println!(
        "\nPrivate memory while logging: {little} KiB after 16 MiB, {much} KiB after 1 GiB ({:.2})",
        much / little
    );

    std::fs::write(chart_path, chart::draw(&comparisons)).unwrap();
    u8::from(much > little * MOST_GROWTH || comparisons.iter().any(Comparison::is_clearly_worse)).into()
}
