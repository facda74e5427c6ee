//! Each check can fail: a short history that is right is made wrong in one way at a time.

use std::time::Duration;

use tokio::time::Instant;

use super::{
    checks::{Conditions, check},
    history::{
        BATCH_SIZE, Change,
        Effect::{self, Taken, Updated, Written},
        History, Item, Kind, Read, Span, WatchEvent,
    },
};

const fn item(id: i64, kind: Kind) -> Item {
    Item { id, kind, group: id, index: 0 }
}

const TAKEN: Item = item(1, Kind::Task);
const KEPT: Item = item(2, Kind::Task);
const RESULT: Item = item(3, Kind::Result);
const ABORTED: Item = item(4, Kind::Result);
const FIRST_LOCK: Item = item(5, Kind::Lock);
const RENEWED_LOCK: Item = Item { index: 1, ..FIRST_LOCK };
const SECOND_LOCK: Item = item(6, Kind::Lock);

// Indexes of the changes.
const COMMIT: usize = 2;
const RENEWAL: usize = 4;
const SECOND_ACQUISITION: usize = 5;
const BATCH_WRITE: usize = 7;

fn event(before: Option<Item>, after: Option<Item>) -> WatchEvent {
    WatchEvent::Change { before, after, is_expiry: false }
}

/// A call that takes one second, so many seconds after the first began.
fn at(history: &History, seconds: u64) -> Span {
    let start = history.changes[0].span.start + Duration::from_secs(seconds);
    start..start + Duration::from_secs(1)
}

fn add_change(history: &mut History, seconds: u64, effects: impl IntoIterator<Item = Effect>) {
    let change = Change { span: at(history, seconds), effects: Vec::from_iter(effects) };
    history.changes.push(change);
}

fn add_read(history: &mut History, seconds: u64, kind: Kind, count: usize, items: &[Item]) {
    history.reads.push(Read { span: at(history, seconds), kind, count, items: items.into() });
}

fn right_history() -> History {
    let (now, mut history) = (Instant::now(), History::default());
    let batch = Vec::from_iter((100..).take(BATCH_SIZE).map(|id| item(id, Kind::Batch)));
    let span = now..now + Duration::from_secs(1);
    history.changes.push(Change { span, effects: vec![Written(TAKEN)] });
    add_change(&mut history, 2, [Written(KEPT)]);
    add_change(&mut history, 4, [Taken(TAKEN), Written(RESULT)]);
    add_change(&mut history, 6, [Written(FIRST_LOCK)]);
    add_change(&mut history, 8, [Updated(RENEWED_LOCK)]);
    add_change(&mut history, 12, [Written(SECOND_LOCK)]);
    add_change(&mut history, 14, [Taken(SECOND_LOCK)]);
    add_change(&mut history, 16, batch.iter().copied().map(Written));
    add_read(&mut history, 4, Kind::Task, 2, &[TAKEN, KEPT]);
    add_read(&mut history, 16, Kind::Batch, BATCH_SIZE, &[]);
    let events = [
        event(None, Some(TAKEN)),
        event(None, Some(KEPT)),
        event(Some(TAKEN), None),
        event(None, Some(RESULT)),
        event(None, Some(FIRST_LOCK)),
        event(Some(FIRST_LOCK), Some(RENEWED_LOCK)),
        WatchEvent::Change { before: Some(RENEWED_LOCK), after: None, is_expiry: true },
        event(None, Some(SECOND_LOCK)),
        event(Some(SECOND_LOCK), None),
    ];
    let events = events.into_iter().chain(batch.iter().map(|it| event(None, Some(*it))));
    History {
        aborted_writes: vec![ABORTED],
        watches: vec![events.collect()],
        final_contents: [&[KEPT, RESULT], &batch[..]].concat(),
        ..history
    }
}

#[track_caller]
fn assert_is_found(expected: &str, make_wrong: impl FnOnce(&mut History)) {
    let mut history = right_history();
    assert_eq!(check(&history, Conditions::default()), Ok(()));
    make_wrong(&mut history);
    let verdict = check(&history, Conditions::default());
    assert!(verdict.as_ref().is_err_and(|it| it.contains(expected)), "{verdict:?}");
}

#[test]
fn the_checks_find_tuples_that_are_lost_doubled_or_made_up() {
    assert_is_found("is lost", |it| it.final_contents.retain(|item| *item != KEPT));
    assert_is_found("is there twice", |it| it.final_contents.push(KEPT));
    assert_is_found("is taken twice", |it| add_change(it, 20, [Taken(TAKEN)]));
    assert_is_found("is taken, but was not written", |it| add_change(it, 20, [Taken(ABORTED)]));
    assert_is_found("is given twice", |it| it.aborted_writes.push(item(KEPT.id, Kind::Result)));
}

#[test]
fn the_checks_find_a_transaction_that_is_done_in_part_or_against_its_answer() {
    assert_is_found("at the end, but was taken", |it| it.final_contents.push(TAKEN));
    assert_is_found("at the end, but was not written", |it| it.final_contents.push(ABORTED));
    assert_is_found("at the end, but was not written", |it| drop(it.changes.remove(COMMIT)));
}

#[test]
fn the_checks_find_stale_and_partial_reads() {
    assert_is_found("finds 2 of Task", |it| add_read(it, 6, Kind::Task, 2, &[]));
    assert_is_found("finds 0 of Task", |it| add_read(it, 6, Kind::Task, 0, &[]));
    assert_is_found("finds the absent", |it| add_read(it, 6, Kind::Task, 1, &[TAKEN]));
    assert_is_found("a read misses", |it| add_read(it, 4, Kind::Task, 1, &[TAKEN]));
    assert_is_found("a tuple twice", |it| add_read(it, 4, Kind::Task, 2, &[KEPT, KEPT]));
    assert_is_found("part of a batch", |it| add_read(it, 16, Kind::Batch, 256, &[]));
}

#[test]
fn the_checks_find_two_holders_of_a_lock() {
    assert_is_found("falls from 6 to 5", |it| it.changes[SECOND_ACQUISITION].span = at(it, 4));
    assert_is_found("is still held", |it| it.changes[RENEWAL].span = at(it, 14));
    assert_is_found("ended within 2s", |it| it.changes[SECOND_ACQUISITION].span = at(it, 9));
    assert_is_found("ended within 1s", |it| it.lost_locks.push((FIRST_LOCK.id, at(it, 8).end)));
    assert_is_found("nobody acquired", |it| add_change(it, 20, [Taken(item(7, Kind::Lock))]));
    assert_is_found("at once", |it| it.watches[0].swap(6, 7));
}

#[test]
fn the_checks_find_a_watch_that_misses_repeats_or_reorders_changes() {
    let undone = item(7, Kind::Undone);
    assert_is_found("has a gap", |it| it.watches[0][1] = WatchEvent::Gap);
    assert_is_found("a watch misses", |it| _ = it.watches[0].remove(1));
    assert_is_found("twice, or though", |it| it.watches[0].push(event(None, Some(KEPT))));
    assert_is_found("after a later change", |it| it.watches[0].swap(0, 1));
    assert_is_found("apart from the rest", |it| {
        it.changes[BATCH_WRITE].span = at(it, 14);
        it.watches[0].swap(8, 9);
    });
    assert_is_found("does not follow", |it| it.watches[0].push(event(Some(undone), None)));
    assert_is_found("a replay ends with", |it| it.watches[0].push(event(None, Some(undone))));
    assert_is_found("no time to live", |it| {
        it.watches[0].push(WatchEvent::Change { before: Some(KEPT), after: None, is_expiry: true });
    });
}
