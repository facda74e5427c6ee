//! Observes the reader of standard output: whether it has closed the pipe, and how much it has read.

use std::{
    fs::File,
    io::{self, ErrorKind, Read, Write},
    iter,
    time::Duration,
};

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    fs::{FileType, FlockOperation, Mode, OFlags, fcntl_lock, fstat, open},
    io::{Errno, ioctl_fionread, retry_on_intr, write},
    pipe::PIPE_BUF,
};

const CLOSED: PollFlags = PollFlags::ERR.union(PollFlags::HUP);
/// No event signals that a pipe is empty, so it is polled, at pauses that double between these.
const SHORTEST_PAUSE: Duration = Duration::from_micros(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(20);

/// Whether the reader has gone within `timeout`. With `None` it blocks until then.
pub fn closes_within(timeout: Option<Duration>) -> bool {
    wait_for(PollFlags::empty(), timeout).intersects(CLOSED)
}

/// Polls standard output until it has one of the `wanted` events or is closed, and returns its events.
fn wait_for(wanted: PollFlags, timeout: Option<Duration>) -> PollFlags {
    let stdout = io::stdout();
    let mut watched = [PollFd::new(&stdout, wanted)];
    let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
    let polled = retry_on_intr(|| poll(&mut watched, timeout.as_ref()));
    polled.map_or(PollFlags::empty(), |_| watched[0].revents())
}

fn pauses() -> impl Iterator<Item = Duration> {
    iter::successors(Some(SHORTEST_PAUSE), |pause| Some(LONGEST_PAUSE.min(*pause * 2)))
}

/// Standard output, if that is a pipe.
#[derive(Clone, Copy)]
pub struct Pipe(());

impl Pipe {
    pub fn of_stdout() -> Option<Self> {
        let kind = FileType::from_raw_mode(fstat(io::stdout()).ok()?.st_mode);
        (kind == FileType::Fifo).then_some(Self(()))
    }

    /// How many bytes have been written and not yet read.
    pub fn unread(self) -> u64 {
        ioctl_fionread(io::stdout()).unwrap_or(0)
    }

    /// Writes a job, and blocks until it is read. Fails if the reader has gone without it, or if
    /// `is_stopping` and the reader has not begun it. `on_write` gets each write's size.
    pub fn deliver(
        self,
        job: &[u8],
        is_stopping: impl Fn() -> bool,
        on_write: impl Fn(usize),
    ) -> io::Result<()> {
        let _lock = self.wait_for_lock(&is_stopping)?;
        let (mut written, mut pauses) = (0, pauses());
        loop {
            let rest = &job[written..];
            let state = match rest {
                [] => wait_for(PollFlags::empty(), pauses.next()),
                _ => wait_for(PollFlags::OUT, Some(LONGEST_PAUSE)),
            };
            if rest.is_empty() && self.unread() == 0 {
                return Ok(());
            } else if state.intersects(CLOSED) || is_stopping() && self.take_back(&job[..written]) {
                return Err(ErrorKind::BrokenPipe.into());
            } else if state.contains(PollFlags::OUT) {
                // A pipe that has room takes this much without blocking.
                let size =
                    retry_on_intr(|| write(io::stdout(), &rest[..rest.len().min(PIPE_BUF)]))?;
                written += size;
                on_write(size);
            }
        }
    }

    /// Waits until the pipe is empty and no other worker that shares it is delivering. Otherwise the
    /// count of unread bytes would include theirs. If the system cannot lock a pipe, the lock is skipped.
    fn wait_for_lock(self, is_stopping: impl Fn() -> bool) -> io::Result<PipeLock> {
        let mut pauses = pauses();
        loop {
            let locking = fcntl_lock(io::stdout(), FlockOperation::NonBlockingLockExclusive);
            let lock = (!matches!(locking, Err(Errno::AGAIN | Errno::ACCESS))).then(|| PipeLock);
            if let Some(lock) = lock.filter(|_| self.unread() == 0) {
                return Ok(lock);
            } else if closes_within(pauses.next()) || is_stopping() {
                return Err(ErrorKind::BrokenPipe.into());
            }
        }
    }

    /// Reads what was `written` of a job out of the pipe, if its reader has not begun it. Otherwise the
    /// reader would do the job later, although it has gone to another worker.
    fn take_back(self, written: &[u8]) -> bool {
        if self.unread() != written.len() as u64 {
            return false;
        }
        // Only Linux can reopen a pipe for reading.
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let reader = open("/proc/self/fd/1", flags, Mode::empty()).map(File::from);
        let mut found = vec![0; written.len()];
        let size = reader.map_or(0, |mut reader| reader.read(&mut found).unwrap_or(0));
        if found[..size] != *written {
            // The reader has begun since the count, and needs the rest.
            let mut stdout = io::stdout();
            let _ = stdout.write_all(&found[..size]).and_then(|()| stdout.flush());
        }
        found[..size] == *written
    }
}

/// This process's lock on the pipe.
struct PipeLock;

impl Drop for PipeLock {
    fn drop(&mut self) {
        let _ = fcntl_lock(io::stdout(), FlockOperation::NonBlockingUnlock);
    }
}
