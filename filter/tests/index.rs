//! The index is tested against `Pattern::matches` and `Constraint::evaluate`.

use std::collections::BTreeSet;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rootcast_filter::{
    Constraint, ConstraintShape, Index, IndexResult, MessageFields, Pattern, Truth,
};

type IndexEntry = (Pattern, Option<Constraint>, u32);

const FIELDS: &[&str] = &["body.a", "body['a']", "body.b", "subject"];
/// Each is JSON too.
const LITERALS: &[&str] = &[
    "1",
    "1.0",
    "2",
    "0",
    "-0.0",
    "1.5",
    "\"x\"",
    "true",
    "null",
    "[1]",
    "18446744073709551616",
    "18446744073709551616.0",
    "18446744073709551617",
    "-9223372036854775808",
    "-9223372036854775808.0",
    "-9223372036854775809",
];

fn pick<'a>(random: &mut ChaCha8Rng, choices: &[&'a str]) -> &'a str {
    choices[random.random_range(0..choices.len())]
}

fn path(random: &mut ChaCha8Rng, levels: &[&str]) -> String {
    Vec::from_iter((0..random.random_range(1..4)).map(|_| pick(random, levels))).join("/")
}

fn condition(random: &mut ChaCha8Rng, depth: u32) -> String {
    let (field, literal) = (pick(random, FIELDS), pick(random, LITERALS));
    match random.random_range(0..if depth == 0 { 5 } else { 10 }) {
        0 | 1 => format!("{field} == {literal}"),
        2 => format!("{literal} == {field}"),
        3 => format!("{field} in [{literal}, {}]", pick(random, LITERALS)),
        4 => format!("{field} {} {literal}", pick(random, &["!=", "<"])),
        5 => format!("not {}", condition(random, depth - 1)),
        _ => {
            let (a, b) = (condition(random, depth - 1), condition(random, depth - 1));
            format!("({a} {} {b})", pick(random, &["and", "or"]))
        }
    }
}

fn evaluate(
    index: &Index<u32>,
    topic: &str,
    fields: &MessageFields<'_>,
) -> (Vec<u32>, Vec<ConstraintShape>) {
    let (mut matches, mut shapes) = (Vec::new(), Vec::new());
    index.look_up(topic).evaluate(fields, |found| match found {
        IndexResult::Match(entry) => matches.push(*entry),
        IndexResult::NotEvaluable(shape) => shapes.push(shape),
    });
    (sorted(matches), sorted(shapes))
}

fn sorted<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut items = Vec::from_iter(items);
    items.sort();
    items
}

