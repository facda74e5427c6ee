//! Dotted keys that take the place of a file's own.

use super::{LEAST, assert_says, least, ms, read};
use crate::{FaultKind, OnOffTimes};

const TWO_SHAPES: &str = "[[topics]]\nrate = 1\n[[topics]]\nrate = 2\n";

fn rates(more: &str, sets: &str) -> Vec<f64> {
    least(more, sets).topics.iter().map(|shape| shape.rate).collect()
}

#[test]
fn a_value_is_toml_or_bare_text() {
    let scenario = least("", "nodes=1_000;duration='3s';network.jitter=2ms;replay=false");
    assert_eq!((scenario.nodes, scenario.duration), (1000, ms(3000)));
    assert_eq!((scenario.network.jitter, scenario.replay), (ms(2), false));
}

#[test]
fn a_missing_table_is_made() {
    let scenario = least("", "churn.median_uptime=5m;faults.kind=crash-roots;faults.at=1s");
    assert_eq!(scenario.churn, Some(OnOffTimes { on: ms(300_000), off: ms(60_000) }));
    assert_eq!(
        scenario.faults.iter().map(|it| it.kind).collect::<Vec<_>>(),
        [FaultKind::CrashRoots]
    );
}

#[test]
fn a_list_is_set_in_one_entry_or_in_all() {
    assert_eq!(rates(TWO_SHAPES, "topics.rate=5"), [5.0, 5.0]);
    assert_eq!(rates(TWO_SHAPES, "topics.1.rate=5"), [1.0, 5.0]);
    assert_eq!(rates(TWO_SHAPES, "topics.2.rate=5"), [1.0, 2.0, 5.0]);
    assert_eq!(rates("[topics]\nrate = 1", "topics.1.rate=5"), [1.0, 5.0]);
}

#[test]
fn a_key_that_leads_nowhere_is_refused() {
    for (set, words) in [
        ("topics.3.rate=1", "has 2 of [[topics]]"),
        ("topics.first.rate=1", "numbered from 0"),
        ("topics.0=1", "unknown key topics.0.0"),
        ("topics=1", "must be tables, each opened by [[topics]]"),
        ("netwrok.loss=0", "did you mean network?"),
        ("network.los=0", "did you mean loss?"),
        ("network.0.loss=0", "too many parts"),
        ("nodes.count=1", "no keys under it"),
        ("loss=0", "as network.loss"),
        ("node=5", "the number of them is nodes"),
    ] {
        let outcome = read(&format!("{LEAST}{TWO_SHAPES}"), set);
        assert_says(outcome, &[&format!("--set {set}: "), words]);
    }
}

#[test]
fn a_line_that_an_override_makes_wrong_names_both() {
    let outcome = read(&format!("{LEAST}[[topics]]\nsubscribers = 12"), "nodes=5");
    assert_says(outcome, &["s.toml:6: topics.0.subscribers", "(with --set nodes=5)"]);
}
