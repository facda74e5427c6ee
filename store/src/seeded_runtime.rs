//! For tests: openraft's tokio runtime, but with election timeouts that follow from a seed.

use std::{cell::Cell, time::Duration};

use openraft::{AsyncRuntime, TokioRuntime};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

thread_local! {
    /// `None` on a thread that runs no simulation.
    static NEXT_SEED: Cell<Option<u64>> = const { Cell::new(None) };
}

#[derive(Debug)]
pub struct SeededRuntime(TokioRuntime);

impl SeededRuntime {
    pub fn seed_this_thread(seed: u64) {
        NEXT_SEED.set(Some(seed));
    }
}

impl AsyncRuntime for SeededRuntime {
    type JoinError = <TokioRuntime as AsyncRuntime>::JoinError;
    type JoinHandle<T: Send + 'static> = <TokioRuntime as AsyncRuntime>::JoinHandle<T>;
    type Sleep = <TokioRuntime as AsyncRuntime>::Sleep;
    type Instant = <TokioRuntime as AsyncRuntime>::Instant;
    type TimeoutError = <TokioRuntime as AsyncRuntime>::TimeoutError;
    type Timeout<R, T: Future<Output = R> + Send> = <TokioRuntime as AsyncRuntime>::Timeout<R, T>;
    type ThreadLocalRng = ChaCha8Rng;
    type Mpsc = <TokioRuntime as AsyncRuntime>::Mpsc;
    type Watch = <TokioRuntime as AsyncRuntime>::Watch;
    type Oneshot = <TokioRuntime as AsyncRuntime>::Oneshot;
    type Mutex<T: Send + 'static> = <TokioRuntime as AsyncRuntime>::Mutex<T>;

    fn thread_rng() -> ChaCha8Rng {
        let seed = NEXT_SEED.replace(NEXT_SEED.get().map(|seed| seed.wrapping_add(1)));
        ChaCha8Rng::seed_from_u64(seed.unwrap_or_else(crate::platform::random))
    }

    fn spawn<T: Future<Output: Send> + Send + 'static>(future: T) -> Self::JoinHandle<T::Output> {
        TokioRuntime::spawn(future)
    }

    fn sleep(duration: Duration) -> Self::Sleep {
        TokioRuntime::sleep(duration)
    }

    fn sleep_until(deadline: Self::Instant) -> Self::Sleep {
        TokioRuntime::sleep_until(deadline)
    }

    fn timeout<R, F: Future<Output = R> + Send>(limit: Duration, work: F) -> Self::Timeout<R, F> {
        TokioRuntime::timeout(limit, work)
    }

    fn timeout_at<R, F: Future<Output = R> + Send>(
        deadline: Self::Instant,
        work: F,
    ) -> Self::Timeout<R, F> {
        TokioRuntime::timeout_at(deadline, work)
    }

    fn is_panic(error: &Self::JoinError) -> bool {
        TokioRuntime::is_panic(error)
    }

    fn new(threads: usize) -> Self {
        Self(TokioRuntime::new(threads))
    }

    fn block_on<F: Future<Output = T>, T>(&mut self, future: F) -> T {
        self.0.block_on(future)
    }
}