/// Returns how many entries a random message matched.
fn check(index: &Index<u32>, entries: &[IndexEntry], random: &mut ChaCha8Rng, seed: u64) -> usize {
    let topic = path(random, &["a", "b", ""]);
    let (a, name, b) = (pick(random, LITERALS), pick(random, &["b", "c"]), pick(random, LITERALS));
    let body = format!(r#"{{"a": {a}, "{name}": {b}{}"#, pick(random, &["}", "}", "}", ""]));
    let subject = random.random_bool(0.7).then(|| pick(random, &["x", "y"]));
    let fields = MessageFields::new(&topic, 0, subject, None, &[], Some(body.as_bytes()));

    let (mut plain, mut conditional, mut matches) = (Vec::new(), Vec::new(), Vec::new());
    let (mut unknown, mut rejected) = (BTreeSet::new(), BTreeSet::new());
    for (pattern, constraint, entry) in entries.iter().filter(|it| it.0.matches(&topic)) {
        let Some(constraint) = constraint else {
            plain.push(*entry);
            continue;
        };
        conditional.push(*entry);
        match constraint.evaluate(&fields) {
            Truth::True => matches.push(*entry),
            Truth::False => rejected.extend([ConstraintShape::of(pattern, constraint)]),
            Truth::NotEvaluable => unknown.extend([ConstraintShape::of(pattern, constraint)]),
        }
    }
    let (candidates, count) = (index.look_up(&topic), matches.len());
    assert!(unknown.is_disjoint(&rejected), "seed {seed}");
    assert_eq!(candidates.has_conditional(), !conditional.is_empty(), "seed {seed}");
    assert_eq!(sorted(candidates.unconditional().copied()), sorted(plain), "seed {seed}");
    assert_eq!(sorted(candidates.conditional().copied()), sorted(conditional), "seed {seed}");
    assert_eq!(evaluate(index, &topic, &fields), (sorted(matches), sorted(unknown)), "seed {seed}");
    count
}

#[test]
fn the_index_finds_what_the_plain_evaluator_finds() {
    let mut matched = 0;
    for seed in 0..200 {
        let random = &mut ChaCha8Rng::seed_from_u64(seed);
        // Few patterns crowd the constraints together, and many make a bushy trie.
        let texts = (0..=seed % 20).map(|_| path(random, &["a", "b", "", "*", "*", "**"]));
        let mut patterns = Vec::from_iter(texts.filter_map(|text| Pattern::new(&text).ok()));
        patterns.push(Pattern::new("a/**").unwrap());
        let (mut index, mut entries) = (Index::default(), Vec::<IndexEntry>::new());
        for step in 0.. {
            let mut entry = (
                patterns[random.random_range(0..patterns.len())].clone(),
                random.random_bool(0.8).then(|| Constraint::parse(&condition(random, 2)).unwrap()),
                random.random_range(0..3),
            );
            let is_insert = step < 120 && random.random_bool(0.7);
            if !entries.is_empty() && random.random_bool(if is_insert { 0.3 } else { 0.8 }) {
                let known = entries[random.random_range(0..entries.len())].clone();
                entry = (known.0, known.1, if is_insert { entry.2 } else { known.2 });
            }
            entries.retain(|it| *it != entry);
            if is_insert {
                index.insert(&entry.0, entry.1.as_ref(), entry.2);
                entries.push(entry);
            } else {
                index.remove(&entry.0, entry.1.as_ref(), &entry.2);
            }
            assert_eq!(index.is_empty(), entries.is_empty(), "seed {seed}");
            assert_eq!(index.check_invariants(), Ok(()), "seed {seed}");
            matched += check(&index, &entries, random, seed);
            if step >= 120 && entries.is_empty() {
                break;
            }
        }
    }
    assert!(matched > 10_000, "only {matched} matched");
}

#[test]
fn equalities_that_lack_their_field_are_reported_once_for_all() {
    let pattern = Pattern::new("a").unwrap();
    let about = |it| Constraint::parse(&format!("subject == '{it}' or target == '{it}'")).unwrap();
    let mut index = Index::default();
    (0..1000).for_each(|it| index.insert(&pattern, Some(&about(it)), it));
    let found =
        |target| evaluate(&index, "a", &MessageFields::new("a", 0, Some("7"), target, &[], None));
    assert_eq!(found(None), (vec![7], vec![ConstraintShape::of(&pattern, &about(0))]));
    assert_eq!(found(Some("7")), (vec![7], vec![]));
    assert_eq!(found(Some("8")), (vec![7, 8], vec![]));
}

#[test]
fn a_shape_is_the_same_in_every_build() {
    let shape = |text| {
        ConstraintShape::of(&Pattern::new("a/*").unwrap(), &Constraint::parse(text).unwrap())
    };
    assert_eq!(
        [shape("body.a[0] == 1"), shape("body.a > 1")],
        [16651196182360568904, 14909226925010644836].map(ConstraintShape)
    );
}

#[test]
fn a_pattern_of_very_many_levels_does_not_overflow_the_stack() {
    let (mut index, topic) = (Index::default(), "a/".repeat(50_000));
    let patterns = ["a/*/", "*/a/"].map(|it| Pattern::new(&it.repeat(25_000)).unwrap());
    (0..6).for_each(|it| index.insert(&patterns[it % 2], None, it));
    [0, 2, 4].iter().for_each(|it| index.remove(&patterns[0], None, it));
    assert_eq!(sorted(index.look_up(&topic).unconditional()), [&1, &3, &5]);
}
