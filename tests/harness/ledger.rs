//! A `sub --json` process, whose output goes into a [`Book`] as it comes.

use std::{
    io::{self, BufRead, BufReader, PipeReader},
    sync::{Arc, Condvar, Mutex},
    thread,
};

use super::{Book, Fed, Feed, Host, PATIENCE, Process};

pub struct Ledger {
    pub subscriber: Process,
    shared: Arc<(Mutex<Reader>, Condvar)>,
}

#[derive(Default)]
struct Reader {
    book: Book,
    paused: bool,
    ended: bool,
}

impl Ledger {
    /// Runs `sub` with these arguments.
    pub fn spawn(host: &Host, arguments: &str) -> Self {
        let (output, writer) = io::pipe().unwrap();
        let line = format!("sub --json {arguments}");
        let subscriber = Process::spawn(host.command(&line).stdout(writer));
        let shared = Arc::<(Mutex<Reader>, Condvar)>::default();
        let reader = shared.clone();
        thread::spawn(move || read_lines(output, &reader.0, &reader.1));
        Self { subscriber, shared }
    }

    /// Also waits until it is ready.
    #[track_caller]
    pub fn start(host: &Host, arguments: &str) -> Self {
        let ledger = Self::spawn(host, arguments);
        ledger.subscriber.wait_for_note("ready ");
        ledger
    }

    /// What has come so far. Fails if it has broken a promise.
    #[track_caller]
    pub fn book(&self) -> Book {
        self.wait_until("nothing", |_| true)
    }

    /// Stops or resumes reading the process's output.
    pub fn pause(&self, paused: bool) {
        self.shared.0.lock().unwrap().paused = paused;
        self.shared.1.notify_all();
    }

    #[track_caller]
    pub fn wait_until(&self, what: &str, condition: impl Fn(&Book) -> bool) -> Book {
        let book = self.wait(|now| now.book.fault.is_some() || condition(&now.book));
        assert!(book.fault.is_none(), "{book:#?}\n{}", self.subscriber.transcript());
        let met = condition(&book);
        assert!(met, "waited in vain for {what}\n{book:#?}\n{}", self.subscriber.transcript());
        book
    }

    /// Waits for a line that has not been fed yet, and so for all before it.
    #[track_caller]
    pub fn catch_up(&self, feed: &Feed) -> Book {
        self.wait_for(&feed.name, feed.lines() + 1)
    }

    #[track_caller]
    pub fn wait_for(&self, name: &str, lines: u64) -> Book {
        self.wait_until(&format!("{lines} lines of {name}"), |book| book.next(name) >= lines)
    }

    /// Waits for the last line of each feed, and ends the process. Nothing more may have come.
    #[track_caller]
    pub fn close(mut self, feeds: &[Fed]) -> Book {
        for fed in feeds {
            self.wait_for(&fed.name, fed.lines);
        }
        self.subscriber.terminate().exits(0);
        self.wait(|now| now.ended);
        let book = self.book();
        assert!(feeds.iter().all(|fed| book.next(&fed.name) == fed.lines), "{book:#?}");
        book
    }

    /// As [`close`](Self::close), and asserts that every line came, with no gap.
    #[track_caller]
    pub fn close_whole(self, feeds: &[Fed]) -> Book {
        let book = self.close(feeds);
        assert!(
            book.gaps().is_empty() && book.runs.values().all(|run| run.first == 0),
            "{book:#?}"
        );
        book
    }

    fn wait(&self, condition: impl Fn(&Reader) -> bool) -> Book {
        let (reader, changed) = &*self.shared;
        let waiting = |now: &mut Reader| !now.ended && !condition(now);
        let waited = changed.wait_timeout_while(reader.lock().unwrap(), PATIENCE, waiting);
        waited.unwrap().0.book.clone()
    }
}

fn read_lines(output: PipeReader, reader: &Mutex<Reader>, changed: &Condvar) {
    let (mut output, mut line) = (BufReader::with_capacity(64 * 1024, output), String::new());
    // A process that is killed may leave half a line.
    while output.read_line(&mut line).is_ok() && line.ends_with('\n') {
        let mut reader = changed.wait_while(reader.lock().unwrap(), |now| now.paused).unwrap();
        reader.book.enter(&line);
        line.clear();
        if !output.buffer().contains(&b'\n') {
            changed.notify_all();
        }
    }
    reader.lock().unwrap().ended = true;
    changed.notify_all();
}
