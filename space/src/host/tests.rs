//! The limits on how many of a thing a host has. Through a node, reaching them would take minutes.

use tempfile::TempDir;

use super::{
    Host,
    state::{Caller, State},
};
use crate::{
    ChangeKind, ErrorKind, Store, Template, template,
    wire::{self, Answer, Ask, Extent, Op, Stamp, TupleOp},
};

const NAME: &str = "jobs";
const LIMIT: Result<(), ErrorKind> = Err(ErrorKind::Limit);

struct Bench {
    state: State,
    calls: u64,
    _folder: TempDir,
}

impl Bench {
    /// With one space. Nothing is ever committed.
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let builder = Host::builder(Store::open(&folder).unwrap()).admin("root", "pw");
        let mut state = State::new(builder.store, builder.rules);
        state.store.begin().unwrap();
        state.ensure_space(NAME).unwrap();
        Self { state, calls: 0, _folder: folder }
    }

    fn call(&mut self, space: &str, op: Op) -> Result<(), ErrorKind> {
        self.calls += 1;
        let stamp = Stamp { client: [0; 16], number: self.calls, floor: self.calls };
        let caller = Caller {
            user: None,
            password_hash: None,
            node: "0".repeat(32).parse().unwrap(),
            client: [0; 16],
        };
        let ask =
            Ask { stamp, is_repeat: false, login: None, space: space.into(), version: None, op };
        let answer = self.state.answer(ask, &caller).map_err(|it| it.into_error().kind())?;
        match wire::decode(&answer).unwrap() {
            Answer::Refused(kind, _) => Err(kind),
            _ => Ok(()),
        }
    }

    /// Just so many handles can be open, and to release one makes room for one.
    #[track_caller]
    fn has_room_for(&mut self, count: u64, open: impl Fn(u64) -> Op) {
        (0..count).for_each(|handle| self.call(NAME, open(handle)).unwrap());
        assert_eq!(self.call(NAME, open(count)), LIMIT);
        assert_eq!(self.call(NAME, open(0)), Ok(()), "a repeat needs no room");
        self.call(NAME, Op::Release(0)).unwrap();
        assert_eq!([count, count + 1].map(|it| self.call(NAME, open(it))), [Ok(()), LIMIT]);
    }
}

fn wait(template: &Template, handle: u64) -> Op {
    Op::Tuples(None, TupleOp::Read(template.0.clone(), Extent::Waiting(handle)))
}

#[test]
fn a_host_has_1000_spaces() {
    let mut host = Bench::new();
    (1..1000).for_each(|number| host.call(&format!("{number}"), Op::Create).unwrap());
    assert_eq!(host.call("more", Op::Create), LIMIT);
    assert!(host.state.ensure_space(NAME).is_ok(), "a full host starts again");
}

#[test]
fn a_space_has_1000_versions() {
    let (mut host, next) = (Bench::new(), || Op::CreateVersion(None, String::new()));
    (1..1000).for_each(|_| host.call(NAME, next()).unwrap());
    assert_eq!(host.call(NAME, next()), LIMIT);
    host.call("other", Op::Create).unwrap();
    assert_eq!(host.call("other", next()), Ok(()));
}

#[test]
fn a_host_has_10_000_users_and_its_admins() {
    let mut host = Bench::new();
    let mut register = |name: &str| {
        host.state.register(name.into(), String::new()).map_err(|it| it.into_error().kind())
    };
    (0..10_000).for_each(|number| register(&format!("{number}")).unwrap());
    assert_eq!([register("more"), register("root")], [LIMIT, Ok(())]);
}

#[test]
fn a_host_has_10_000_open_transactions() {
    Bench::new().has_room_for(10_000, Op::Begin);
}

#[test]
fn a_host_has_10_000_waits() {
    Bench::new().has_room_for(10_000, |handle| wait(&template![], handle));
}

#[test]
fn a_host_has_10_000_watches() {
    Bench::new().has_room_for(10_000, |handle| Op::Watch {
        handle,
        wanted: template![].0,
        kinds: ChangeKind::ALL.into(),
        after: None,
    });
}

#[test]
fn the_templates_that_wait_at_a_host_take_64_mib() {
    // With its type, its length and what keeping it costs, this is 1 MiB.
    let large = template![&vec![7; (1 << 20) - 68][..]];
    Bench::new().has_room_for(64, |handle| wait(&large, handle));
}
