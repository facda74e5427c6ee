//! All the trees that a node has a part in. Only those that were scheduled, or whose alarm has
//! fired, are advanced, so an idle tree costs nothing.

use std::collections::{BTreeMap, VecDeque};

use rootcast_base::{Alarms, Time, shrink_excess_capacity};
use rootcast_overlay::Key;

use crate::{Topic, context::Context, tree::Tree};

#[derive(Debug, Default)]
pub(crate) struct Trees {
    trees: BTreeMap<Key, Box<Tree>>,
    scheduled: VecDeque<Key>,
    alarms: Alarms<Key>,
}

fn enqueue<'a>(key: Key, tree: &'a mut Tree, scheduled: &mut VecDeque<Key>) -> &'a mut Tree {
    if !std::mem::replace(&mut tree.is_queued, true) {
        scheduled.push_back(key);
    }
    tree
}

impl Trees {
    pub fn len(&self) -> usize {
        self.trees.len()
    }

    pub fn get(&self, key: Key) -> Option<&Tree> {
        self.trees.get(&key).map(|tree| &**tree)
    }

    /// For a change that gives the tree nothing to do.
    pub fn get_mut(&mut self, key: Key) -> Option<&mut Tree> {
        self.trees.get_mut(&key).map(|tree| &mut **tree)
    }

    pub fn any(&self, is_selected: impl Fn(&Tree) -> bool) -> bool {
        self.trees.values().any(|tree| is_selected(tree))
    }

    pub fn schedule(&mut self, key: Key) -> Option<&mut Tree> {
        Some(enqueue(key, self.trees.get_mut(&key)?, &mut self.scheduled))
    }

    /// Schedules the tree to be advanced only if `update` returns true.
    pub fn schedule_if(&mut self, key: Key, update: impl FnOnce(&mut Tree) -> bool) {
        if self.trees.get_mut(&key).is_some_and(|tree| update(tree)) {
            self.schedule(key);
        }
    }

    /// Schedules the tree, and creates it if need be. If it stays unused, the next advance drops it
    /// again.
    pub fn get_or_create(&mut self, key: Key, now: Time) -> &mut Tree {
        let tree = self.trees.entry(key).or_insert_with(|| Tree::new(key, now).into());
        enqueue(key, tree, &mut self.scheduled)
    }

    /// Advertises in a topic's trees: for a while or, if there are `holders`, until they release
    /// the lease.
    pub fn lease(&mut self, topic: &Topic, holders: usize, cx: &mut Context) {
        for (depth, key) in topic.keys().enumerate() {
            let tree = self.trees.entry(key).or_insert_with(|| Tree::new(key, cx.now).into());
            if tree.lease(holders, depth == 0, cx) {
                enqueue(key, tree, &mut self.scheduled);
            }
        }
    }

    pub fn release(&mut self, topic: &Topic) {
        topic.keys().for_each(|key| self.schedule(key).into_iter().for_each(Tree::release));
    }

    pub fn has_lease(&self, topic: &Topic) -> bool {
        topic.keys().next().and_then(|key| self.get(key)).is_some_and(Tree::has_lease)
    }

    /// Whether no tree is waiting to be advanced.
    pub fn is_idle(&self) -> bool {
        self.scheduled.is_empty()
    }

    pub fn update_where(
        &mut self,
        is_selected: impl Fn(&Tree) -> bool,
        mut update: impl FnMut(&mut Tree),
    ) {
        for (key, tree) in self.trees.iter_mut().filter(|(_, tree)| is_selected(tree)) {
            update(enqueue(*key, tree, &mut self.scheduled));
        }
    }

    pub fn handle_timeout(&mut self, now: Time) {
        while let Some((at, key)) = self.alarms.pop_due(now) {
            if let Some(tree) = self.trees.get_mut(&key)
                && tree.alarm.fires(at)
            {
                enqueue(key, tree, &mut self.scheduled).handle_timeout(now);
            }
        }
    }

    pub fn advance(&mut self, cx: &mut Context) {
        while let Some(key) = self.scheduled.pop_front() {
            let Some(tree) = self.trees.get_mut(&key) else { continue };
            tree.is_queued = false;
            let deadline = tree.advance(cx);
            if tree.is_unused() {
                self.trees.remove(&key);
            } else {
                self.alarms.set(key, &mut tree.alarm, deadline);
            }
        }
    }

    pub fn tidy(&mut self) {
        shrink_excess_capacity!(self.scheduled);
        self.alarms.shrink();
    }

    pub fn deadline(&self) -> Option<Time> {
        self.alarms.next()
    }
}
