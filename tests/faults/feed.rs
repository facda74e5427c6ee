//! A `pub --lines` process that is fed numbered lines until the test has seen enough.
//!
//! A line is `TOPIC NUMBER PADDING`, and the numbers count from 0.

use std::{
    io::{self, Write},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use crate::harness::{Host, Process};

/// How a feed writes.
#[derive(Clone, Copy)]
pub struct Pace {
    pub line_bytes: usize,
    /// Zero for as fast as the publisher reads.
    pub interval: Duration,
}

pub struct Feed {
    pub topic: String,
    publisher: Process,
    progress: Arc<Progress>,
    writer: JoinHandle<io::Result<Duration>>,
}

#[derive(Default)]
struct Progress {
    lines: AtomicU64,
    enough: AtomicBool,
}

/// How a feed ended.
pub struct Fed {
    pub topic: String,
    pub lines: u64,
    pub incomplete: u64,
    /// The longest that the publisher kept one line waiting.
    pub longest_wait: Duration,
}

impl Feed {
    /// The publisher is a guest of `member`.
    pub fn through(host: &Host, member: &Process, topic: &str, pace: Pace) -> Self {
        Self::start(host, &format!("--join {}", member.addr()), topic, pace)
    }

    pub fn start(host: &Host, arguments: &str, topic: &str, pace: Pace) -> Self {
        let line = format!("pub {topic} --lines --json --timeout 50s {arguments}");
        let mut publisher = host.spawn(&line);
        let progress = Arc::new(Progress::default());
        let (input, name, shared) = (publisher.stdin(), topic.to_owned(), progress.clone());
        let writer = thread::spawn(move || write_lines(input, &name, pace, &shared));
        Self { topic: topic.into(), publisher, progress, writer }
    }

    /// How many lines the publisher's input has taken.
    pub fn lines(&self) -> u64 {
        self.progress.lines.load(SeqCst)
    }

    /// Closes the input after the line that is being written.
    pub fn enough(&self) {
        self.progress.enough.store(true, SeqCst);
    }

    /// Waits for the last receipts. After a crash some may be incomplete, but none is unheard.
    pub fn finish(mut self) -> Fed {
        self.enough();
        let ended = self.publisher.finish();
        let lines = self.lines();
        let longest_wait =
            self.writer.join().unwrap().unwrap_or_else(|error| panic!("{error}\n{ended}"));
        let totals = ended.json().pop().unwrap_or_else(|| panic!("no totals\n{ended}"));
        assert!(
            totals["published"] == lines && totals["no_subscribers"] == 0,
            "{lines} fed\n{ended}"
        );
        let incomplete = totals["incomplete"].as_u64().unwrap();
        ended.exits(if incomplete == 0 { 0 } else { 5 });
        Fed { topic: self.topic, lines, incomplete, longest_wait }
    }
}

fn write_lines(
    mut input: impl Write,
    topic: &str,
    pace: Pace,
    progress: &Progress,
) -> io::Result<Duration> {
    let mut longest_wait = Duration::ZERO;
    while !progress.enough.load(SeqCst) {
        let mut line = format!("{topic} {} ", progress.lines.load(SeqCst)).into_bytes();
        line.resize(pace.line_bytes - 1, b'.');
        line.push(b'\n');
        let offered = Instant::now();
        input.write_all(&line)?;
        longest_wait = longest_wait.max(offered.elapsed());
        progress.lines.fetch_add(1, SeqCst);
        thread::sleep(pace.interval);
    }
    Ok(longest_wait)
}
