//! `stream consume`: a worker of a consumer. A message is confirmed only once its job is done: it was
//! read from standard output, or the command has succeeded.

use rootcast_stream::{ConsumerOptions, Job, WorkerEvent};

use super::args::ConsumeArgs;
use crate::{
    commands::{
        count::MessageCount,
        job_loop::{JobSource, run_jobs},
    },
    console::Console,
    context::{CommandContext, CommandResult, ready_line, unless_stopped},
    failure::Failure,
    records::OutputRecord,
    stop::Stop,
    worker::Worker,
};

pub async fn run(args: ConsumeArgs, cx: &mut CommandContext<'_>) -> CommandResult {
    let options = ConsumerOptions::new().start(args.from);
    let options = args.filter.iter().fold(options, ConsumerOptions::filter);
    options.check().map_err(|error| Failure::Usage(format!("--filter: {error}")))?;
    let worker = Worker::new(&args.worker, cx.stop, cx.config.timeout)?;
    let options = match worker {
        // Starting a process takes about as long as fetching its job, which others may be free for.
        Some(_) => options.max_prefetch(0),
        None => cx.console.stop_with_output().map(|()| options)?,
    };
    let (node, stream) = cx.open_stream(&args.name).await?;
    let events = unless_stopped(cx.stop, stream.consume(&args.consumer, options)).await?;
    cx.console.note(ready_line(&node, &cx.http));

    let (stop, json) = (cx.stop, cx.config.json);
    let count = MessageCount::up_to(args.count);
    let mut jobs = ConsumerJobs { events, count, console: cx.console };
    let outcome = match &worker {
        Some(worker) => {
            run_jobs(&mut jobs, worker, stop, async |job| run_one(worker, job, json, stop).await)
                .await
        }
        None => jobs.print_all(json, stop).await,
    };
    jobs.console.flush();
    let closed = jobs.events.close().await;
    Ok(outcome.and(closed.map_err(|error| {
        Failure::Unconfirmed(format!("jobs that are done may be given out again: {error}"))
    }))?)
}

struct ConsumerJobs<'a> {
    events: rootcast_stream::Worker,
    count: MessageCount,
    console: &'a mut Console,
}

impl ConsumerJobs<'_> {
    async fn print_all(&mut self, json: bool, stop: &Stop) -> Result<(), Failure> {
        while self.count.wants_more(0)
            && let Some(job) = stop.interrupts(self.next_job()).await.transpose()?
        {
            if !self.console.deliver(OutputRecord::Job(&job).to_line(json)).await {
                job.hand_back();
                break;
            }
            job.confirm();
            self.count.add_one();
        }
        Ok(())
    }
}

impl JobSource for ConsumerJobs<'_> {
    type Job = Job;

    async fn next_job(&mut self) -> Result<Job, Failure> {
        loop {
            self.console.flush();
            self.console.wait_for_capacity().await;
            match self.events.next().await? {
                WorkerEvent::Job(job) => return Ok(job),
                WorkerEvent::Gap(gap) => {
                    let counted = self.count.print_gap(&gap, self.console);
                    self.console.drain().await;
                    gap.confirm();
                    counted?;
                }
                _ => {}
            }
        }
    }

    fn count(&mut self) -> &mut MessageCount {
        &mut self.count
    }

    fn console(&mut self) -> &mut Console {
        self.console
    }
}

/// An error is the note to print for the job.
async fn run_one(worker: &Worker, job: Job, json: bool, stop: &Stop) -> Result<(), String> {
    let variables = [
        ("ROOTCAST_SEQUENCE", job.sequence().to_string()),
        ("ROOTCAST_REDELIVERED", job.is_redelivered().to_string()),
    ];
    let line = json.then(|| OutputRecord::Job(&job).to_line(true));
    let Err(error) = worker.run(line.as_deref().unwrap_or(job.payload()), &variables).await else {
        job.confirm();
        return Ok(());
    };
    let note = format!("failed sequence={} topic={}: {error}", job.sequence(), job.topic());
    // A supervisor may have signalled the command too, and that must not count towards parking.
    if stop.is_requested() {
        job.hand_back();
    } else {
        worker.back_off();
        job.retry();
    }
    Err(note)
}
