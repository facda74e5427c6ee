//! The other tests rely on `DeliveryLog`, so it must detect each way of breaking a promise.

use serde_json::json;

use crate::harness::DeliveryLog;

/// The fault found in a list of events such as `a0 gap2 a3`, where `a` and `b` are incarnations of one
/// publisher.
fn fault(events: &str) -> Option<String> {
    let mut log = DeliveryLog::default();
    for word in events.split(' ') {
        let line = match (word.strip_prefix("gap"), word.split_at(1)) {
            _ if word == "another" => json!({"type": "gap", "publisher": "q", "missed": null}),
            (Some(size), _) => {
                json!({"type": "gap", "publisher": "p", "missed": size.parse::<u64>().ok()})
            }
            (None, (flow, number)) => {
                json!({"publisher": "p", "text": format!("{flow} {number} .")})
            }
        };
        log.record(&line.to_string());
    }
    log.fault
}

#[test]
fn a_delivery_log_accepts_only_holes_that_a_gap_accounts_for() {
    for kept in ["a4 a5", "a0 gap2 a3", "a0 gap1 gap1 a3", "a0 gap a9", "a0 gap b0 b1"] {
        assert_eq!(fault(kept), None, "{kept}");
    }
    let holes = ["a0 a2", "a0 gap1 a3", "a0 gap1 a1", "a0 another a2", "a0 gap a2 a4"];
    for broken in holes.into_iter().chain(["a0 a0", "a1 gap a0", "a0 gap b0 a1"]) {
        assert!(fault(broken).is_some(), "{broken}");
    }
}
