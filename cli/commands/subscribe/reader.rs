//! The three ways in which `sub` reads its subscriptions, each until a stop or until `--count`.

use futures_util::{
    StreamExt,
    stream::{FuturesUnordered, SelectAll},
};
use rootcast::{Event, Message, Subscription};

use super::not_evaluable::NotEvaluableReporter;
use crate::{
    console::Console,
    failure::{Failure, printable},
    records::OutputRecord,
    stop::Stop,
    worker::Worker,
};

pub struct SubscriptionReader<'a> {
    events: SelectAll<Subscription>,
    not_evaluable: NotEvaluableReporter,
    console: &'a mut Console,
    stop: &'a Stop,
    wanted: Option<u64>,
    /// How many messages have been printed, or jobs confirmed.
    done: u64,
}

impl<'a> SubscriptionReader<'a> {
    pub fn new(
        subscriptions: Vec<Subscription>,
        wanted: Option<u64>,
        console: &'a mut Console,
        stop: &'a Stop,
    ) -> Self {
        let not_evaluable =
            NotEvaluableReporter::of(subscriptions.iter().map(Subscription::live_filter));
        Self {
            events: subscriptions.into_iter().collect(),
            not_evaluable,
            console,
            stop,
            wanted,
            done: 0,
        }
    }

    pub async fn print_all(&mut self) -> Result<(), Failure> {
        let stop = self.stop;
        let following = async {
            while self.wants_more(0) {
                let event = self.next().await?;
                self.print(&event)?;
            }
            Ok(())
        };
        if let Some(outcome) = stop.interrupts(following).await {
            return outcome;
        }
        // Receipts already count the queued messages as delivered, so a stop must print them.
        while self.wants_more(0)
            && let Some(event) = self.events.iter_mut().find_map(Subscription::try_next)
        {
            self.print(&event)?;
        }
        Ok(())
    }

    /// Takes one job at a time, and confirms it once it is delivered. The rest can go to others of
    /// the group meanwhile.
    pub async fn print_jobs(&mut self, json: bool) -> Result<(), Failure> {
        while self.wants_more(0)
            && let Some(job) = self.stop.interrupts(self.next_job()).await.transpose()?
        {
            if self.console.deliver(line(&job, json)).await {
                job.confirm();
                self.done += 1;
            }
        }
        Ok(())
    }

    /// Runs the worker's command for each job. None is running when this returns.
    pub async fn run_jobs(&mut self, worker: &Worker, json: bool) -> Result<(), Failure> {
        let (stop, mut running) = (self.stop, FuturesUnordered::new());
        let outcome = loop {
            if !self.wants_more(0) {
                break Ok(());
            }
            // Work is taken only when it can run, so that the rest stays available to the queue group.
            let has_capacity = running.len() < worker.concurrency && self.wants_more(running.len());
            tokio::select! {
                biased;
                () = stop.requested() => break Ok(()),
                Some(result) = running.next() => self.count(result),
                job = async { worker.ready().await; self.next_job().await }, if has_capacity => {
                    match job {
                        Ok(job) => running.push(run(worker, job, json)),
                        Err(failure) => break Err(failure),
                    }
                }
            }
        };
        self.unsubscribe();
        while let Some(result) = running.next().await {
            self.count(result);
        }
        outcome
    }

    /// Queued jobs that have not started return to their queue group.
    pub fn unsubscribe(&mut self) {
        self.not_evaluable.report(self.console);
        self.events.clear();
    }

    fn count(&mut self, result: Result<(), String>) {
        match result {
            Ok(()) => self.done += 1,
            Err(note) => self.console.note(printable(&note)),
        }
    }

    /// Prints any other event that comes first. Cancel-safe.
    async fn next_job(&mut self) -> Result<Message, Failure> {
        loop {
            match self.next().await? {
                Event::Message(job) => return Ok(job),
                event => self.print(&event)?,
            }
        }
    }

    /// Cancel-safe.
    async fn next(&mut self) -> Result<Event, rootcast::Error> {
        loop {
            tokio::select! {
                biased;
                event = self.console.next_to_print(&mut self.events) => {
                    return event.ok_or(rootcast::Error::ShutDown);
                }
                () = self.not_evaluable.report_due() => self.not_evaluable.report(self.console),
            }
        }
    }

    fn wants_more(&self, running: usize) -> bool {
        self.wanted.is_none_or(|wanted| self.done + (running as u64) < wanted)
    }

    fn print(&mut self, event: &Event) -> Result<(), Failure> {
        match event {
            Event::Message(message) => {
                self.console.print(&OutputRecord::Message(message));
                self.done += 1;
            }
            Event::Gap(gap) => {
                self.console.print(&OutputRecord::Gap(gap));
                if let Some(wanted) = self.wanted {
                    let message = format!("met a gap after {} of {wanted} messages", self.done);
                    return Err(Failure::Unconfirmed(message));
                }
            }
            Event::Detached => self.console.print(&OutputRecord::Detached),
            Event::Attached => self.console.print(&OutputRecord::Attached),
            _ => {}
        }
        Ok(())
    }
}

/// The message as `sub` prints it.
fn line(job: &Message, json: bool) -> Vec<u8> {
    let mut line = Vec::new();
    OutputRecord::Message(job).write(json, &mut line);
    line
}

/// Runs one job. An error is the note to print for it.
async fn run(worker: &Worker, job: Message, json: bool) -> Result<(), String> {
    let outcome = match json {
        true => worker.run(&line(&job, true)).await,
        false => worker.run(job.payload()).await,
    };
    match &outcome {
        Ok(()) => job.confirm(),
        Err(_) => {
            worker.back_off();
            job.retry();
        }
    }
    outcome.map_err(|error| format!("failed topic={}: {error}", job.topic()))
}
