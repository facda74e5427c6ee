//! The limits on how many of a thing a host has, and on its disk. Through a node, reaching them would
//! take minutes.

use std::time::Duration;

use super::harness::{NAME, TestLeader, write};
use crate::{
    ChangeKind, ErrorKind, Template, template, tuple,
    wire::{Cardinality, Login, Op, SpaceAnswer, TupleOp},
};

const LIMIT: Result<(), ErrorKind> = Err(ErrorKind::Limit);
const CREATE: Op = Op::Create { registers: true };

/// Asserts that exactly `count` leases can be open, and that ending one makes room for one.
#[track_caller]
fn has_room_for(count: u64, open: impl Fn(u64) -> Op) {
    let mut host = TestLeader::new();
    (0..count).for_each(|lease_number| host.call(NAME, open(lease_number)).unwrap());
    assert_eq!(host.call(NAME, open(count)), LIMIT);
    assert_eq!(host.call(NAME, open(0)), Ok(()), "a repeat needs no room");
    host.call(NAME, Op::EndLease(0)).unwrap();
    assert_eq!([count, count + 1].map(|it| host.call(NAME, open(it))), [Ok(()), LIMIT]);
}

fn wait(template: &Template, lease_number: u64) -> Op {
    Op::Tuples(None, TupleOp::Read(template.0.clone(), Cardinality::Waiting(lease_number)))
}

#[test]
fn a_host_has_1000_spaces() {
    let mut host = TestLeader::new();
    (1..1000).for_each(|number| host.call(&format!("{number}"), CREATE).unwrap());
    assert_eq!(host.call("more", CREATE), LIMIT);
    host.fail_over();
    assert_eq!(host.call(NAME, Op::Versions), Ok(()));
}

#[test]
fn a_space_has_1000_versions() {
    let (mut host, next) = (TestLeader::new(), || Op::CreateVersion(None, String::new()));
    (1..1000).for_each(|_| host.call(NAME, next()).unwrap());
    assert_eq!(host.call(NAME, next()), LIMIT);
    host.call("other", CREATE).unwrap();
    assert_eq!(host.call("other", next()), Ok(()));
}

#[test]
fn a_host_has_10_000_users() {
    let mut host = TestLeader::new();
    let mut register = |name: &str| {
        let mut call = host.request(NAME, Op::Open { registers: true });
        call.request.login = Some(Login { user: name.into(), password: "pw".into() });
        host.finish(&mut call).map(drop)
    };
    // The admin is the first.
    (1..10_000).for_each(|number| register(&format!("{number}")).unwrap());
    assert_eq!(register("more"), LIMIT);
}

#[test]
fn a_host_has_10_000_open_transactions() {
    has_room_for(10_000, Op::Begin);
}

#[test]
fn a_host_has_10_000_waits() {
    has_room_for(10_000, |lease_number| wait(&template![], lease_number));
}

#[test]
fn a_host_has_10_000_watches() {
    has_room_for(10_000, |lease_number| Op::Watch {
        lease_number,
        template: template![].0,
        kinds: ChangeKind::ALL.into(),
        after: None,
    });
}

#[test]
fn the_templates_that_wait_at_a_host_take_64_mib() {
    // With its type, its length and the overhead of a term, this is 1 MiB.
    let large = template![&vec![7; (1 << 20) - 68][..]];
    has_room_for(64, |lease_number| wait(&large, lease_number));
}

#[test]
fn a_full_disk_refuses_only_what_adds_tuples_and_removals_make_room() {
    let mut host = TestLeader::new();
    host.round.disk = Some(2 << 20);
    let write = |within| write(within, &[tuple![&"x".repeat(20_000)]]);
    let commit = |host: &mut TestLeader, op| {
        let result = host.call(NAME, op);
        host.settle();
        result
    };
    let fill = |host: &mut TestLeader| {
        let count = (0..1000).take_while(|_| commit(host, write(None)).is_ok()).count();
        assert_eq!(commit(host, write(None)), Err(ErrorKind::Storage));
        count
    };
    let count = fill(&mut host);
    assert!(count > 90, "{count}");

    for (lease_number, op) in [
        (1, write(Some(1))),
        (2, Op::Tuples(Some(2), TupleOp::Take(template![].0, Cardinality::UpTo(5)))),
    ] {
        commit(&mut host, Op::Begin(lease_number)).unwrap();
        commit(&mut host, op).unwrap();
    }
    assert_eq!(commit(&mut host, Op::Commit(1)), Err(ErrorKind::Storage));
    assert_eq!(commit(&mut host, Op::CreateVersion(None, String::new())), Err(ErrorKind::Storage));
    let take = |how_many| Op::Tuples(None, TupleOp::Take(template![].0, how_many));
    assert_eq!(commit(&mut host, take(Cardinality::All)), Err(ErrorKind::Storage));
    let taken = host.answer(take(Cardinality::UpTo(50)));
    assert!(matches!(taken, Ok(SpaceAnswer::Found(found)) if found.len() == 3));
    commit(&mut host, Op::Commit(2)).unwrap();
    assert!(fill(&mut host) >= 3);
    commit(&mut host, Op::Tuples(None, TupleOp::Delete(template![].0, Cardinality::All))).unwrap();
    assert!(fill(&mut host) > count / 2);
}

#[test]
fn a_large_removal_on_a_full_disk_adds_little_to_it() {
    let (mut host, size) = (TestLeader::new(), 20_000);
    for _ in 0..4 {
        host.call(NAME, write(None, &vec![tuple![&"x".repeat(size)]; 100])).unwrap();
    }
    host.round.disk = Some(0);
    host.settle();
    let (before, delete) = (host.round.used(), TupleOp::Delete(template![].0, Cardinality::All));
    let mut call = host.request(NAME, Op::Tuples(None, delete));
    while host.handle(&mut call).is_none() {
        host.pass(Duration::from_millis(100));
        assert!(host.round.used() < before + 10 * size);
    }
    (0..100).for_each(|_| host.pass(Duration::from_millis(100)));
    assert!(host.round.used() < 10 * size);
}
