//! One child process: what it has printed so far, waits on that, and signals.

use std::{
    fmt,
    io::{self, PipeReader, Read, Write},
    net::{SocketAddr, UdpSocket},
    os::unix::process::ExitStatusExt,
    process::{Child, ChildStdin, Command, ExitStatus},
    sync::{Arc, Condvar, Mutex, Once, PoisonError},
    thread,
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use signal_hook::{
    consts::{SIGHUP, SIGINT},
    flag,
};

/// How long any wait may last. Only a failing test takes this long.
pub const TIMEOUT: Duration = Duration::from_secs(60);

pub struct Process {
    child: Child,
    shared: Arc<(Mutex<Transcript>, Condvar)>,
    /// Reserves the port of a crashed member. If another test's node took it, the survivors would
    /// dial that node, and the two clusters would merge.
    port: Option<UdpSocket>,
}

/// What a process printed, and how it ended.
#[derive(Clone, Default)]
pub struct Transcript {
    command: String,
    pub stdout: Vec<u8>,
    stderr: Vec<u8>,
    open_streams: usize,
    status: Option<ExitStatus>,
}

impl Process {
    /// Records whichever of the command's outputs are `Stdio::piped`.
    pub fn spawn(command: &mut Command) -> Self {
        reset_signals_of_children();
        let child = command.spawn().unwrap_or_else(|error| panic!("{command:?}: {error}"));
        let transcript = Transcript { command: format!("{command:?}"), ..Transcript::default() };
        let shared = Arc::new((Mutex::new(transcript), Condvar::new()));
        let mut process = Self { child, shared, port: None };
        if let Some(stdout) = process.child.stdout.take() {
            process.record(stdout, |transcript| &mut transcript.stdout);
        }
        if let Some(stderr) = process.child.stderr.take() {
            process.record(stderr, |transcript| &mut transcript.stderr);
        }
        process
    }

    /// Leaves standard output unrecorded, in a pipe for the test to read.
    pub fn spawn_piped(mut command: Command) -> (Self, PipeReader) {
        let (reader, writer) = io::pipe().unwrap();
        (Self::spawn(command.stdout(writer)), reader)
    }

    /// Standard output is a pipe whose reader has already closed it.
    pub fn spawn_with_closed_output(command: &mut Command) -> Self {
        let (_, writer) = io::pipe().unwrap();
        Self::spawn(command.stdout(writer))
    }

    fn record(
        &self,
        mut stream: impl Read + Send + 'static,
        into: fn(&mut Transcript) -> &mut Vec<u8>,
    ) {
        let shared = self.shared.clone();
        shared.0.lock().unwrap().open_streams += 1;
        thread::spawn(move || {
            let mut buffer = vec![0; 64 * 1024];
            while let Ok(size @ 1..) = stream.read(&mut buffer) {
                into(&mut shared.0.lock().unwrap()).extend(&buffer[..size]);
                shared.1.notify_all();
            }
            shared.0.lock().unwrap().open_streams -= 1;
            shared.1.notify_all();
        });
    }

    pub fn transcript(&self) -> Transcript {
        self.shared.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Fails as soon as the process ends without having met the condition.
    #[track_caller]
    pub fn wait_until(&self, what: &str, condition: impl Fn(&Transcript) -> bool) {
        let (transcript, changed) = &*self.shared;
        let waiting = |now: &mut Transcript| now.open_streams > 0 && !condition(now);
        drop(changed.wait_timeout_while(transcript.lock().unwrap(), TIMEOUT, waiting));
        let transcript = self.transcript();
        assert!(condition(&transcript), "waited in vain for {what}\n{transcript}");
    }

    /// Waits until `count` whole lines are on standard output.
    #[track_caller]
    pub fn wait_for_lines(&self, count: usize) {
        self.wait_until(&format!("{count} lines"), |now| {
            now.stdout.iter().filter(|&&byte| byte == b'\n').count() >= count
        });
    }

    /// Waits for a line that is exactly this object.
    #[track_caller]
    pub fn wait_for_json(&self, object: &Value) {
        self.wait_until(&object.to_string(), |now| now.json().contains(object));
    }

    /// Waits for a line on standard error that starts with `start`.
    #[track_caller]
    pub fn wait_for_note(&self, start: &str) {
        self.wait_until(start, |now| now.notes().iter().any(|note| note.starts_with(start)));
    }

    #[track_caller]
    pub fn wait_for_warning(&self, words: &str) {
        let is_it = |note: &String| note.contains(" WARN ") && note.contains(words);
        self.wait_until(words, |now| now.notes().iter().any(is_it));
    }

    /// The peers that a `node --json` has reported with this kind of event, in order.
    pub fn peers(&self, kind: &str) -> Vec<String> {
        let events = self.transcript().json().into_iter().filter(|event| event["type"] == kind);
        events.filter_map(|event| Some(event["peer"].as_str()?.to_owned())).collect()
    }

    pub fn is_ready(&self) -> bool {
        self.transcript().notes().iter().any(|note| note.starts_with("ready "))
    }

    #[track_caller]
    pub fn ready(self) -> Self {
        self.wait_for_note("ready ");
        self
    }

    pub fn id(&self) -> String {
        self.ready_field("id=")
    }

    pub fn addr(&self) -> String {
        self.ready_field("addr=")
    }

    pub fn http(&self) -> String {
        self.ready_field("http=")
    }

    fn ready_field(&self, key: &str) -> String {
        let notes = self.transcript().notes();
        let ready = notes.iter().find(|note| note.starts_with("ready ")).expect("a ready line");
        ready.split(' ').find_map(|field| field.strip_prefix(key)).expect(key).to_owned()
    }

    /// The name that its node has if it is given none.
    pub fn default_name(&self) -> String {
        let host = gethostname::gethostname().to_string_lossy().into_owned();
        format!("{host:.56}-rootcast-{}", self.pid())
    }

    /// The line in which a `node --json` reports this process as a peer, if it was given no name.
    pub fn peer_event(&self, kind: &str) -> Value {
        serde_json::json!({"type": kind, "peer": self.id(), "name": self.default_name()})
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Standard input, which closes when it is dropped.
    pub fn stdin(&mut self) -> ChildStdin {
        self.child.stdin.take().expect("standard input is taken once")
    }

    /// Writes all of standard input in the background. The process need not read it all.
    pub fn feed(mut self, input: impl Into<Vec<u8>>) -> Self {
        let (mut stdin, input) = (self.stdin(), input.into());
        thread::spawn(move || stdin.write_all(&input));
        self
    }

    #[track_caller]
    pub fn assert_running(&mut self) {
        assert_eq!(self.child.try_wait().unwrap(), None, "it has ended\n{}", self.transcript());
    }

    pub fn signal(&mut self, signal: Signal) {
        // A process that has been waited for no longer owns its id.
        self.assert_running();
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Sends SIGKILL to a process that is ready, and reserves its port.
    pub fn crash(&mut self) {
        self.signal(Signal::KILL);
        self.child.wait().unwrap();
        self.port =
            self.addr().parse::<SocketAddr>().ok().and_then(|addr| UdpSocket::bind(addr).ok());
    }

    /// Waits for the process to end by itself.
    #[track_caller]
    pub fn finish(&mut self) -> Transcript {
        self.wait_until("the process to end", |now| now.open_streams == 0);
        Transcript { status: Some(self.child.wait().unwrap()), ..self.transcript() }
    }

    #[track_caller]
    pub fn terminate(&mut self) -> Transcript {
        self.signal(Signal::TERM);
        self.finish()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Transcript {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        let status = self.status.expect("it has ended");
        assert_eq!(status.code(), Some(code), "{status}\n{self}");
        self
    }

    pub fn succeeded(&self) -> bool {
        self.status.is_some_and(|status| status.success())
    }

    /// Whether it succeeded. If not, it must have ended with this code.
    #[track_caller]
    pub fn succeeded_or_exits(self, code: i32) -> bool {
        let has_succeeded = self.succeeded();
        self.exits(if has_succeeded { 0 } else { code });
        has_succeeded
    }

    #[track_caller]
    pub fn dies_by(self, signal: Signal) -> Self {
        let status = self.status.expect("it has ended");
        assert_eq!(status.signal(), Some(signal.as_raw()), "{status}\n{self}");
        self
    }

    /// Asserts the exit code, and that standard error ends in one error line with `words` in it.
    #[track_caller]
    pub fn fails(self, code: i32, words: &str) -> Self {
        let last = self.notes().pop().unwrap_or_default();
        assert!(
            last.starts_with("error: ") && last.contains(words),
            "no error with {words:?}\n{self}"
        );
        self.exits(code)
    }

    /// As [`fails`](Self::fails) with code 2, and asserts that nothing else was printed.
    #[track_caller]
    pub fn refused(self, words: &str) {
        let ended = self.fails(2, words);
        assert_eq!((ended.notes().len(), ended.text()), (1, String::new()), "{ended}");
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.stdout).into_owned()
    }

    /// The whole lines on standard output, each of which must be JSON.
    pub fn json(&self) -> Vec<Value> {
        let parse = |line: &String| serde_json::from_str(line).expect(line);
        whole_lines(&self.stdout).iter().map(parse).collect()
    }

    /// The whole lines on standard error.
    pub fn notes(&self) -> Vec<String> {
        whole_lines(&self.stderr)
    }
}

/// Under `nohup`, or in the background of a script, children would inherit SIGHUP or SIGINT as ignored.
/// A signal that this process handles has its default action in them.
fn reset_signals_of_children() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        flag::register(SIGHUP, Arc::default()).unwrap();
        flag::register_conditional_default(SIGINT, Arc::new(true.into())).unwrap();
    });
}

fn whole_lines(bytes: &[u8]) -> Vec<String> {
    let text = String::from_utf8_lossy(bytes);
    text.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n')).map(Into::into).collect()
}

impl fmt::Display for Transcript {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.command)?;
        for (name, bytes) in [("stdout", &self.stdout), ("stderr", &self.stderr)] {
            let tail = String::from_utf8_lossy(&bytes[bytes.len().saturating_sub(2000)..]);
            writeln!(f, "--- end of {name} ({} bytes)\n{tail}", bytes.len())?;
        }
        Ok(())
    }
}
