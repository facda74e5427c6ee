//! A watch sees each acknowledged change once, whole and in order, and replaying it gives the final
//! contents. After a gap the same holds of what it does see.

use std::collections::{BTreeMap, BTreeSet};

use super::{Conditions, Verdict};
use crate::tests::history::{Effect, History, Item, Kind, WatchEvent};

pub fn check(history: &History, events: &[WatchEvent], conditions: Conditions) -> Verdict {
    let has_gap = events.contains(&WatchEvent::Gap);
    ensure!(!has_gap || conditions.were_disks_full, "a watch has a gap, though no disk was full");
    check_order(history, events, has_gap)?;
    check_replay(history, events)
}

/// Expiries and cancelled takes are in no acknowledged change, so only the replay checks them.
fn check_order(history: &History, events: &[WatchEvent], has_gap: bool) -> Verdict {
    let mut unseen = BTreeMap::new();
    for (index, change) in history.changes.iter().enumerate() {
        let effects = change.effects.iter().filter(|it| it.item().kind != Kind::Undone);
        unseen.extend(effects.map(|effect| (*effect, index)));
    }
    let (mut begun, mut current, mut latest_start) = (BTreeSet::new(), None, None);
    for event in events {
        let effect = match *event {
            WatchEvent::Change { before: Some(item), is_expiry: true, .. } => {
                ensure!(item.kind == Kind::Lock, "{item:?} expires, but has no time to live");
                continue;
            }
            WatchEvent::Change { before: None, after: Some(item), .. } => Effect::Written(item),
            WatchEvent::Change { after: Some(item), .. } => Effect::Updated(item),
            WatchEvent::Change { before: Some(item), .. } => Effect::Taken(item),
            WatchEvent::Change { .. } => return Err("a watch sees a change of nothing".into()),
            WatchEvent::Gap => continue,
        };
        if effect.item().kind == Kind::Undone {
            continue;
        }
        let Some(index) = unseen.remove(&effect) else {
            return Err(format!("a watch sees {effect:?} twice, or though it did not happen"));
        };
        ensure!(
            current.replace(index) == Some(index) || begun.insert(index),
            "a watch sees {effect:?} apart from the rest of its change"
        );
        let span = &history.changes[index].span;
        ensure!(latest_start < Some(span.end), "a watch sees {effect:?} after a later change");
        latest_start = latest_start.max(Some(span.start));
    }
    let missed = unseen.keys().next();
    ensure!(has_gap || missed.is_none(), "a watch misses {missed:?}");
    Ok(())
}

fn check_replay(history: &History, events: &[WatchEvent]) -> Verdict {
    // After a gap, only the tuples that have changed since are known.
    let (mut known, mut knows_all) = (BTreeMap::<i64, Option<Item>>::new(), true);
    let mut lock = None;
    for event in events {
        let WatchEvent::Change { before, after, .. } = *event else {
            (known, knows_all, lock) = (BTreeMap::new(), false, None);
            continue;
        };
        let Some(Item { id, kind, .. }) = before.or(after) else { continue };
        let present = known.insert(id, after).or(knows_all.then_some(None));
        ensure!(present.is_none_or(|it| it == before), "{event:?} does not follow {present:?}");
        if kind == Kind::Lock {
            ensure!(lock.is_none_or(|it| it == id), "a watch sees locks {lock:?} and {id} at once");
            lock = after.map(|_| id);
        }
    }
    let contents = BTreeMap::from_iter(history.final_contents.iter().map(|it| (it.id, *it)));
    for id in known.keys().chain(contents.keys().filter(|_| knows_all)) {
        let (replayed, actual) = (known.get(id).copied().flatten(), contents.get(id).copied());
        ensure!(
            replayed == actual,
            "a replay ends with {replayed:?}, and the space with {actual:?}"
        );
    }
    Ok(())
}
