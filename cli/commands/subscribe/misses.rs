//! Tells of the messages for which `--filter` was not evaluable: of the first, of each tenfold rise,
//! and of the total at the end.

use std::{future::pending, time::Duration};

use rootcast::Filter;
use tokio::time::{Interval, MissedTickBehavior, interval};

use crate::console::Console;

const INTERVAL: Duration = Duration::from_millis(500);

pub struct Misses {
    filters: Vec<Filter>,
    ticks: Interval,
    told: u64,
}

impl Misses {
    pub fn of(filters: impl IntoIterator<Item = Filter>) -> Self {
        let filters = filters.into_iter().filter(|it| !it.constraints().is_empty()).collect();
        let mut ticks = interval(INTERVAL);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Self { filters, ticks, told: 0 }
    }

    /// Waits until there is something to tell. Cancel-safe.
    pub async fn risen(&mut self) {
        if self.filters.is_empty() {
            return pending().await;
        }
        loop {
            self.ticks.tick().await;
            if self.count() >= self.told.saturating_mul(10).max(1) {
                return;
            }
        }
    }

    /// Says nothing if the count is as last told.
    pub fn tell(&mut self, console: &mut Console) {
        let count = self.count();
        if count > self.told {
            self.told = count;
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
