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

use super::{
    Halt, Visit,
    args::{Find, Take},
    text,
};
use crate::{stop::Stop, worker::Worker};

pub async fn run(args: Take, visit: &mut Visit<'_>) -> Result<(), Halt> {
    let Take { find: mut args, worker } = args;
    let Some(worker) = Worker::new(&worker, visit.stop, visit.config.timeout)? else {
        return print::run(&args, visit).await;
    };
    args.first = true;
    let source = Source::open(&args, visit).await?;
    match args.all {
        true => work::all(&source, &worker, &args, visit.console).await,
        false => work::one(&source, &worker, &args).await,
    }
}

/// Where the tuples come from.
struct Source<'a> {
    union: Union,
    template: Template,
    stop: &'a Stop,
}

impl<'a> Source<'a> {
    async fn open(args: &Find, visit: &mut Visit<'a>) -> Result<Self, Halt> {
        let template = text::template(args, visit.stop).await?;
        let union = visit.open_union(&args.query.target, &args.also).await?;
        Ok(Self { union, template, stop: visit.stop })
    }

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
