//! Checks the output of a `sub` process as it comes, and keeps none of it: each topic's lines must
//! count up from 0, which rules out a loss, a duplicate and a change of order at once.

use std::{
    collections::BTreeMap,
    io::{BufRead, BufReader, PipeReader},
    sync::{Arc, Condvar, Mutex},
    thread,
    time::{Duration, Instant},
};

use crate::harness::{Launcher, Process, PublishTotals, TIMEOUT};

pub struct StrictSubscriber {
    pub process: Process,
    shared: Arc<(Mutex<CheckState>, Condvar)>,
}

#[derive(Clone, Debug, Default)]
struct CheckState {
    topics: BTreeMap<String, TopicProgress>,
    longest_silence: Duration,
    fault: Option<String>,
    /// The topic and count that the test waits for, so that it is not woken for each line.
    awaited: Option<(String, u64)>,
    ended: bool,
}

#[derive(Clone, Debug)]
struct TopicProgress {
    lines: u64,
    last_arrival: Instant,
}

impl StrictSubscriber {
    /// Runs `sub` with these arguments, and waits until it is ready.
    pub fn start(launcher: &Launcher, arguments: &str) -> Self {
        let (process, reader) = Process::spawn_piped(launcher.command(&format!("sub {arguments}")));
        let shared = Arc::<(Mutex<CheckState>, Condvar)>::default();
        let state = shared.clone();
        thread::spawn(move || read_lines(reader, &state.0, &state.1));
        Self { process: process.ready(), shared }
    }

    /// One guest of each of these members.
    pub fn on_each(launcher: &Launcher, members: &[Process], topics: &str) -> Vec<Self> {
        let join = |member: &Process| format!("{topics} --join {}", member.addr());
        members.iter().map(|member| Self::start(launcher, &join(member))).collect()
    }

    pub fn lines(&self, topic: &str) -> u64 {
        self.shared.0.lock().unwrap().lines(topic)
    }

    #[track_caller]
    pub fn wait_for(&self, topic: &str, lines: u64) {
        self.shared.0.lock().unwrap().awaited = Some((topic.into(), lines));
        let state = self.wait_until(CheckState::should_wake);
        let transcript = self.process.transcript();
        assert!(state.lines(topic) >= lines, "{state:#?}\n{transcript}");
    }

    /// Asserts that exactly what was published came, with no gap. Returns the longest silence.
    #[track_caller]
    pub fn finish(mut self, expected: &[PublishTotals]) -> Duration {
        expected.iter().for_each(|totals| self.wait_for(&totals.name, totals.lines));
        let ended = self.process.terminate().exits(0);
        let state = self.wait_until(|state| state.ended);
        let exact = expected.iter().all(|totals| state.lines(&totals.name) == totals.lines);
        assert!(exact && state.fault.is_none(), "{state:#?}\n{ended}");
        assert!(!ended.notes().iter().any(|note| note.starts_with("gap")), "{ended}");
        state.longest_silence
    }

    fn wait_until(&self, condition: impl Fn(&CheckState) -> bool) -> CheckState {
        let (state, changed) = &*self.shared;
        let waited =
            changed.wait_timeout_while(state.lock().unwrap(), TIMEOUT, |now| !condition(now));
        waited.unwrap().0.clone()
    }
}

impl CheckState {
    fn lines(&self, topic: &str) -> u64 {
        self.topics.get(topic).map_or(0, |progress| progress.lines)
    }

    fn should_wake(&self) -> bool {
        let reached = |(topic, lines): &(String, u64)| self.lines(topic) >= *lines;
        self.ended || self.fault.is_some() || self.awaited.as_ref().is_some_and(reached)
    }

    fn check(&mut self, line: &str) {
        let now = Instant::now();
        let mut words = line.splitn(3, ' ');
        let topic = words.next().unwrap_or_default();
        let progress = self
            .topics
            .entry(topic.into())
            .or_insert(TopicProgress { lines: 0, last_arrival: now });
        if words.next().and_then(|number| number.parse().ok()) != Some(progress.lines) {
            self.fault.get_or_insert_with(|| format!("{line:.40} in place of {}", progress.lines));
            return;
        }
        self.longest_silence = self.longest_silence.max(now - progress.last_arrival);
        *progress = TopicProgress { lines: progress.lines + 1, last_arrival: now };
    }
}

fn read_lines(output: PipeReader, state: &Mutex<CheckState>, changed: &Condvar) {
    for line in BufReader::with_capacity(64 * 1024, output).split(b'\n').map_while(Result::ok) {
        let mut state = state.lock().unwrap();
        state.check(&String::from_utf8_lossy(&line));
        if state.should_wake() {
            changed.notify_all();
        }
    }
    state.lock().unwrap().ended = true;
    changed.notify_all();
}
