//! `space watch`: prints each change as a JSON object, and tells of each gap.

use rootcast_space::{Change, ChangeKind, Event, Tuple};
use serde_json::json;

use super::{
    Halt, Visit,
    args::{Kind, Watch},
    text, unless_stopped,
};
use crate::{failure::Failure, join};

pub async fn run(args: Watch, visit: &mut Visit<'_>) -> Result<(), Halt> {
    visit.console.stop_with_output()?;
    let stop = visit.stop;
    let template = text::parse(&args.query.template, stop).await?;
    let kinds = Vec::from_iter(args.kind.iter().map(|kind| match kind {
        Kind::Write => ChangeKind::Write,
        Kind::Update => ChangeKind::Update,
        Kind::Delete => ChangeKind::Delete,
    }));
    let kinds = if kinds.is_empty() { ChangeKind::ALL } else { &kinds };
    let space = visit.open(&args.query.target).await?;
    let mut events = unless_stopped(stop, space.watch(&template, kinds)).await?;
    if let Some(node) = &visit.node {
        visit.console.note(join::ready_line(node, &visit.config));
    }

    let mut printed = 0;
    while args.count.is_none_or(|wanted| printed < wanted) {
        let event = stop.interrupts(visit.console.next_to_print(&mut events)).await;
        match event.ok_or(Halt::Stopped)?.ok_or(rootcast::Error::ShutDown)?? {
            Event::Change(change) => {
                visit.print(object(&change));
                printed += 1;
            }
            Event::Gap { .. } => {
                match visit.config.json {
                    true => visit.print(json!({"type": "gap"})),
                    false => visit.console.note("gap"),
                }
                if let Some(wanted) = args.count {
                    let complaint = format!("met a gap after {printed} of {wanted} changes");
                    return Err(Failure::Unconfirmed(complaint).into());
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
