//! A `pub --lines` process that is given numbered lines until the test stops it.
//!
//! A line is `NAME NUMBER PADDING`, and the numbers count from 0. The name is the topic, unless the
//! test has to tell several publishers of one topic apart.

use std::{
    io::{self, Write},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use super::{Launcher, Process};

/// The size and the rate of the lines.
#[derive(Clone, Copy)]
pub struct Pace {
    pub line_bytes: usize,
    /// Zero for as fast as the publisher reads.
    pub interval: Duration,
}

impl Pace {
    /// So little that dozens of tests can share two cores.
    pub const LIGHT: Self = Self { line_bytes: 200, interval: Duration::from_millis(50) };
    pub const FULL_SPEED: Self = Self { line_bytes: 1024, interval: Duration::ZERO };
    /// The default retention budget of 64 MiB, in lines of `FULL_SPEED`.
    pub const BUDGET: u64 = 64 * 1024;
}

pub struct LinePublisher {
    pub name: String,
    pub process: Process,
    progress: Arc<WriteProgress>,
    writer: JoinHandle<io::Result<Duration>>,
}

#[derive(Default)]
struct WriteProgress {
    lines: AtomicU64,
    stop: AtomicBool,
}

/// The totals of a [`LinePublisher`] that has ended.
pub struct PublishTotals {
    pub name: String,
    pub lines: u64,
    pub incomplete: u64,
    pub no_subscribers: u64,
    pub stored: u64,
    /// The longest that the publisher kept one line waiting.
    pub longest_wait: Duration,
}

impl LinePublisher {
    /// The publisher is a guest of `member`.
    pub fn through(launcher: &Launcher, member: &Process, topic: &str, pace: Pace) -> Self {
        Self::start(launcher, &format!("--join {}", member.addr()), topic, pace)
    }

    pub fn start(launcher: &Launcher, arguments: &str, topic: &str, pace: Pace) -> Self {
        Self::named(topic, launcher, arguments, topic, pace)
    }

    pub fn named(
        name: &str,
        launcher: &Launcher,
        arguments: &str,
        topic: &str,
        pace: Pace,
    ) -> Self {
        let line = format!("pub {topic} --lines --json --timeout 50s {arguments}");
        let mut process = launcher.spawn(&line);
        let progress = Arc::new(WriteProgress::default());
        let (input, label, shared) = (process.stdin(), name.to_owned(), progress.clone());
        let writer = thread::spawn(move || write_lines(input, &label, pace, &shared));
        Self { name: name.into(), process, progress, writer }
    }

    /// How many lines the publisher's input has taken.
    pub fn lines(&self) -> u64 {
        self.progress.lines.load(SeqCst)
    }

    /// Closes the input after the line that is being written.
    pub fn stop(&self) {
        self.progress.stop.store(true, SeqCst);
    }

    /// Waits for the last receipts. After a crash some may be incomplete, but none may say that
    /// there were no subscribers.
    pub fn finish(self) -> PublishTotals {
        let totals = self.finish_allowing_no_subscribers();
        assert_eq!(totals.no_subscribers, 0, "receipts of {} with no subscribers", totals.name);
        totals
    }

    /// For a publisher that a cut may have left in a ring with no subscriber.
    pub fn finish_allowing_no_subscribers(mut self) -> PublishTotals {
        self.stop();
        let ended = self.process.finish();
        let lines = self.lines();
        let longest_wait =
            self.writer.join().unwrap().unwrap_or_else(|error| panic!("{error}\n{ended}"));
        let totals = ended.json().pop().unwrap_or_else(|| panic!("no totals\n{ended}"));
        assert!(totals["published"] == lines, "{lines} written\n{ended}");
        let [incomplete, no_subscribers, stored] =
            ["incomplete", "no_subscribers", "stored"].map(|key| totals[key].as_u64().unwrap());
        ended.exits(match (incomplete, no_subscribers) {
            (0, 0) => 0,
            (0, _) => 4,
            _ => 5,
        });
        PublishTotals { name: self.name, lines, incomplete, no_subscribers, stored, longest_wait }
    }
}

/// The first lines of a publisher, all at once.
pub fn numbered_lines(name: &str, count: u64, line_bytes: usize) -> Vec<u8> {
    (0..count).map(|number| numbered_line(name, number, line_bytes)).collect::<Vec<_>>().concat()
}

fn numbered_line(name: &str, number: u64, line_bytes: usize) -> Vec<u8> {
    let mut line = format!("{name} {number} ").into_bytes();
    line.resize(line_bytes - 1, b'.');
    line.push(b'\n');
    line
}

fn write_lines(
    mut input: impl Write,
    name: &str,
    pace: Pace,
    progress: &WriteProgress,
) -> io::Result<Duration> {
    let mut longest_wait = Duration::ZERO;
    while !progress.stop.load(SeqCst) {
        let line = numbered_line(name, progress.lines.load(SeqCst), pace.line_bytes);
        let offered = Instant::now();
        input.write_all(&line)?;
        longest_wait = longest_wait.max(offered.elapsed());
        progress.lines.fetch_add(1, SeqCst);
        thread::sleep(pace.interval);
    }
    Ok(longest_wait)
}
