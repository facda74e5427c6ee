//! `space watch`: prints each change as a JSON object, and reports each gap.

use rootcast_space::{Change, ChangeKind, Event, Tuple};
use serde_json::json;

use super::{
    args::{ChangeKindArg, WatchArgs},
    text,
};
use crate::{
    context::{CommandContext, CommandResult, EarlyExit, ready_line, unless_stopped},
    failure::Failure,
};

pub async fn run(args: WatchArgs, cx: &mut CommandContext<'_>) -> CommandResult {
    cx.console.stop_with_output()?;
    let stop = cx.stop;
    let template = text::parse(&args.query.template, stop).await?;
    let kinds = Vec::from_iter(args.kind.iter().map(|kind| match kind {
        ChangeKindArg::Write => ChangeKind::Write,
        ChangeKindArg::Update => ChangeKind::Update,
        ChangeKindArg::Delete => ChangeKind::Delete,
    }));
    let kinds = if kinds.is_empty() { ChangeKind::ALL } else { &kinds };
    let space = cx.open(&args.query.target).await?;
    let mut events = unless_stopped(stop, space.watch(&template, kinds)).await?;
    if let Some(node) = &cx.node {
        cx.console.note(ready_line(node, &cx.http));
    }

    let mut printed = 0;
    while args.count.is_none_or(|wanted| printed < wanted) {
        let event = stop.interrupts(cx.console.next_to_print(&mut events)).await;
        match event.ok_or(EarlyExit::Stopped)?.ok_or(rootcast::Error::ShutDown)?? {
            Event::Change(change) => {
                cx.console.print_line(object(&change));
                printed += 1;
            }
            Event::Gap { .. } => {
                cx.console.report(json!({"type": "gap"}), "gap");
                if let Some(wanted) = args.count {
                    let message = format!("met a gap after {printed} of {wanted} changes");
                    return Err(Failure::Unconfirmed(message).into());
                }
            }
            _ => {}
        }
    }
    Ok(())
}

fn object(change: &Change) -> String {
    let (kind, id, expired) = (json!(change.kind()), change.id(), change.is_expiry());
    let [before, after] =
        [change.before(), change.after()].map(|it| it.map_or("null".into(), Tuple::to_string));
    format!(r#"{{"type":{kind},"id":{id},"before":{before},"after":{after},"expired":{expired}}}"#)
}
