//! A new leader after any round: a large change is visible whole or not at all, and takes effect once.

use std::time::Duration;

use super::harness::{NAME, TestLeader, write};
use crate::{
    ChangeKind, ErrorKind, Match, Tuple, Type,
    leader::PendingCall,
    template, tuple,
    wire::{Cardinality, LogPosition, Op, SpaceAnswer, SpaceRequest, TupleOp},
};

/// More than two steps of a job.
const MANY: i64 = 600;

fn many(name: &str) -> Vec<Tuple> {
    (0..MANY).map(|n| tuple![name, n]).collect()
}

fn watch(after: Option<LogPosition>) -> Op {
    Op::Watch { lease_number: 99, template: template![].0, kinds: ChangeKind::ALL.into(), after }
}

/// How many changes follow a position, and the position after them.
fn changes(leader: &mut TestLeader, after: Option<LogPosition>) -> (usize, LogPosition) {
    let Ok(SpaceAnswer::Changes { events, position, has_more }) = leader.answer(watch(after))
    else {
        panic!("the watch is refused");
    };
    assert!(events.iter().all(|(change, _)| change.is_some()), "the watch has a gap");
    let (more, end) = if has_more { changes(leader, Some(position)) } else { (0, position) };
    (events.len() + more, end)
}

/// Reads through the list of all tuples, and through each index.
fn contents(leader: &mut TestLeader) -> Vec<Tuple> {
    let all = leader.read_all(&template![]);
    assert_eq!(leader.read_all(&template![Type::String, Type::Int]), all);
    let by_name = ["old", "new"].map(|it| leader.read_all(&template![it, Match::wildcard()]));
    assert_eq!(by_name.concat(), all);
    let by_pair = ["old", "new"].map(|it| leader.read_all(&template![it, MANY - 1]));
    assert_eq!(by_pair.concat().len() * MANY as usize, all.len());
    all
}

/// Makes the call that `prepare` returns again and again, with a failover after each number of rounds.
fn interrupt(prepare: impl Fn(&mut TestLeader) -> Op, after: &[Tuple], changed: i64) {
    let mut rows = None;
    for rounds in 0.. {
        let (mut leader, before) = (TestLeader::new(), many("old"));
        leader.call(NAME, write(None, &before)).unwrap();
        leader.settle();
        let (position, op) = (changes(&mut leader, None).1, prepare(&mut leader));
        let mut call = leader.request(NAME, op.clone());
        let call_id = call.request.call_id;
        assert!(leader.handle(&mut call).is_none(), "it takes no job");
        let is_last = (0..=rounds).any(|_| !leader.next_round());
        let seen = contents(&mut leader);
        assert!(seen == before || seen == after, "part of it is visible after {rounds} rounds");

        leader.fail_over();
        assert_eq!(contents(&mut leader), seen);
        let request = leader.request(NAME, op).request;
        let mut repeat = PendingCall::new(SpaceRequest { call_id, is_repeat: true, ..request });
        leader.finish(&mut repeat).unwrap();
        leader.settle();
        assert_eq!(contents(&mut leader), after);
        assert_eq!(changes(&mut leader, Some(position)).0, changed as usize);
        // Nothing is left of an attempt that was undone. The indexes have a few rows that depend on the ids.
        let count = leader.round.rows.0.len();
        assert!(count.abs_diff(*rows.get_or_insert(count)) < 100, "{count} rows, and {rows:?}");
        if is_last {
            return;
        }
    }
}

#[test]
fn a_large_write_takes_effect_once() {
    interrupt(|_| write(None, &many("new")), &[many("old"), many("new")].concat(), MANY);
}

#[test]
fn a_large_removal_takes_effect_once() {
    for removal in [TupleOp::Take, TupleOp::Delete] {
        interrupt(|_| Op::Tuples(None, removal(template![].0, Cardinality::All)), &[], MANY);
    }
}

#[test]
fn a_large_prepared_transaction_is_committed_once() {
    let prepare = |leader: &mut TestLeader| {
        let take = Op::Tuples(Some(1), TupleOp::Take(template![].0, Cardinality::All));
        for op in [Op::Begin(1), take, Op::Prepare(1)] {
            leader.call(NAME, op).unwrap();
        }
        Op::Commit(1)
    };
    interrupt(prepare, &[], MANY);
}

