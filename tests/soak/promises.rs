//! What a subscriber's delivery log must show, given which publishers were killed. Order,
//! duplicates and silent holes are checked by the log itself.

use std::collections::BTreeMap;

use crate::{harness::DeliveryLog, slot::ProcessSlot};

/// `written_at_start` is how far each publisher had got when the subscriber was ready, or later.
pub fn check(
    log: &DeliveryLog,
    written_at_start: &BTreeMap<String, u64>,
    slots: &[ProcessSlot],
    compound_faults: usize,
) -> Result<(), String> {
    let (named, unnamed): (Vec<_>, Vec<_>) = log.gaps().into_iter().partition(|it| it.0.is_some());
    if unnamed.len() > compound_faults {
        return Err(format!("{} gaps of no publisher in {compound_faults} faults", unnamed.len()));
    }
    for (publisher, _) in named {
        let slot = slots.iter().find(|slot| Some(&*slot.id) == publisher);
        let slot = slot.ok_or("a gap of a publisher that never ran")?;
        let gaps = log.gaps().iter().filter(|(of, _)| *of == publisher).count();
        if gaps > slot.kills {
            return Err(format!("{gaps} gaps of {}, which had {} kills", slot.index, slot.kills));
        }
    }
    for slot in slots {
        let names = (0..=slot.kills).map(|kills| (slot.flow_name(kills), kills < slot.kills));
        let flows = names.filter_map(|(name, killed)| Some((log.flows.get(&name)?, name, killed)));
        for (earlier_flows, (flow, name, killed)) in flows.enumerate() {
            let late = flow.first > written_at_start.get(&name).copied().unwrap_or(0);
            if flow.publisher != slot.id {
                return Err(format!("{name} came under another id than its key's"));
            } else if earlier_flows > 0 && !flow.after_gap {
                return Err(format!("no gap for the tail of the flow before {name}"));
            } else if late && !(killed && flow.after_gap) {
                return Err(format!("the head of {name} is missing: {written_at_start:?}"));
            } else if flow.missed > 0 && !killed {
                return Err(format!("{name} has a hole, though its publisher is up"));
            }
        }
    }
    Ok(())
}
