//! Watching every change since the space was created.

use crate::{
    ChangeKind,
    tests::{caller::Caller, history::WatchEvent},
    wire::{LogPosition, Op, SpaceAnswer},
};

/// It pauses for up to so many ticks after each call. Once it is stopped, it reads to the end of the log.
pub async fn follow(mut caller: Caller, max_pause: u32) {
    let (lease_number, mut seen) = (caller.next_number(), Vec::new());
    let watch = |after| Op::Watch {
        lease_number,
        template: Default::default(),
        kinds: ChangeKind::ALL.to_vec(),
        after,
    };
    let mut after = None;
    loop {
        let is_last = caller.is_stopping();
        let (events, position, has_more) = match caller.call(watch(after)).await {
            SpaceAnswer::Changes { events, position, has_more } => (events, position, has_more),
            other => panic!("a watch is answered with {other:?}"),
        };
        // The first answer only tells which log this is.
        if after.replace(position).is_none() {
            after = Some(LogPosition { offset: 0, ..position });
            continue;
        }
        for (change, _) in events {
            caller.count(match &change {
                None => "gaps in watches",
                Some(change) if change.is_expiry => "expiries watched",
                Some(_) => "changes watched",
            });
            seen.push(change.map_or(WatchEvent::Gap, WatchEvent::from));
        }
        if is_last && !has_more {
            return caller.history().watches.push(seen);
        } else if !has_more {
            caller.call(Op::AwaitWakeup(lease_number)).await;
            caller.pause(max_pause).await;
        }
    }
}
