//! A parallel map whose results keep the order of the tasks.

use std::{
    io,
    sync::{Arc, Mutex, mpsc},
    thread,
};

/// How many results of each thread may wait behind a slow task.
const AHEAD: usize = 64;

/// Takes tasks only as the results are read. Nobody waits for the threads: once the results are
/// dropped each ends after its task, or with the process. A task that panicked gives `None`.
pub fn map<T, R: Send + 'static>(
    tasks: impl Iterator<Item = T> + Send + 'static,
    threads: usize,
    work: impl Fn(T) -> R + Send + Sync + 'static,
) -> io::Result<impl Iterator<Item = Option<R>>> {
    let (queue, slots) = mpsc::sync_channel(threads * AHEAD);
    let shared = Arc::new((Mutex::new(tasks), work));
    for _ in 0..threads {
        let (shared, queue) = (shared.clone(), queue.clone());
        thread::Builder::new().spawn(move || {
            let (tasks, work) = &*shared;
            // A task is taken and its slot queued under one lock, which is what keeps the order.
            let take = || {
                let mut tasks = tasks.lock().ok()?;
                let (task, (result, slot)) = (tasks.next()?, mpsc::sync_channel(1));
                queue.send(slot).ok().map(|()| (task, result))
            };
            while let Some((task, result)) = take() {
                let _ = result.send(work(task));
            }
        })?;
    }
    Ok(slots.into_iter().map(|slot| slot.recv().ok()))
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;

    #[test]
    fn a_slow_task_keeps_its_place_among_endless_ones() {
        // The first task cannot end before the other thread has finished nine.
        let meeting = Barrier::new(2);
        let work = move |task: u64| {
            if task == 0 || task == 10 {
                meeting.wait();
            }
            task
        };
        assert!(map(0.., 2, work).unwrap().take(1000).eq((0..1000).map(Some)));
    }
}
