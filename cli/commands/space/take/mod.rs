//! `space take`. A tuple leaves its space only once its job is done: it was read from standard output,
//! or the command has succeeded.
//!
//! Until then a prepared transaction holds the tuple. The transaction is aborted if this process
//! dies, and survives a restart of the host, so the tuple is neither lost nor given out twice.

mod print;
mod work;

use std::time::Duration;

use rootcast_space::{Error, HeldTuples, Template, Union};

use super::{
    args::{FindArgs, TakeArgs},
    text,
};
use crate::{
    context::{CommandContext, CommandResult, EarlyExit},
    stop::Stop,
    worker::Worker,
};

pub async fn run(args: TakeArgs, cx: &mut CommandContext<'_>) -> CommandResult {
    let TakeArgs { find: mut args, worker } = args;
    let Some(worker) = Worker::new(&worker, cx.stop, cx.config.timeout)? else {
        return print::run(&args, cx).await;
    };
    args.first = true;
    let source = TupleSource::open(&args, cx).await?;
    match args.all {
        true => work::all(&source, &worker, &args, cx.console).await,
        false => work::one(&source, &worker, &args).await,
    }
}

/// The spaces to take from, and the template to match.
struct TupleSource<'a> {
    union: Union,
    template: Template,
    stop: &'a Stop,
}

impl<'a> TupleSource<'a> {
    async fn open(args: &FindArgs, cx: &mut CommandContext<'a>) -> CommandResult<Self> {
        let template = text::template(args, cx.stop).await?;
        let union = cx.open_union(&args.query.target, &args.also).await?;
        Ok(Self { union, template, stop: cx.stop })
    }

    /// Holds up to `limit` matches of one space. `None` if there is none within `wait`.
    async fn hold(
        &self,
        limit: usize,
        wait: Option<Duration>,
    ) -> CommandResult<Option<HeldTuples>> {
        let holding = self.union.hold(&self.template, limit, wait, self.stop.requested());
        match holding.await? {
            None if self.stop.is_requested() => Err(EarlyExit::Stopped),
            held => Ok(held),
        }
    }
}

/// The message for a job that is done, but whose take could not be committed.
fn not_removed(error: &Error) -> String {
    format!("the job is done, but its tuple may be given out again: {error}")
}
