//! Accepts connections even when the process has run out of file descriptors.
//!
//! A few descriptors are held in reserve. When no other is left, one is closed to accept a connection,
//! so that its client can be told why it is refused.

use std::{io, time::Duration};

use rootcast_clock::Instant;
use rustix::{
    io::Errno,
    process::{Resource, getrlimit},
};
use socket2::{SockRef, Socket};
use tokio::net::{TcpListener, TcpStream};

const RESERVE: usize = 16;
/// How soon to try again when the reserve is used up too.
const RETRY_INTERVAL: Duration = Duration::from_millis(20);
const WARNING_INTERVAL: Duration = Duration::from_secs(60);

pub(crate) struct Acceptor {
    listener: TcpListener,
    reserve: Vec<Socket>,
    warned_at: Option<Instant>,
}

impl Acceptor {
    pub fn new(listener: TcpListener) -> Self {
        let mut acceptor = Self { listener, reserve: Vec::new(), warned_at: None };
        // A shortage at the start is reported with the first connection.
        let _ = acceptor.refill();
        acceptor
    }

    /// The next connection and, if it has taken a descriptor of the reserve, why it must be refused.
    pub async fn accept(&mut self) -> (TcpStream, Option<String>) {
        loop {
            match self.listener.accept().await {
                Ok((stream, _)) => {
                    let shortage = self.refill().err().and_then(|error| shortage(&error));
                    shortage.iter().for_each(|why| self.warn(why));
                    return (stream, shortage);
                }
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                Err(error) => match shortage(&error) {
                    Some(_) if self.reserve.pop().is_some() => {}
                    why => {
                        self.warn(
                            &why.unwrap_or_else(|| format!("the gateway cannot accept: {error}")),
                        );
                        tokio::time::sleep(RETRY_INTERVAL).await;
                    }
                },
            }
        }
    }

    fn refill(&mut self) -> io::Result<()> {
        while self.reserve.len() < RESERVE {
            self.reserve.push(SockRef::from(&self.listener).try_clone()?);
        }
        Ok(())
    }

    fn warn(&mut self, why: &str) {
        if self.warned_at.is_none_or(|at| at.elapsed() >= WARNING_INTERVAL) {
            self.warned_at = Some(Instant::now());
            tracing::warn!("{why}; new connections are refused");
        }
    }
}

/// Names the limit, if the error is a lack of descriptors.
fn shortage(error: &io::Error) -> Option<String> {
    let limit = match Errno::from_io_error(error)? {
        Errno::MFILE => {
            let count = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
            format!("its limit of {count} open files (ulimit -n, RLIMIT_NOFILE)")
        }
        Errno::NFILE => "the system's limit on open files".into(),
        _ => return None,
    };
    Some(format!("the gateway is out of file descriptors, at {limit}"))
}
