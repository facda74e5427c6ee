//! The promises of a space, as checks of a history. They know nothing of the store.

/// Returns from the check with this message, unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err(format!($($message)+));
        }
    };
}

mod locks;
mod tuples;
mod watches;

use super::history::{History, Span};

/// The error says which promise is broken.
pub type Verdict = Result<(), String>;

/// The faults of a run under which a space promises less.
#[derive(Clone, Copy, Default)]
pub struct Conditions {
    /// Logs are trimmed then, so a watch may have gaps.
    pub were_disks_full: bool,
    /// The store's time follows a majority of the clocks, so a lease may then end early.
    pub may_most_clocks_be_wrong: bool,
}

pub fn check(history: &History, conditions: Conditions) -> Verdict {
    tuples::check(history)?;
    locks::check(history, conditions)?;
    history.watches.iter().try_for_each(|events| watches::check(history, events, conditions))
}

/// Whether one call was answered before another was sent.
fn precedes(earlier: &Span, later: &Span) -> bool {
    earlier.end <= later.start
}
