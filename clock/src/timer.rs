//! Timers. Each is a tokio timer that is set a short way ahead, again and again, until the clock has
//! reached the deadline. So it never fires early, and after a suspension at most that much late.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use tokio::task::coop;

use crate::Instant;

/// The longest that a timer waits without reading the clock.
const CHECK_INTERVAL: Duration = Duration::from_millis(250);

/// The future of [`sleep`] and [`sleep_until`].
#[derive(Debug)]
#[must_use = "futures do nothing unless they are awaited"]
pub struct Sleep {
    deadline: Instant,
    next_check: Pin<Box<tokio::time::Sleep>>,
}

/// The error of a [`timeout`] whose deadline came first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the deadline has passed")]
pub struct Elapsed;

/// Waits for `duration`. As with tokio's, it must be made inside a runtime.
pub fn sleep(duration: Duration) -> Sleep {
    sleep_until(Instant::now() + duration)
}

/// Waits until `deadline`. As with tokio's, it must be made inside a runtime.
pub fn sleep_until(deadline: Instant) -> Sleep {
    Sleep { deadline, next_check: Box::pin(tokio::time::sleep_until(next_check(deadline))) }
}

/// Runs `future` for at most `duration`, counted from this call.
pub fn timeout<F: IntoFuture>(
    duration: Duration,
    future: F,
) -> impl Future<Output = Result<F::Output, Elapsed>> {
    timeout_at(Instant::now() + duration, future)
}

/// Runs `future` until `deadline`. A future that is ready wins, even after the deadline.
pub async fn timeout_at<F: IntoFuture>(deadline: Instant, future: F) -> Result<F::Output, Elapsed> {
    tokio::select! {
        biased;
        output = future => Ok(output),
        // Unconstrained, or a future that always uses up the task's budget would never time out.
        () = coop::unconstrained(async { sleep_until(deadline).await }) => Err(Elapsed),
    }
}

fn next_check(deadline: Instant) -> tokio::time::Instant {
    tokio::time::Instant::now() + (deadline - Instant::now()).min(CHECK_INTERVAL)
}

impl Sleep {
    /// When it fires.
    pub fn deadline(&self) -> Instant {
        self.deadline
    }

    /// Sets a new deadline, whether or not the old one has passed.
    pub fn reset(&mut self, deadline: Instant) {
        self.deadline = deadline;
        self.next_check.as_mut().reset(next_check(deadline));
    }
}

impl Future for Sleep {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        let deadline = self.deadline;
        while Instant::now() < deadline {
            ready!(self.next_check.as_mut().poll(context));
            self.reset(deadline);
        }
        // A loop over deadlines that have passed must still let other tasks run.
        ready!(coop::poll_proceed(context)).made_progress();
        Poll::Ready(())
    }
}

#[cfg(test)]
mod tests {
    use std::future::{pending, ready};

    use super::*;

    #[tokio::test]
    async fn a_sleep_of_several_checks_does_not_end_early() {
        let deadline = Instant::now() + CHECK_INTERVAL * 2;
        sleep_until(deadline).await;
        assert!(Instant::now() >= deadline);
    }

    #[tokio::test]
    async fn a_sleep_ends_when_the_clock_jumps_past_its_deadline() {
        let mut timer = sleep(Duration::MAX);
        let jumped = std::future::poll_fn(|context| {
            let poll = Pin::new(&mut timer).poll(context);
            // As after a suspension: the deadline has passed, and tokio's timer was not told.
            timer.deadline = Instant::now();
            poll
        });
        tokio::time::timeout(Duration::from_secs(20), jumped).await.unwrap();
    }

    #[tokio::test]
    async fn a_timeout_prefers_a_future_that_is_ready() {
        assert_eq!(timeout(Duration::ZERO, ready(7)).await, Ok(7));
        assert_eq!(timeout(Duration::ZERO, pending::<()>()).await, Err(Elapsed));
    }

    #[tokio::test]
    async fn a_future_that_is_always_busy_times_out() {
        let busy = async {
            loop {
                coop::consume_budget().await;
            }
        };
        assert!(timeout(Duration::from_millis(1), busy).await.is_err());
    }
}
