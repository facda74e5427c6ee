//! Reference counts, kept in a map.

use std::collections::BTreeMap;

/// Increments or decrements a key's count, and returns whether that added or removed the key.
pub(super) fn count<K: Ord + Clone>(counts: &mut BTreeMap<K, usize>, key: &K, is_up: bool) -> bool {
    let total = counts.entry(key.clone()).or_default();
    let before = *total;
    *total = if is_up { before + 1 } else { before.saturating_sub(1) };
    if *total == 0 {
        counts.remove(key);
    }
    before == usize::from(!is_up)
}
