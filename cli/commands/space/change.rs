//! `space write`, `update` and `delete`. A signal does not interrupt a call, since its outcome would
//! then be unknown.

use std::time::Duration;

use rootcast_space::{Space, Template, Tuple};

use super::{
    args::{DeleteArgs, UpdateArgs, WriteArgs},
    input::TupleReader,
    text,
};
use crate::{
    context::{CommandContext, CommandResult, unless_stopped},
    failure::{Failure, printable},
    input::blocking,
};

pub async fn write(args: WriteArgs, cx: &mut CommandContext<'_>) -> CommandResult {
    match (args.lines, args.tuple.as_deref().unwrap_or("-")) {
        (false, text) => {
            let tuple = text::tuple(text, args.ttl, cx.stop).await?;
            let (unless, space) =
                (condition(args.unless.as_deref())?, cx.open(&args.target).await?);
            let id = match unless {
                None => space.write(&tuple).await?,
                Some(template) => {
                    space.write_unless(&tuple, &template).await?.ok_or_else(|| {
                        Failure::Responder(
                            "a tuple matches --unless, so nothing was written".into(),
                        )
                    })?
                }
            };
            cx.console.report_number("id", id);
            Ok(())
        }
        (true, "-") => {
            let (space, mut written) = (cx.open(&args.target).await?, 0);
            let outcome = write_lines(&space, args.ttl, &mut written, cx).await;
            if !cx.config.json {
                cx.console.report_number("written", written);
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
    cx: &mut CommandContext<'_>,
) -> CommandResult {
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
            ids.iter().for_each(|id| cx.console.report_number("id", id));
            cx.console.flush();
        }
    }
}

pub async fn update(args: UpdateArgs, cx: &mut CommandContext<'_>) -> CommandResult {
    let (id, tuple) = (args.id, text::tuple(&args.tuple, args.ttl, cx.stop).await?);
    let template = condition(args.condition.as_deref())?;
    let failure = match template {
        Some(_) => Failure::Responder(format!("the tuple {id} is gone or does not match --if")),
        None => Failure::NotFound(format!("no tuple has the id {id}")),
    };
    let space = cx.open(&args.target).await?;
    let is_updated = space.update_if(id, &tuple, &template.unwrap_or_default()).await?;
    if is_updated { Ok(()) } else { Err(failure.into()) }
}

fn condition(text: Option<&str>) -> Result<Option<Template>, Failure> {
    let named = |error| Failure::Usage(printable(&format!("in the condition: {error}")));
    text.map(|text| text.parse().map_err(named)).transpose()
}

pub async fn delete(args: DeleteArgs, cx: &mut CommandContext<'_>) -> CommandResult {
    let template = text::parse(&args.query.template, cx.stop).await?;
    let space = cx.open(&args.query.target).await?;
    let count = match args.all {
        true => space.delete_all(&template).await?,
        false => space.delete_only(&template).await?.into(),
    };
    cx.console.print_line(count);
    Ok(())
}
