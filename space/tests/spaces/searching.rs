//! The host's indexes against a plain matcher, on random tuples and templates.
//! `SEED=7` repeats a run.

use std::collections::BTreeSet;

use fastrand::Rng;
use rootcast_space::{Entry, Field, Match, Space, Template, Tuple, TupleId, Type, template, tuple};

use crate::harness::*;

/// Values of one type stand in their order, and those that are equal share a rank.
const VALUES: [(Field, u8); 20] = [
    (Field::String(""), 0),
    (Field::String("a"), 1),
    (Field::String("a*b"), 2),
    (Field::String("aab"), 3),
    (Field::String("é%"), 4),
    (Field::Int(i64::MIN), 0),
    (Field::Int(0), 1),
    (Field::Int(1), 2),
    (Field::Float(-0.0), 0),
    (Field::Float(0.0), 0),
    (Field::Float(1.0), 1),
    (Field::Bool(false), 0),
    (Field::Bool(true), 1),
    (Field::Bytes(b""), 0),
    (Field::Bytes(b"a"), 1),
    (Field::Xml("<a/>"), 0),
    (Field::Xml("<a></a>"), 1),
    (Field::Json(r#"{"a":1,"b":[]}"#), 0),
    (Field::Json(r#"{ "b": [], "a": 1 }"#), 0),
    (Field::Json("1"), 1),
];

type Value = (Field<'static>, u8);

#[derive(Clone, Debug)]
enum ModelTerm {
    Is(Value),
    Not(Value),
    Any(Type),
    Within(Type, Option<Value>, Option<Value>),
    Glob(String),
    Wildcard,
}

fn fits(terms: &[ModelTerm], values: &[Value]) -> bool {
    match (terms, values) {
        ([ModelTerm::Wildcard, rest @ ..], _) => {
            (0..=values.len()).any(|n| fits(rest, &values[n..]))
        }
        ([term, terms @ ..], [value, values @ ..]) => accepts(term, *value) && fits(terms, values),
        _ => terms.is_empty() && values.is_empty(),
    }
}

fn accepts(term: &ModelTerm, (field, rank): Value) -> bool {
    let (kind, is_blank) = (field.kind(), matches!(field, Field::Blank(_)));
    match term {
        ModelTerm::Is(own) => own.0.kind() == kind && (is_blank || own.1 == rank),
        ModelTerm::Not(own) => own.0.kind() != kind || is_blank || own.1 != rank,
        ModelTerm::Any(own) => *own == kind,
        ModelTerm::Within(own, min, max) => {
            let ranks = min.map_or(0, |it| it.1)..=max.map_or(u8::MAX, |it| it.1);
            *own == kind && (is_blank || ranks.contains(&rank))
        }
        ModelTerm::Glob(glob) => match field {
            Field::String(text) => globs(glob.as_bytes(), text.as_bytes()),
            _ => field == Field::Blank(Type::String),
        },
        ModelTerm::Wildcard => unreachable!(),
    }
}

fn globs(glob: &[u8], text: &[u8]) -> bool {
    match (glob, text) {
        ([b'*', rest @ ..], _) => (0..=text.len()).any(|n| globs(rest, &text[n..])),
        ([a, glob @ ..], [b, text @ ..]) => a == b && globs(glob, text),
        _ => glob.is_empty() && text.is_empty(),
    }
}

fn any_value(rng: &mut Rng) -> Value {
    rng.choice(VALUES).unwrap()
}

/// A third begin `"a", 0`, so that one pair and one signature have too many to be simply all read.
fn any_tuple(rng: &mut Rng) -> Vec<Value> {
    let common = if rng.u8(..3) == 0 { &[VALUES[1], VALUES[6]][..] } else { &[] };
    let more = if common.is_empty() { rng.usize(1..5) } else { rng.usize(..5) / 4 };
    let mut values = [common, &Vec::from_iter((0..more).map(|_| any_value(rng)))].concat();
    for value in values.iter_mut().filter(|_| rng.u8(..12) == 0) {
        value.0 = Field::Blank(value.0.kind());
    }
    values
}

/// The terms are derived from a tuple, so that most match something.
fn any_terms(rng: &mut Rng, model: &[Value]) -> Vec<ModelTerm> {
    let mut terms = Vec::new();
    for (field, rank) in model {
        let kind = field.kind();
        let same_type = Vec::from_iter(VALUES.into_iter().filter(|it| it.0.kind() == kind));
        let [a, b] = [(); 2].map(|()| *rng.choice(&same_type).unwrap());
        terms.push(match (rng.u8(..14), kind) {
            (0, _) => ModelTerm::Wildcard,
            (1, _) => ModelTerm::Not(any_value(rng)),
            (2, Type::String) => ModelTerm::Glob(
                (0..rng.u8(..5)).filter_map(|_| rng.choice(['a', 'b', '*', '*', '%'])).collect(),
            ),
            (2..=5, _) | (6..=7, Type::Json | Type::Xml) => ModelTerm::Any(kind),
            (6, _) => ModelTerm::Within(kind, Some(a), rng.bool().then_some(b)),
            (7, _) => ModelTerm::Within(kind, None, Some(b)),
            _ if *field == Field::Blank(kind) => ModelTerm::Is(a),
            _ => ModelTerm::Is((*field, *rank)),
        });
        terms.extend((rng.u8(..10) == 0).then_some(ModelTerm::Wildcard));
    }
    terms
}

fn template_of(terms: &[ModelTerm]) -> Template {
    Template::new(terms.iter().map(|term| match term.clone() {
        ModelTerm::Is(value) => value.0.into(),
        ModelTerm::Not(value) => Match::not(value.0),
        ModelTerm::Any(kind) => kind.into(),
        ModelTerm::Within(_, Some(min), Some(max)) => Match::between(min.0, max.0),
        ModelTerm::Within(_, Some(min), None) => Match::at_least(min.0),
        ModelTerm::Within(_, None, max) => Match::at_most(max.unwrap().0),
        ModelTerm::Glob(glob) => Match::glob(glob),
        ModelTerm::Wildcard => Match::wildcard(),
    }))
}

fn tuple_of(values: &[Value]) -> Tuple {
    Tuple::new(values.iter().map(|value| value.0))
}

fn ids(entries: impl IntoIterator<Item = Entry>) -> Vec<TupleId> {
    entries.into_iter().map(|entry| entry.id()).collect()
}

async fn check_reads(space: &Space, template: &Template, expected: &[TupleId], case: &str) {
    assert_eq!(ids(space.read_all(template).await.unwrap()), expected, "all: {case}");
    assert_eq!(space.count(template).await, Ok(expected.len() as u64), "count: {case}");
    let first = ids(space.read(&template.clone().first()).await.unwrap());
    assert_eq!(first.first(), expected.first(), "first: {case}");
    let any = ids(space.read(template).await.unwrap()).pop();
    assert!(any.map_or(expected.is_empty(), |id| expected.contains(&id)), "random: {case}");
}

#[tokio::test]
async fn every_index_finds_what_a_plain_matcher_does() {
    let seed = std::env::var("SEED").map_or(fastrand::u64(..), |seed| seed.parse().unwrap());
    let rng = &mut Rng::with_seed(seed);
    let server = TestServer::new().await;
    let space = server.local_space().await;
    let generated = Vec::from_iter((0..1500).map(|_| any_tuple(rng)));
    let written = space.write_all(&Vec::from_iter(generated.iter().map(|it| tuple_of(it)))).await;
    let mut model = Vec::from_iter(written.unwrap().into_iter().zip(generated));
    assert!(space.count(&template!["a", 0]).await.unwrap() > 256, "seed {seed}");

    for round in 0..300 {
        let chosen = rng.usize(..model.len());
        let terms = any_terms(rng, &model[chosen].1);
        let (template, case) = (template_of(&terms), &format!("seed {seed}, {terms:?}"));
        let matching = model.iter().filter(|(_, values)| fits(&terms, values));
        let expected = Vec::from_iter(matching.map(|it| it.0));
        check_reads(&space, &template, &expected, case).await;

        let after = model[chosen].0;
        let page = expected.iter().copied().filter(|id| *id > after).take(20);
        let found = ids(space.page(&template, Some(after), 20).await.unwrap());
        assert_eq!(found, Vec::from_iter(page), "page: {case}");
        check_reads(&space, &Template::by_id(after), &[after], case).await;

        if round % 6 == 0 {
            model[chosen].1 = any_tuple(rng);
            assert_eq!(space.update(after, &tuple_of(&model[chosen].1)).await, Ok(true));
        } else if round % 6 == 3 {
            let taken = ids(space.take(&template).await.unwrap()).pop();
            assert!(taken.map_or(expected.is_empty(), |id| expected.contains(&id)), "take: {case}");
            model.retain(|it| Some(it.0) != taken);
        }
    }
    check_reads(&space, &template![], &Vec::from_iter(model.iter().map(|it| it.0)), "all").await;
}

#[tokio::test]
async fn a_random_choice_reaches_every_match_through_every_index() {
    let server = TestServer::new().await;
    let space = server.local_space().await;
    let many = Vec::from_iter((0..300).map(|n| tuple!["many", 0, n]));
    space.write_all(&many).await.unwrap();
    space.write_all(&Vec::from_iter((0..25).map(|n| tuple!["few", n < 99]))).await.unwrap();
    let some = || Match::at_most(24);
    for template in [
        template!["few", true],
        template![Type::String, Type::Bool],
        template!["many", 0, some()],
        template![Type::String, Type::Int, some()],
        template![Match::wildcard(), some()],
    ] {
        let mut unseen = BTreeSet::from_iter(ids(space.read_all(&template).await.unwrap()));
        assert_eq!(unseen.len(), 25);
        for tries in 0.. {
            assert!(tries < 3000, "{template:?} never gave {unseen:?}");
            unseen.remove(&space.read(&template).await.unwrap().unwrap().id());
            if unseen.is_empty() {
                break;
            }
        }
    }
}
