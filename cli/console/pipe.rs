//! What can be known of the reader of standard output: whether it has gone, and what it has read.

use std::{
    fs::File,
    io::{self, Read, Write},
    time::Duration,
};

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    fs::{FileType, Mode, OFlags, fstat, open},
    io::{ioctl_fionread, retry_on_intr},
};

/// No event tells that a pipe is empty, so it is polled, at pauses that double between these.
const SHORTEST_PAUSE: Duration = Duration::from_micros(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(20);

/// Whether the reader has gone within `patience`. With `None` it blocks until then.
pub fn closes_within(patience: Option<Duration>) -> bool {
    let stdout = io::stdout();
    let mut watched = [PollFd::new(&stdout, PollFlags::empty())];
    let patience = patience.and_then(|patience| Timespec::try_from(patience).ok());
    retry_on_intr(|| poll(&mut watched, patience.as_ref())).is_ok()
        && watched[0].revents().intersects(PollFlags::ERR | PollFlags::HUP)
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

    /// Blocks until the reader has read `job`, which was the last thing written. Returns false if the
    /// reader has gone without it, or if `is_stopping` and the job could be taken back.
    pub fn wait_until_read(self, job: &[u8], is_stopping: impl Fn() -> bool) -> bool {
        let mut pause = SHORTEST_PAUSE;
        while self.unread() > 0 {
            if closes_within(Some(pause)) {
                return self.unread() == 0;
            }
            if is_stopping() && self.take_back(job).unwrap_or(false) {
                return false;
            }
            pause = LONGEST_PAUSE.min(pause * 2);
        }
        true
    }

    /// Reads `job` out of the pipe if its reader has not begun it. Otherwise the reader would do the
    /// job later, although it has gone to another worker. Only Linux can reopen a pipe for reading.
    fn take_back(self, job: &[u8]) -> io::Result<bool> {
        if self.unread() != job.len() as u64 {
            return Ok(false);
        }
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let mut found = vec![0; job.len()];
        let size = File::from(open("/proc/self/fd/1", flags, Mode::empty())?).read(&mut found)?;
        if found[..size] == *job {
            return Ok(true);
        }
        // The reader has begun since the count, and needs the rest.
        let mut stdout = io::stdout();
        stdout.write_all(&found[..size]).and_then(|()| stdout.flush()).map(|()| false)
    }
}
