//! `space write`, `update` and `delete`. A signal does not cut a call short, as its outcome would be
//! unknown.

use std::time::Duration;

use rootcast_space::{Space, Tuple};

use super::{
    EarlyExit, SpaceCommandContext,
    args::{DeleteArgs, UpdateArgs, WriteArgs},
    blocking,
    input::TupleReader,
    text, unless_stopped,
};
use crate::failure::Failure;

pub async fn write(args: WriteArgs, cx: &mut SpaceCommandContext<'_>) -> Result<(), EarlyExit> {
    match (args.lines, args.tuple.as_deref().unwrap_or("-")) {
        (false, text) => {
            let tuple = text::tuple(text, args.ttl, cx.stop).await?;
            let id = cx.open(&args.target).await?.write(&tuple).await?;
            cx.report("id", id);
            Ok(())
        }
        (true, "-") => {
            let (space, mut written) = (cx.open(&args.target).await?, 0);
            let outcome = write_lines(&space, args.ttl, &mut written, cx).await;
            if !cx.config.json {
                cx.report("written", written);
            }
            outcome
        }
        (true, _) => Err(Failure::Usage("give TUPLE or --lines, not both".into()).into()),
    }
}

/// What was written is always a prefix of the input.
async fn write_lines(
    space: &Space,
    ttl: Option<Duration>,
    written: &mut usize,
    cx: &mut SpaceCommandContext<'_>,
) -> Result<(), EarlyExit> {
    let mut input = unless_stopped(cx.stop, blocking(TupleReader::incremental)).await?;
    loop {
        let reading = async {
            cx.console.wait_for_capacity().await;
            blocking(|| input.with_next_part()).await
        };
        input = unless_stopped(cx.stop, reading).await?;
        if input.part.is_empty() {
            return Ok(());
        }
        let with_ttl = |tuple: Tuple| ttl.into_iter().fold(tuple, Tuple::with_ttl);
        let ids = space.write_all(&Vec::from_iter(input.part.drain(..).map(with_ttl))).await?;
        *written += ids.len();
        if cx.config.json {
            ids.iter().for_each(|id| cx.report("id", id));
            cx.console.flush();
        }
    }
}

pub async fn update(args: UpdateArgs, cx: &mut SpaceCommandContext<'_>) -> Result<(), EarlyExit> {
    let (id, tuple) = (args.id, text::tuple(&args.tuple, args.ttl, cx.stop).await?);
    match cx.open(&args.target).await?.update(id, &tuple).await? {
        true => Ok(()),
        false => Err(Failure::NotFound(format!("no tuple has the id {id}")).into()),
    }
}

pub async fn delete(args: DeleteArgs, cx: &mut SpaceCommandContext<'_>) -> Result<(), EarlyExit> {
    let template = text::parse(&args.query.template, cx.stop).await?;
    let space = cx.open(&args.query.target).await?;
    let count = match args.all {
        true => space.delete_all(&template).await?,
        false => space.delete_only(&template).await?.into(),
    };
    cx.print(count);
    Ok(())
}
