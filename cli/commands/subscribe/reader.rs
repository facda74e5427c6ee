//! The three ways in which `sub` reads its subscriptions, each until a stop or until `--count`.

use futures_util::stream::SelectAll;
use rootcast::{Event, Message, Subscription};

use super::not_evaluable::NotEvaluableReporter;
use crate::{
    commands::{
        count::MessageCount,
        job_loop::{JobSource, run_jobs},
    },
    console::Console,
    failure::Failure,
    records::OutputRecord,
    stop::Stop,
    worker::Worker,
};

pub struct SubscriptionReader<'a> {
    events: SelectAll<Subscription>,
    not_evaluable: NotEvaluableReporter,
    console: &'a mut Console,
    stop: &'a Stop,
    count: MessageCount,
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
            count: MessageCount::up_to(wanted),
        }
    }

    pub async fn print_all(&mut self) -> Result<(), Failure> {
        let stop = self.stop;
        let following = async {
            while self.count.wants_more(0) {
                let event = self.next().await?;
                self.print(&event)?;
            }
            Ok(())
        };
        if let Some(outcome) = stop.interrupts(following).await {
            return outcome;
        }
        // Receipts already count the queued messages as delivered, so a stop must print them.
        while self.count.wants_more(0)
            && let Some(event) = self.events.iter_mut().find_map(Subscription::try_next)
        {
            self.print(&event)?;
        }
        Ok(())
    }

    /// Takes one job at a time, and confirms it once it is delivered. The rest can go to others of
    /// the group meanwhile.
    pub async fn print_jobs(&mut self, json: bool) -> Result<(), Failure> {
        while self.count.wants_more(0)
            && let Some(job) = self.stop.interrupts(self.next_job()).await.transpose()?
        {
            if self.console.deliver(OutputRecord::Message(&job).to_line(json)).await {
                job.confirm();
                self.count.add_one();
            }
        }
        Ok(())
    }

    /// Runs the worker's command for each job. None is running when this returns.
    pub async fn run_jobs(&mut self, worker: &Worker, json: bool) -> Result<(), Failure> {
        let stop = self.stop;
        run_jobs(self, worker, stop, async |job| run(worker, job, json).await).await
    }

    /// Queued jobs that have not started return to their queue group.
    pub fn unsubscribe(&mut self) {
        self.not_evaluable.report(self.console);
        self.events.clear();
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

    fn print(&mut self, event: &Event) -> Result<(), Failure> {
        match event {
            Event::Message(message) => {
                self.console.print(&OutputRecord::Message(message));
                self.count.add_one();
            }
            Event::Gap(gap) => self.count.print_gap(gap, self.console)?,
            Event::Detached => self.console.print(&OutputRecord::Detached),
            Event::Attached => self.console.print(&OutputRecord::Attached),
            _ => {}
        }
        Ok(())
    }
}

impl JobSource for SubscriptionReader<'_> {
    type Job = Message;

    async fn next_job(&mut self) -> Result<Message, Failure> {
        loop {
            match self.next().await? {
                Event::Message(job) => return Ok(job),
                event => self.print(&event)?,
            }
        }
    }

    fn stop_taking(&mut self) {
        self.unsubscribe();
    }

    fn count(&mut self) -> &mut MessageCount {
        &mut self.count
    }

    fn console(&mut self) -> &mut Console {
        self.console
    }
}

/// Runs one job. An error is the note to print for it.
async fn run(worker: &Worker, job: Message, json: bool) -> Result<(), String> {
    let outcome = match json {
        true => worker.run(&OutputRecord::Message(&job).to_line(true), &[]).await,
        false => worker.run(job.payload(), &[]).await,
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
