//! The request that a command should leave its cluster and end, and the signals that make it.
//! SIGHUP may ask for a reload in its place.
//!
//! A second signal does not hurry the leave, because `timeout` and some supervisors send each
//! signal twice: to the process and to its group.

use std::{
    ffi::c_int,
    fs, io,
    process::{self, Command, ExitCode},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use signal_hook::{
    consts::{SIGHUP, SIGINT, SIGTERM},
    flag,
    low_level::emulate_default_handler,
};
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::Notify,
};
use tokio_util::sync::CancellationToken;

/// The request to leave. Once made, it stays made.
#[derive(Clone, Default)]
pub struct Stop {
    token: CancellationToken,
    /// The number of the last signal, or 0. The handler itself sets it, so it is never late.
    signal: Arc<AtomicUsize>,
    reload: Arc<Notify>,
}

impl Stop {
    /// Takes over SIGINT and SIGTERM, and SIGHUP unless that was inherited as ignored.
    pub fn on_signals(hangup_reloads: bool) -> io::Result<Self> {
        let stop = Self::default();
        for number in [SIGINT, SIGTERM].into_iter().chain((!ignores_hangup()).then_some(SIGHUP)) {
            let (mut signal, token) = (signal(SignalKind::from_raw(number))?, stop.token.clone());
            if number == SIGHUP && hangup_reloads {
                let reload = stop.reload.clone();
                tokio::spawn(async move {
                    while signal.recv().await.is_some() {
                        reload.notify_one();
                    }
                });
                continue;
            }
            flag::register_usize(number, stop.signal.clone(), number as usize)?;
            tokio::spawn(async move {
                signal.recv().await;
                token.cancel();
            });
        }
        Ok(stop)
    }

    pub fn request(&self) {
        self.token.cancel();
    }

    pub fn is_requested(&self) -> bool {
        self.token.is_cancelled()
    }

    pub async fn requested(&self) {
        self.token.cancelled().await;
    }

    /// Waits for the next request to reload. One that came meanwhile is kept.
    pub async fn reload_requested(&self) {
        self.reload.notified().await;
    }

    /// Waits for the request, and then for `stop_timeout` more.
    pub async fn requested_and_waited(&self, stop_timeout: Duration) {
        self.requested().await;
        rootcast_clock::sleep(stop_timeout).await;
    }

    /// Runs `work` to its end, unless the request comes first.
    pub async fn interrupts<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        self.token.run_until_cancelled(work).await
    }

    /// If a signal has come, ends the process as that signal does by default. A shell ends its
    /// script only if the command died by the signal, and not for any exit code.
    ///
    /// The first process of a container cannot kill itself, so it gets the code that a shell reports.
    pub fn die_if_signalled(&self) -> Option<ExitCode> {
        let number = Some(self.signal.load(SeqCst)).filter(|number| *number != 0)?;
        if process::id() != 1 {
            let _ = emulate_default_handler(number as c_int);
        }
        Some(ExitCode::from(128 + number as u8))
    }
}

/// Whether SIGHUP is ignored, as `nohup` leaves it. `sigaction` would tell, but needs `unsafe`.
fn ignores_hangup() -> bool {
    if cfg!(target_os = "linux") {
        let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
        let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
        mask.and_then(|mask| u128::from_str_radix(mask.trim(), 16).ok())
            .is_some_and(|mask| mask & 1 << (SIGHUP - 1) != 0)
    } else {
        // A child inherits the ignoring, and so survives the signal.
        Command::new("sh").args(["-c", "kill -HUP $$"]).status().is_ok_and(|it| it.success())
    }
}
