//! Every kind of call and answer, held to the bytes in `frames.txt`. Stores keep answers and
//! changes, so a line for those is never changed or removed. A new kind gets a new line.

use std::collections::BTreeSet;

use super::*;
use crate::{Field, Match, Template, TupleId, limits::MAX_ITEMS, template, tuple};

#[derive(Default)]
struct Frames(Vec<String>);

impl Frames {
    fn add<T: Serialize + DeserializeOwned>(&mut self, name: &str, value: &T) {
        let bytes = encode(value);
        assert_eq!(decode::<T>(&bytes).map(|it| encode(&it)).as_ref(), Some(&bytes), "{name}");
        let hex = String::from_iter(bytes.iter().map(|byte| format!("{byte:02x}")));
        self.0.push(format!("{name} {hex}"));
    }

    /// Fails unless there is one of each variant.
    fn add_all<T: Serialize + DeserializeOwned>(&mut self, name: &str, values: &[T]) {
        // This error is the only place where serde lists the variants.
        let unknown = serde_json::from_str::<T>(r#""?""#).err().unwrap().to_string();
        let variants = Vec::from_iter(unknown.split('`').skip(3).step_by(2));
        let mut missing = BTreeSet::from_iter(&variants);
        for value in values {
            let variant = &variants[usize::from(encode(value)[0])];
            missing.remove(variant);
            self.add(&format!("{name}.{variant}"), value);
        }
        assert!(missing.is_empty(), "no frame of {name} is recorded for {missing:?}");
    }
}

const POSITION: LogPosition = LogPosition { history: 3, offset: 400, serial: 1 };

fn node() -> NodeId {
    "ab".repeat(16).parse().unwrap()
}

fn wire_template() -> WireTemplate {
    template!["job", Type::Int].0
}

fn wire_tuple() -> WireTuple {
    (&tuple!["job", 7].with_ttl(Duration::from_secs(60))).into()
}

fn calls(frames: &mut Frames) {
    let request = SpaceRequest {
        call_id: CallId { caller: 1, number: 300 },
        is_repeat: true,
        client: [1; 16],
        node: node(),
        login: Some(Login { user: "ann".into(), password: "sesame".into() }),
        space: "jobs".into(),
        version: Some((2, 5)),
        op: Op::List,
    };
    frames.add("request", &request);
    frames.add(
        "request.bare",
        &SpaceRequest { is_repeat: false, login: None, version: None, ..request },
    );
    let (kinds, after) = (vec![ChangeKind::Update], Some(POSITION));
    frames.add_all(
        "op",
        &[
            Op::List,
            Op::Stats,
            Op::Create { registers: true },
            Op::Open { registers: false },
            Op::Tuples(Some(1), TupleOp::Count(wire_template())),
            Op::Begin(1),
            Op::Prepare(1),
            Op::Commit(1),
            Op::Renew(1),
            Op::EndLease(1),
            Op::AwaitWakeup(1),
            Op::Page { template: wire_template(), after: 2, limit: 3, iterator: Some(1) },
            Op::Watch { lease_number: 1, template: wire_template(), kinds, after },
            Op::UndoTake(1),
            Op::ForgetTake,
            Op::Versions,
            Op::CreateVersion(Some((2, 5)), "new".into()),
            Op::Describe("text".into()),
            Op::Signatures,
            Op::Activity { after: 1 },
            Op::Grant { user: "bo".into(), right: Right::Manage, is_given: true },
            Op::Grants,
            Op::Users,
            Op::Progress(CallId { caller: 1, number: 2 }),
            Op::RemoveUser("bo".into()),
            Op::SetPassword(Login { user: "bo".into(), password: "new".into() }),
        ],
    );
    frames.add_all(
        "tuples",
        &[
            TupleOp::Write(vec![wire_tuple(), (&tuple![true]).into()]),
            TupleOp::WriteUnless(wire_tuple(), wire_template()),
            TupleOp::Update(1, wire_tuple(), wire_template()),
            TupleOp::Read(wire_template(), Cardinality::One),
            TupleOp::Take(wire_template(), Cardinality::Waiting(1)),
            TupleOp::Delete(wire_template(), Cardinality::All),
            TupleOp::Count(wire_template()),
            TupleOp::Release(vec![1, 2]),
        ],
    );
    frames.add_all(
        "cardinality",
        &[
            Cardinality::One,
            Cardinality::Waiting(1),
            Cardinality::UpTo(2),
            Cardinality::All,
            Cardinality::Only,
        ],
    );
}

fn answers(frames: &mut Frames) {
    let (author, description) = (Some("ann".into()), "text".into());
    let version = VersionInfo { number: (2, 5), author, description, created: 1_800_000_000_000 };
    let activity = Activity {
        number: 1,
        node: node(),
        user: Some("ann".into()),
        operation: Operation::Take,
        count: 2,
        sample: Some(wire_tuple().0),
    };
    let change = TupleChange { id: 1, before: Some(wire_tuple().0), after: None, is_expiry: true };
    let stats = SpaceStats {
        name: Some("jobs".into()),
        tuples: 1,
        waits: 2,
        watches: 3,
        transactions: 4,
        operations: [5, 6, 7, 8, 9],
    };
    frames.add_all(
        "answer",
        &[
            SpaceAnswer::Refused(ErrorKind::Forbidden, "why".into()),
            SpaceAnswer::Retry(ErrorKind::Locked, "why".into()),
            SpaceAnswer::Done,
            SpaceAnswer::Ids(vec![1, 2]),
            SpaceAnswer::Found(vec![(1, wire_tuple())]),
            SpaceAnswer::Count(3),
            SpaceAnswer::Version((2, 5)),
            SpaceAnswer::Page { found: vec![(1, wire_tuple())], is_last: true },
            SpaceAnswer::Changes {
                events: vec![(None, POSITION), (Some(change), POSITION)],
                position: POSITION,
                has_more: false,
            },
            SpaceAnswer::Versions(vec![version]),
            SpaceAnswer::Grants(vec![("bo".into(), Right::Write)]),
            SpaceAnswer::Names(node(), vec!["jobs".into()]),
            SpaceAnswer::Signatures(vec![(vec![Type::String, Type::Int], 3)]),
            SpaceAnswer::Activity(vec![activity]),
            SpaceAnswer::Stats(vec![stats]),
            SpaceAnswer::Working,
            SpaceAnswer::Users(vec![User {
                name: "bo".into(),
                is_admin: true,
                is_configured: false,
                is_spectator: true,
            }]),
        ],
    );
    frames.add("reply.latest", &(SpaceAnswer::Count(3), (2_u32, 5_u32)));
}

fn tuples_and_templates(frames: &mut Frames) {
    let (bytes, json, xml) = (&b"hi"[..], Field::Json("[1]"), Field::Xml("<a/>"));
    let tuple = tuple![true, -7, 1.5, "é", bytes, json, xml, Type::Int];
    frames.add("tuple", &WireTuple::from(&tuple));
    frames.add("template.oldest", &template![1].first().0);
    frames.add("template.id", &Template::by_id(TupleId(7)).0);
    let (range, glob) = (Match::between(1, 5), Match::glob("a*"));
    let terms = template![1, Type::Int, range, glob, Match::not(1), Match::wildcard()].0.terms;
    frames.add_all("term", &terms);
}

fn names(frames: &mut Frames) {
    use {ErrorKind::*, Operation as O, Right as R, Type::*};
    frames.add_all("type", &[Bool, Int, Float, String, Bytes, Json, Xml]);
    frames.add_all("right", &[R::Read, R::Write, R::Manage, R::Create, R::Admin]);
    frames.add_all("change", ChangeKind::ALL);
    frames.add_all("operation", &[O::Write, O::Update, O::Read, O::Take, O::Delete]);
    frames.add_all(
        "error",
        &[
            Invalid,
            Limit,
            NoHost,
            SeveralHosts,
            NotFound,
            Exists,
            Unauthorized,
            Forbidden,
            Locked,
            Aborted,
            Timeout,
            OutcomeUnknown,
            Storage,
            ShutDown,
            InUse,
            SeveralMatches,
        ],
    );
}

#[test]
fn every_call_and_answer_has_its_recorded_bytes() {
    let mut frames = Frames::default();
    [calls, answers, tuples_and_templates, names].iter().for_each(|add| add(&mut frames));
    let made = BTreeSet::from_iter(frames.0.iter().map(String::as_str));
    let recorded = BTreeSet::from_iter(include_str!("frames.txt").lines());
    let [broken, new] =
        [&recorded - &made, &made - &recorded].map(|it| Vec::from_iter(it).join("\n"));
    assert!(made == recorded, "\nno longer made:\n{broken}\nnot recorded:\n{new}\n");
}

#[test]
fn a_list_that_is_past_its_limit_is_not_decoded() {
    let template = |count| encode(&Template::new(vec![Match::wildcard(); count]).0);
    assert!(
        decode::<WireTemplate>(&template(256)).is_some()
            && decode::<WireTemplate>(&template(257)).is_none()
    );
    for (count, is_decoded) in [(MAX_ITEMS, true), (MAX_ITEMS + 1, false)] {
        let empty = WireTuple(Bytes::new(), None);
        let call = encode(&TupleOp::Write(vec![empty.clone(); count]));
        assert_eq!(decode::<TupleOp>(&call).is_some(), is_decoded);
        for answer in [
            SpaceAnswer::Found(vec![(0, empty); count]),
            SpaceAnswer::Names(node(), vec![String::new(); count]),
        ] {
            assert_eq!(decode_reply(&encode(&answer)).is_some(), is_decoded);
        }
    }
}
