//! Each acknowledged tuple is taken once or is there at the end, and reads see it in between.
//!
//! A transaction's effects are in the history only if its commit was acknowledged. So one that is done in
//! part, or whose answer was false, shows as a tuple that is lost, taken twice, or never written.

use std::collections::{BTreeMap, BTreeSet};

use super::{Verdict, precedes};
use crate::tests::history::{BATCH_SIZE, Effect, History, Item, Kind, Read, Span};

struct Lifetime<'a> {
    written: &'a Span,
    taken: Option<&'a Span>,
}

pub fn check(history: &History) -> Verdict {
    check_ids(history)?;
    let lifetimes = lifetimes(history)?;
    let mut remaining = BTreeSet::new();
    for item in &history.final_contents {
        let Some(lifetime) = lifetimes.get(item) else {
            return Err(format!("{item:?} is there at the end, but was not written"));
        };
        ensure!(lifetime.taken.is_none(), "{item:?} is there at the end, but was taken");
        ensure!(remaining.insert(item), "{item:?} is there twice");
    }
    for (item, lifetime) in &lifetimes {
        ensure!(lifetime.taken.is_some() || remaining.contains(item), "{item:?} is lost");
    }
    history.reads.iter().try_for_each(|read| check_read(read, &lifetimes))
}

fn check_ids(history: &History) -> Verdict {
    let written = history.effects().filter(|(effect, _)| matches!(effect, Effect::Written(_)));
    let mut ids = BTreeSet::new();
    for item in written.map(|(it, _)| it.item()).chain(history.aborted_writes.iter().copied()) {
        ensure!(ids.insert(item.id), "the id of {item:?} is given twice");
    }
    Ok(())
}

/// Locks are left out, since they also expire.
fn lifetimes(history: &History) -> Result<BTreeMap<Item, Lifetime<'_>>, String> {
    let effects = || history.effects().filter(|(effect, _)| effect.item().kind != Kind::Lock);
    let mut lifetimes = BTreeMap::new();
    for (effect, written) in effects().filter(|(it, _)| matches!(it, Effect::Written(_))) {
        lifetimes.insert(effect.item(), Lifetime { written, taken: None });
    }
    for (effect, span) in effects() {
        let Effect::Taken(item) = effect else { continue };
        let Some(lifetime) = lifetimes.get_mut(&item).filter(|it| !precedes(span, it.written))
        else {
            return Err(format!("{item:?} is taken, but was not written"));
        };
        ensure!(lifetime.taken.replace(span).is_none(), "{item:?} is taken twice");
    }
    Ok(lifetimes)
}

fn check_read(read: &Read, lifetimes: &BTreeMap<Item, Lifetime>) -> Verdict {
    let Read { span, kind, count, items } = read;
    let is_certain = |it: &Lifetime| {
        precedes(it.written, span) && it.taken.is_none_or(|taken| precedes(span, taken))
    };
    let is_possible = |it: &Lifetime| {
        !precedes(span, it.written) && it.taken.is_none_or(|taken| !precedes(taken, span))
    };
    let of_kind = || lifetimes.iter().filter(|(item, _)| item.kind == *kind);
    let certain = Vec::from_iter(of_kind().filter(|it| is_certain(it.1)).map(|it| it.0));
    let bounds = certain.len()..=of_kind().filter(|it| is_possible(it.1)).count();
    ensure!(bounds.contains(count), "a read finds {count} of {kind:?}, and not {bounds:?}");
    ensure!(
        *kind != Kind::Batch || count.is_multiple_of(BATCH_SIZE),
        "a count of {count} sees a part of a batch"
    );
    let seen = BTreeSet::from_iter(items);
    ensure!(seen.len() == items.len(), "a read finds a tuple twice: {items:?}");
    for item in items {
        ensure!(lifetimes.get(item).is_some_and(is_possible), "a read finds the absent {item:?}");
    }
    for item in certain {
        ensure!(items.is_empty() || seen.contains(item), "a read misses {item:?}");
    }
    Ok(())
}
