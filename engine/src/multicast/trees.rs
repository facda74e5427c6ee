//! All the trees that a node has a part in, and the queue of those that have work to do. An idle
//! tree costs no time.

use std::collections::{BTreeMap, VecDeque};

use rootcast_base::{Alarm, Alarms, Time, invariant, shrink_excess_capacity};
use rootcast_overlay::Key;

use super::{
    context::TreeContext,
    tree::{Tree, Work},
};

#[derive(Debug, Default)]
pub(super) struct Trees {
    trees: BTreeMap<Key, Box<ScheduledTree>>,
    /// The trees whose work is not [`Work::None`].
    queue: VecDeque<Key>,
    alarms: Alarms<Key>,
}

#[derive(Debug)]
struct ScheduledTree {
    tree: Tree,
    work: Work,
    alarm: Alarm,
}

impl ScheduledTree {
    fn schedule(&mut self, key: Key, work: Work, queue: &mut VecDeque<Key>) {
        if self.work == Work::None && work != Work::None {
            queue.push_back(key);
        }
        self.work = self.work.max(work);
    }
}

impl Trees {
    pub fn get(&self, key: Key) -> Option<&Tree> {
        self.trees.get(&key).map(|it| &it.tree)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (Key, &Tree)> {
        self.trees.iter().map(|(key, it)| (*key, &it.tree))
    }

    pub fn is_idle(&self) -> bool {
        self.queue.is_empty()
    }

    /// Gives a tree input, and schedules the work that it returns. The tree is created if need be,
    /// and the next advance drops it again if it stays unused.
    pub fn update(&mut self, key: Key, now: Time, input: impl FnOnce(&mut Tree) -> Work) {
        let scheduled = self.trees.entry(key).or_insert_with(|| {
            self.queue.push_back(key);
            let (tree, alarm) = (Tree::new(key, now), Alarm::default());
            Box::new(ScheduledTree { tree, work: Work::Reconcile, alarm })
        });
        let work = input(&mut scheduled.tree);
        scheduled.schedule(key, work, &mut self.queue);
    }

    pub fn update_where(
        &mut self,
        is_selected: impl Fn(&Tree) -> bool,
        mut input: impl FnMut(&mut Tree) -> Work,
    ) {
        for (key, scheduled) in self.trees.iter_mut().filter(|(_, it)| is_selected(&it.tree)) {
            let work = input(&mut scheduled.tree);
            scheduled.schedule(*key, work, &mut self.queue);
        }
    }

    pub fn handle_timeout(&mut self, now: Time) {
        while let Some((at, key)) = self.alarms.pop_due(now) {
            if self.trees.get_mut(&key).is_some_and(|it| it.alarm.fires(at)) {
                self.update(key, now, |tree| tree.handle_timeout(now));
            }
        }
    }

    /// Does the scheduled work.
    pub fn advance(&mut self, cx: &mut TreeContext<'_>) {
        while let Some(key) = self.queue.pop_front() {
            let Some(scheduled) = self.trees.get_mut(&key) else { continue };
            let work = std::mem::replace(&mut scheduled.work, Work::None);
            let deadline = scheduled.tree.advance(work, cx);
            if scheduled.tree.is_unused() {
                self.trees.remove(&key);
                if cx.departures.note_unused(key, cx.context.now) {
                    cx.transport.with_ring(cx.context, |ring, cx| ring.note_departures_lost(cx));
                }
            } else {
                self.alarms.set(key, &mut scheduled.alarm, deadline);
            }
        }
    }

    pub fn shrink(&mut self) {
        shrink_excess_capacity!(self.queue);
        self.alarms.shrink();
    }

    pub fn deadline(&self) -> Option<Time> {
        self.alarms.next()
    }

    pub fn check_invariants(&self) -> Result<(), String> {
        invariant!(self.is_idle() && self.trees.values().all(|it| it.work == Work::None));
        let trees = self.trees.iter();
        self.alarms
            .check_invariants(trees.map(|(key, it)| (*key, &it.alarm, it.tree.reconcile_at())))
    }
}