#[test]
fn a_new_version_is_made_once() {
    interrupt(|_| Op::CreateVersion(None, String::new()), &many("old"), 0);
}

#[test]
fn a_new_version_has_the_changes_that_were_made_while_it_was_copied() {
    let (mut leader, mut expected) = (TestLeader::new(), many("old"));
    leader.call(NAME, write(None, &expected)).unwrap();
    leader.settle();
    let mut copying = leader.request(NAME, Op::CreateVersion(None, String::new()));
    for n in 0.. {
        if leader.handle(&mut copying).is_some() {
            assert!(n > 1, "it took one step");
            break;
        }
        let take = TupleOp::Take(template!["old", n * 100].0, Cardinality::One);
        leader.call(NAME, Op::Tuples(None, take)).unwrap();
        leader.call(NAME, write(None, &[tuple!["new", n]])).unwrap();
        expected.retain(|it| *it != tuple!["old", n * 100]);
        expected.push(tuple!["new", n]);
        leader.next_round();
    }
    assert!(matches!(leader.answer(Op::Versions), Ok(SpaceAnswer::Versions(it)) if it.len() == 2));
    assert_eq!(leader.read_all(&template![]), expected);
    assert_eq!(leader.read_all(&template![Type::String, Type::Int]), expected);
}

#[test]
fn an_open_transaction_aborts_and_its_ids_are_not_given_again() {
    let mut leader = TestLeader::new();
    leader.call(NAME, write(None, &[tuple![1]])).unwrap();
    leader.call(NAME, Op::Begin(1)).unwrap();
    leader.call(NAME, Op::Tuples(Some(1), TupleOp::Take(template![].0, Cardinality::One))).unwrap();
    let id = |answer| match answer {
        Ok(SpaceAnswer::Ids(ids)) => ids[0],
        other => panic!("{other:?}"),
    };
    let aborted = id(leader.answer(write(Some(1), &[tuple![2]])));
    leader.fail_over();
    assert_eq!(leader.call(NAME, Op::Commit(1)), Err(ErrorKind::Aborted));
    assert!(id(leader.answer(write(None, &[tuple![3]]))) > aborted);
    assert_eq!(leader.read_all(&template![]), [tuple![1], tuple![3]]);
}

#[test]
fn a_late_commit_or_abort_does_not_touch_a_later_transaction() {
    let mut leader = TestLeader::new();
    for op in [Op::Begin(1), Op::EndLease(1), Op::Begin(2), write(Some(2), &[tuple![2]])] {
        leader.call(NAME, op).unwrap();
    }
    assert_eq!(leader.call(NAME, Op::Commit(1)), Err(ErrorKind::Aborted));
    leader.call(NAME, Op::EndLease(1)).unwrap();
    assert_eq!(leader.read_all(&template![]), []);
    leader.call(NAME, Op::Commit(2)).unwrap();
    assert_eq!(leader.read_all(&template![]), [tuple![2]]);
}

#[test]
fn a_new_leader_removes_a_tuple_when_its_time_to_live_ends() {
    let (mut leader, second) = (TestLeader::new(), Duration::from_secs(1));
    leader.call(NAME, write(None, &[tuple![1].with_ttl(2 * second)])).unwrap();
    leader.pass(second);
    let position = changes(&mut leader, None).1;
    leader.fail_over();
    leader.pass(second - Duration::from_millis(1));
    assert_eq!(leader.read_all(&template![])[0].ttl(), Some(Duration::from_millis(1)));
    leader.next_round();
    leader.pass(Duration::from_millis(1));
    assert_eq!(changes(&mut leader, Some(position)).0, 1);
    assert_eq!(leader.read_all(&template![]), []);
}

#[test]
fn a_time_to_live_is_not_shortened_when_the_time_jumps() {
    let (mut leader, second) = (TestLeader::new(), Duration::from_secs(1));
    leader.round.clock_doubt = 20_000;
    leader.call(NAME, write(None, &[tuple![1].with_ttl(second)])).unwrap();
    leader.pass(20 * second);
    assert_eq!(leader.read_all(&template![])[0].ttl(), Some(second));
}
