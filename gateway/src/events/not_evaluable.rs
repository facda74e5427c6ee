//! Tells a client that has asked for it how often its filter was not evaluable.

use std::{
    task::{Context, Poll, ready},
    time::Duration,
};

use axum::response::sse::Event;
use tokio::time::{Interval, MissedTickBehavior, interval};

const REPORT_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct NotEvaluableReports {
    ticks: Interval,
    reported: u64,
}

impl NotEvaluableReports {
    pub fn new() -> Self {
        let mut ticks = interval(REPORT_INTERVAL);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Self { ticks, reported: 0 }
    }

    /// An event with what `total` has grown by since the last. It has no id, and is not sent again.
    pub fn poll(&mut self, cx: &mut Context<'_>, total: impl Fn() -> u64) -> Poll<Event> {
        loop {
            ready!(self.ticks.poll_tick(cx));
            let count = total().saturating_sub(self.reported);
            if count > 0 {
                self.reported += count;
                let text = format!(r#"{{"type":"not_evaluable","count":{count}}}"#);
                return Poll::Ready(Event::default().data(text));
            }
        }
    }
}
