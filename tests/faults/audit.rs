//! Checks the output of a `sub` process as it comes, and keeps none of it: each topic's lines must
//! count up from 0, which rules out a loss, a duplicate and a change of order at once.

use std::{
    collections::BTreeMap,
    io::{self, BufRead, BufReader, PipeReader},
    sync::{Arc, Condvar, Mutex},
    thread,
    time::{Duration, Instant},
};

use crate::harness::{Fed, Host, PATIENCE, Process};

pub struct Audit {
    pub subscriber: Process,
    shared: Arc<(Mutex<Findings>, Condvar)>,
}

#[derive(Clone, Debug, Default)]
struct Findings {
    topics: BTreeMap<String, Stream>,
    longest_silence: Duration,
    fault: Option<String>,
    /// The topic and count that the test waits for, so that it is not woken for each line.
    awaited: Option<(String, u64)>,
    ended: bool,
}

#[derive(Clone, Debug)]
struct Stream {
    lines: u64,
    last_arrival: Instant,
}

impl Audit {
    /// Runs `sub` with these arguments, and waits until it is ready.
    pub fn start(host: &Host, arguments: &str) -> Self {
        let (reader, writer) = io::pipe().unwrap();
        let subscriber = Process::spawn(host.command(&format!("sub {arguments}")).stdout(writer));
        let shared = Arc::<(Mutex<Findings>, Condvar)>::default();
        let findings = shared.clone();
        thread::spawn(move || read_lines(reader, &findings.0, &findings.1));
        Self { subscriber: subscriber.ready(), shared }
    }

    pub fn lines(&self, topic: &str) -> u64 {
        self.shared.0.lock().unwrap().lines(topic)
    }

    #[track_caller]
    pub fn wait_for(&self, topic: &str, lines: u64) {
        self.shared.0.lock().unwrap().awaited = Some((topic.into(), lines));
        let findings = self.wait_until(Findings::is_news);
        let transcript = self.subscriber.transcript();
        assert!(findings.lines(topic) >= lines, "{findings:#?}\n{transcript}");
    }

    /// Asserts that exactly what was fed came, with no gap. Returns the longest silence.
    #[track_caller]
    pub fn finish(mut self, feeds: &[Fed]) -> Duration {
        feeds.iter().for_each(|fed| self.wait_for(&fed.name, fed.lines));
        let ended = self.subscriber.terminate().exits(0);
        let findings = self.wait_until(|findings| findings.ended);
        let exact = feeds.iter().all(|fed| findings.lines(&fed.name) == fed.lines);
        assert!(exact && findings.fault.is_none(), "{findings:#?}\n{ended}");
        assert!(!ended.notes().iter().any(|note| note.starts_with("gap")), "{ended}");
        findings.longest_silence
    }

    fn wait_until(&self, condition: impl Fn(&Findings) -> bool) -> Findings {
        let (findings, changed) = &*self.shared;
        let waited =
            changed.wait_timeout_while(findings.lock().unwrap(), PATIENCE, |now| !condition(now));
        waited.unwrap().0.clone()
    }
}

impl Findings {
    fn lines(&self, topic: &str) -> u64 {
        self.topics.get(topic).map_or(0, |stream| stream.lines)
    }

    fn is_news(&self) -> bool {
        let reached = |(topic, lines): &(String, u64)| self.lines(topic) >= *lines;
        self.ended || self.fault.is_some() || self.awaited.as_ref().is_some_and(reached)
    }

    fn check(&mut self, line: &str) {
        let now = Instant::now();
        let mut words = line.splitn(3, ' ');
        let topic = words.next().unwrap_or_default();
        let stream =
            self.topics.entry(topic.into()).or_insert(Stream { lines: 0, last_arrival: now });
        if words.next().and_then(|number| number.parse().ok()) != Some(stream.lines) {
            self.fault.get_or_insert_with(|| format!("{line:.40} in place of {}", stream.lines));
            return;
        }
        self.longest_silence = self.longest_silence.max(now - stream.last_arrival);
        *stream = Stream { lines: stream.lines + 1, last_arrival: now };
    }
}

fn read_lines(output: PipeReader, findings: &Mutex<Findings>, changed: &Condvar) {
    for line in BufReader::with_capacity(64 * 1024, output).split(b'\n').map_while(Result::ok) {
        let mut findings = findings.lock().unwrap();
        findings.check(&String::from_utf8_lossy(&line));
        if findings.is_news() {
            changed.notify_all();
        }
    }
    findings.lock().unwrap().ended = true;
    changed.notify_all();
}
