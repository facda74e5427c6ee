//! `space write`, `update` and `delete`. A signal does not cut a call short, as its outcome would be
//! unknown.

use std::time::Duration;

use rootcast_space::{Space, Tuple};

use super::{
    Halt, Visit,
    args::{Delete, Update, Write},
    blocking,
    input::Input,
    text, unless_stopped,
};
use crate::failure::Failure;

pub async fn write(args: Write, visit: &mut Visit<'_>) -> Result<(), Halt> {
    match (args.lines, args.tuple.as_deref().unwrap_or("-")) {
        (false, text) => {
            let tuple = text::tuple(text, args.ttl, visit.stop).await?;
            let id = visit.open(&args.target).await?.write(&tuple).await?;
            visit.report("id", id);
            Ok(())
        }
        (true, "-") => {
            let (space, mut written) = (visit.open(&args.target).await?, 0);
            let outcome = write_lines(&space, args.ttl, &mut written, visit).await;
            if !visit.config.json {
                visit.report("written", written);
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
    visit: &mut Visit<'_>,
) -> Result<(), Halt> {
    let mut input = unless_stopped(visit.stop, blocking(Input::stream)).await?;
    loop {
        let reading = async {
            visit.console.room().await;
            blocking(|| input.with_next_part()).await
        };
        input = unless_stopped(visit.stop, reading).await?;
        if input.part.is_empty() {
            return Ok(());
        }
        let with_ttl = |tuple: Tuple| ttl.into_iter().fold(tuple, Tuple::with_ttl);
        let ids = space.write_all(&Vec::from_iter(input.part.drain(..).map(with_ttl))).await?;
        *written += ids.len();
        if visit.config.json {
            ids.iter().for_each(|id| visit.report("id", id));
            visit.console.flush();
        }
    }
}

pub async fn update(args: Update, visit: &mut Visit<'_>) -> Result<(), Halt> {
    let (id, tuple) = (args.id, text::tuple(&args.tuple, args.ttl, visit.stop).await?);
    match visit.open(&args.target).await?.update(id, &tuple).await? {
        true => Ok(()),
        false => Err(Failure::Nobody(format!("no tuple has the id {id}")).into()),
    }
}

pub async fn delete(args: Delete, visit: &mut Visit<'_>) -> Result<(), Halt> {
    let template = text::parse(&args.query.template, visit.stop).await?;
    let space = visit.open(&args.query.target).await?;
    let count = match args.all {
        true => space.delete_all(&template).await?,
        false => space.delete_only(&template).await?.into(),
    };
    visit.print(count);
    Ok(())
}
