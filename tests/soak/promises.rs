//! What a subscriber's book must show, given which publishers were killed. Order, duplicates and
//! silent holes are the book's own business.

use std::collections::BTreeMap;

use crate::{harness::Book, slot::Slot};

/// `fed_at_start` is how far each feed had got when the subscriber was ready, or later.
pub fn check(
    book: &Book,
    fed_at_start: &BTreeMap<String, u64>,
    slots: &[Slot],
) -> Result<(), String> {
    for (publisher, _) in book.gaps() {
        let slot = slots.iter().find(|slot| Some(&*slot.id) == publisher);
        let slot = slot.ok_or("a gap of no known publisher")?;
        let gaps = book.gaps().iter().filter(|(of, _)| *of == publisher).count();
        if gaps > slot.kills {
            return Err(format!("{gaps} gaps of {}, which had {} kills", slot.index, slot.kills));
        }
    }
    for slot in slots {
        let names = (0..=slot.kills).map(|kills| (slot.run_name(kills), kills < slot.kills));
        let runs = names.filter_map(|(name, killed)| Some((book.runs.get(&name)?, name, killed)));
        for (earlier_runs, (run, name, killed)) in runs.enumerate() {
            let late = run.first > fed_at_start.get(&name).copied().unwrap_or(0);
            if run.publisher != slot.id {
                return Err(format!("{name} came under another id than its key's"));
            } else if earlier_runs > 0 && !run.after_gap {
                return Err(format!("no gap for the tail of the run before {name}"));
            } else if late && !(killed && run.after_gap) {
                return Err(format!("the head of {name} is missing: {fed_at_start:?}"));
            } else if run.missed > 0 && !killed {
                return Err(format!("{name} has a hole, though its publisher is up"));
            }
        }
    }
    Ok(())
}
