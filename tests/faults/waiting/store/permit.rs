//! Limits how many of these tests run at once. Together their replicas would starve each other of two cores.

use std::sync::{Condvar, Mutex};

const MAX_RUNNING: usize = 6;

static RUNNING: Mutex<usize> = Mutex::new(0);
static ONE_ENDED: Condvar = Condvar::new();

pub struct RunPermit(());

impl RunPermit {
    pub fn acquire() -> Self {
        *ONE_ENDED.wait_while(RUNNING.lock().unwrap(), |count| *count >= MAX_RUNNING).unwrap() += 1;
        Self(())
    }
}

impl Drop for RunPermit {
    fn drop(&mut self) {
        *RUNNING.lock().unwrap() -= 1;
        ONE_ENDED.notify_one();
    }
}
