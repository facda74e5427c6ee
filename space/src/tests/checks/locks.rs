//! A lock has one holder at a time, for at least its lease, and each has a higher fencing number.

use std::collections::BTreeMap;

use tokio::time::Instant;

use super::{Conditions, Verdict, precedes};
use crate::tests::history::{Effect, History, Kind, LOCK_LEASE, Span};

struct Tenure<'a> {
    acquired: &'a Span,
    /// The last acknowledged call that found the lock held, or else the acquisition.
    confirmed: &'a Span,
    is_released: bool,
}

pub fn check(history: &History, conditions: Conditions) -> Verdict {
    let mut tenures = BTreeMap::new();
    let effects = || history.effects().filter(|(effect, _)| effect.item().kind == Kind::Lock);
    for (effect, span) in effects().filter(|(it, _)| matches!(it, Effect::Written(_))) {
        let tenure = Tenure { acquired: span, confirmed: span, is_released: false };
        tenures.insert(effect.item().id, tenure);
    }
    for (effect, span) in effects() {
        let Some(tenure) = tenures.get_mut(&effect.item().id) else {
            return Err(format!("{effect:?} is of a lock that nobody acquired"));
        };
        if tenure.confirmed.start < span.start {
            tenure.confirmed = span;
        }
        tenure.is_released |= matches!(effect, Effect::Taken(_));
    }
    let check_lease = |id: i64, tenure: &Tenure, gone_by: Instant| {
        let held = gone_by.saturating_duration_since(tenure.confirmed.start);
        ensure!(
            held >= LOCK_LEASE || tenure.is_released || conditions.may_most_clocks_be_wrong,
            "the lease of lock {id} has ended within {held:?}"
        );
        Ok(())
    };
    for (id, tenure) in &tenures {
        for (later_id, Tenure { acquired, .. }) in tenures.range(id + 1..) {
            ensure!(
                !precedes(acquired, tenure.acquired),
                "the fencing number falls from {later_id} to {id}"
            );
            ensure!(
                !precedes(acquired, tenure.confirmed),
                "lock {id} is still held after lock {later_id} was acquired"
            );
            check_lease(*id, tenure, acquired.end)?;
        }
    }
    history.lost_locks.iter().try_for_each(|(id, at)| check_lease(*id, &tenures[id], *at))
}
