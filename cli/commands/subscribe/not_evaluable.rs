//! Reports how many messages `--filter` was not evaluable for: at the first, at each tenfold rise,
//! and at the end.

use std::{future::pending, time::Duration};

use rootcast::Filter;
use tokio::time::{Interval, MissedTickBehavior, interval};

use crate::console::Console;

const INTERVAL: Duration = Duration::from_millis(500);

pub struct NotEvaluableReporter {
    filters: Vec<Filter>,
    ticks: Interval,
    reported: u64,
}

impl NotEvaluableReporter {
    pub fn of(filters: impl IntoIterator<Item = Filter>) -> Self {
        let filters = filters.into_iter().filter(|it| !it.constraints().is_empty()).collect();
        let mut ticks = interval(INTERVAL);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Self { filters, ticks, reported: 0 }
    }

    /// Waits until there is something to report. Cancel-safe.
    pub async fn report_due(&mut self) {
        if self.filters.is_empty() {
            return pending().await;
        }
        loop {
            self.ticks.tick().await;
            if self.count() >= self.reported.saturating_mul(10).max(1) {
                return;
            }
        }
    }

    /// Prints nothing if the count has not risen since the last report.
    pub fn report(&mut self, console: &mut Console) {
        let count = self.count();
        if count > self.reported {
            self.reported = count;
            console.note(format!(
                "not evaluable: {count} so far; --filter drops a message if a field is missing or \
                 of another type, or the body is no JSON"
            ));
        }
    }

    fn count(&self) -> u64 {
        self.filters.iter().map(Filter::not_evaluable).fold(0, u64::saturating_add)
    }
}
