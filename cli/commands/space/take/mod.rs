//! `space take`. A tuple leaves its space only once its job is done: it was read from standard output,
//! or the command has succeeded.
//!
//! Until then a prepared transaction holds it. That gives it back if this process dies, and outlasts a
//! restart of the host, so the tuple is neither lost nor given out twice.

mod print;
mod work;

use std::time::Duration;

use rootcast_space::{
    Error, Template, Union,
    patient::{self, Held},
};

use super::{Halt, Visit, args::Take, text};
use crate::{stop::Stop, worker::Worker};

pub async fn run(args: Take, visit: &mut Visit<'_>) -> Result<(), Halt> {
    let Take { find: mut args, worker } = args;
    let worker = Worker::new(&worker, visit.stop, visit.config.timeout)?;
    match worker {
        Some(_) => args.first = true,
        None => visit.console.stop_with_output()?,
    }
    let template = text::template(&args, visit.stop).await?;
    let union = visit.open_union(&args.query.target, &args.also).await?;
    let source = Source { union, template, stop: visit.stop };
    match &worker {
        Some(worker) if args.all => work::all(&source, worker, &args, visit.console).await,
        Some(worker) => work::one(&source, worker, &args).await,
        None => print::run(&source, &args, visit.console).await,
    }
}

/// Where the tuples come from.
struct Source<'a> {
    union: Union,
    template: Template,
    stop: &'a Stop,
}

impl Source<'_> {
    /// Holds up to `limit` matches of one space. `None` if there is none within `wait`.
    async fn hold(&self, limit: usize, wait: Option<Duration>) -> Result<Option<Held>, Halt> {
        let holding =
            patient::hold(&self.union, &self.template, limit, wait, self.stop.requested());
        match holding.await? {
            None if self.stop.is_requested() => Err(Halt::Stopped),
            held => Ok(held),
        }
    }
}

/// What to say when a job is done and the commit of its take has failed.
fn not_removed(error: &Error) -> String {
    format!("the job is done, but its tuple may be given out again: {error}")
}
