//! A `sub --json` process, whose output goes into a [`DeliveryLog`] as it comes.

use std::{
    io::{BufRead, BufReader, PipeReader},
    sync::{Arc, Condvar, Mutex},
    thread,
};

use super::{DeliveryLog, Launcher, LinePublisher, Process, PublishTotals, TIMEOUT};

pub struct CheckedSubscriber {
    pub process: Process,
    shared: Arc<(Mutex<ReaderState>, Condvar)>,
}

#[derive(Default)]
struct ReaderState {
    log: DeliveryLog,
    paused: bool,
    ended: bool,
}

impl CheckedSubscriber {
    /// Runs `sub` with these arguments.
    pub fn spawn(launcher: &Launcher, arguments: &str) -> Self {
        let line = format!("sub --json {arguments}");
        let (process, output) = Process::spawn_piped(launcher.command(&line));
        let shared = Arc::<(Mutex<ReaderState>, Condvar)>::default();
        let reader = shared.clone();
        thread::spawn(move || read_lines(output, &reader.0, &reader.1));
        Self { process, shared }
    }

    /// Also waits until it is ready.
    #[track_caller]
    pub fn start(launcher: &Launcher, arguments: &str) -> Self {
        let subscriber = Self::spawn(launcher, arguments);
        subscriber.process.wait_for_note("ready ");
        subscriber
    }

    /// What has come so far. Fails if it has broken a promise.
    #[track_caller]
    pub fn log(&self) -> DeliveryLog {
        self.wait_until("nothing", |_| true)
    }

    /// Stops or resumes reading the process's output.
    pub fn pause(&self, paused: bool) {
        self.shared.0.lock().unwrap().paused = paused;
        self.shared.1.notify_all();
    }

    #[track_caller]
    pub fn wait_until(&self, what: &str, condition: impl Fn(&DeliveryLog) -> bool) -> DeliveryLog {
        let log = self.wait(|now| now.log.fault.is_some() || condition(&now.log));
        assert!(log.fault.is_none(), "{log:#?}\n{}", self.process.transcript());
        let met = condition(&log);
        assert!(met, "waited in vain for {what}\n{log:#?}\n{}", self.process.transcript());
        log
    }

    /// Waits for the publisher's next line, and so for all that it has been given so far.
    #[track_caller]
    pub fn catch_up(&self, publisher: &LinePublisher) -> DeliveryLog {
        self.wait_for(&publisher.name, publisher.lines() + 1)
    }

    #[track_caller]
    pub fn wait_for(&self, name: &str, lines: u64) -> DeliveryLog {
        self.wait_until(&format!("{lines} lines of {name}"), |log| log.next(name) >= lines)
    }

    /// Waits for the last line of each publisher, and ends the process. Nothing more may have come.
    #[track_caller]
    pub fn close(mut self, expected: &[PublishTotals]) -> DeliveryLog {
        for totals in expected {
            self.wait_for(&totals.name, totals.lines);
        }
        self.process.terminate().exits(0);
        self.wait(|now| now.ended);
        let log = self.log();
        assert!(expected.iter().all(|totals| log.next(&totals.name) == totals.lines), "{log:#?}");
        log
    }

    /// As [`close`](Self::close), and asserts that every line came, with no gap.
    #[track_caller]
    pub fn close_lossless(self, expected: &[PublishTotals]) -> DeliveryLog {
        let log = self.close(expected);
        assert!(
            log.gaps().is_empty() && log.flows.values().all(|flow| flow.first == 0),
            "{log:#?}"
        );
        log
    }

    fn wait(&self, condition: impl Fn(&ReaderState) -> bool) -> DeliveryLog {
        let (reader, changed) = &*self.shared;
        let waiting = |now: &mut ReaderState| !now.ended && !condition(now);
        let waited = changed.wait_timeout_while(reader.lock().unwrap(), TIMEOUT, waiting);
        waited.unwrap().0.log.clone()
    }
}

/// Waits until each subscriber has caught up with each publisher.
#[track_caller]
pub fn catch_up(subscribers: &[CheckedSubscriber], publishers: &[LinePublisher]) {
    for subscriber in subscribers {
        publishers.iter().for_each(|publisher| drop(subscriber.catch_up(publisher)));
    }
}

/// Ends the publishers, and asserts that each subscriber got every line with no gap.
#[track_caller]
pub fn finish_lossless<const N: usize>(
    subscribers: impl IntoIterator<Item = CheckedSubscriber>,
    publishers: [LinePublisher; N],
) -> [PublishTotals; N] {
    let totals = publishers.map(LinePublisher::finish);
    subscribers.into_iter().for_each(|subscriber| drop(subscriber.close_lossless(&totals)));
    totals
}

fn read_lines(output: PipeReader, reader: &Mutex<ReaderState>, changed: &Condvar) {
    let (mut output, mut line) = (BufReader::with_capacity(64 * 1024, output), String::new());
    // A process that is killed may leave half a line.
    while output.read_line(&mut line).is_ok() && line.ends_with('\n') {
        let mut reader = changed.wait_while(reader.lock().unwrap(), |now| now.paused).unwrap();
        reader.log.record(&line);
        line.clear();
        if !output.buffer().contains(&b'\n') {
            changed.notify_all();
        }
    }
    reader.lock().unwrap().ended = true;
    changed.notify_all();
}
