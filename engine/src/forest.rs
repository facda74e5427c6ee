//! All the trees that a node has a part in. Only those that were touched, or whose alarm has rung,
//! are advanced, so an idle tree costs nothing.

use std::collections::{BTreeMap, VecDeque};

use rootcast_base::{Alarms, Time, free_spare_room};
use rootcast_overlay::Key;

use crate::{Topic, context::Context, tree::Tree};

#[derive(Debug, Default)]
pub(crate) struct Forest {
    trees: BTreeMap<Key, Box<Tree>>,
    touched: VecDeque<Key>,
    alarms: Alarms<Key>,
}

fn enqueue<'a>(key: Key, tree: &'a mut Tree, touched: &mut VecDeque<Key>) -> &'a mut Tree {
    if !std::mem::replace(&mut tree.is_queued, true) {
        touched.push_back(key);
    }
    tree
}

impl Forest {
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

    pub fn any(&self, is_meant: impl Fn(&Tree) -> bool) -> bool {
        self.trees.values().any(|tree| is_meant(tree))
    }

    pub fn touch(&mut self, key: Key) -> Option<&mut Tree> {
        Some(enqueue(key, self.trees.get_mut(&key)?, &mut self.touched))
    }

    /// Has the tree advanced only if `update` says so.
    pub fn touch_if(&mut self, key: Key, update: impl FnOnce(&mut Tree) -> bool) {
        if self.trees.get_mut(&key).is_some_and(|tree| update(tree)) {
            self.touch(key);
        }
    }

    /// The tree, made if need be. If nothing comes of it, the next advance drops it again.
    pub fn plant(&mut self, key: Key, now: Time) -> &mut Tree {
        let tree = self.trees.entry(key).or_insert_with(|| Tree::new(key, now).into());
        enqueue(key, tree, &mut self.touched)
    }

    /// Advertises in a topic's trees: for a while or, for so many `holders`, until they release it.
    pub fn lease(&mut self, topic: &Topic, holders: usize, cx: &mut Context) {
        for (depth, key) in topic.keys().enumerate() {
            let tree = self.trees.entry(key).or_insert_with(|| Tree::new(key, cx.now).into());
            if tree.lease(holders, depth == 0, cx) {
                enqueue(key, tree, &mut self.touched);
            }
        }
    }

    pub fn release(&mut self, topic: &Topic) {
        topic.keys().for_each(|key| self.touch(key).into_iter().for_each(Tree::release));
    }

    pub fn has_lease(&self, topic: &Topic) -> bool {
        topic.keys().next().and_then(|key| self.get(key)).is_some_and(Tree::has_lease)
    }

    /// Whether no tree is waiting to be advanced.
    pub fn is_calm(&self) -> bool {
        self.touched.is_empty()
    }

    pub fn update_where(
        &mut self,
        is_meant: impl Fn(&Tree) -> bool,
        mut update: impl FnMut(&mut Tree),
    ) {
        for (key, tree) in self.trees.iter_mut().filter(|(_, tree)| is_meant(tree)) {
            update(enqueue(*key, tree, &mut self.touched));
        }
    }

    pub fn handle_timeout(&mut self, now: Time) {
        while let Some((at, key)) = self.alarms.pop_due(now) {
            if let Some(tree) = self.trees.get_mut(&key)
                && tree.alarm.rings(at)
            {
                enqueue(key, tree, &mut self.touched).handle_timeout(now);
            }
        }
    }

    pub fn advance(&mut self, cx: &mut Context) {
        while let Some(key) = self.touched.pop_front() {
            let Some(tree) = self.trees.get_mut(&key) else { continue };
            tree.is_queued = false;
            let deadline = tree.advance(cx);
            if tree.is_spent() {
                self.trees.remove(&key);
            } else {
                self.alarms.set(key, &mut tree.alarm, deadline);
            }
        }
    }

    pub fn tidy(&mut self) {
        free_spare_room!(self.touched);
        self.alarms.tidy();
    }

    pub fn deadline(&self) -> Option<Time> {
        self.alarms.next()
    }
}
