//! Logs how many tasks the runtime holds: the one kind of leak that the system's tools do not show.

use std::time::Duration;

use tokio::{runtime::Handle, time::sleep};
use tracing::Level;

const INTERVAL: Duration = Duration::from_secs(2);

/// Costs nothing unless `RUST_LOG` includes `rootcast::tasks=debug`.
pub fn log_if_asked() {
    if tracing::enabled!(Level::DEBUG) {
        tokio::spawn(async {
            loop {
                tracing::debug!("{} tasks", Handle::current().metrics().num_alive_tasks());
                sleep(INTERVAL).await;
            }
        });
    }
}
