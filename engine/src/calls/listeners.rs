//! What a node has heard of the subscriptions to a topic, in all the topic's trees.

use rootcast_filter::Shape;

use crate::{
    Role, Screening, Seat, Topic,
    context::Context,
    forest::Forest,
    tree::{Tidings, Word, Workers},
    wish::{Letter, Want, Wish},
};

/// Who would get what is sent on a topic, as far as topics and patterns tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Listening {
    /// Whether a subscription or a queue group may.
    pub has_subscribers: bool,
    /// Whether a responder may.
    pub has_responders: bool,
}

/// The trees of a topic that anybody is in.
pub(super) struct Listeners<'a> {
    topic: &'a Topic,
    trees: Vec<&'a Tidings>,
    /// The least that is known of any tree.
    pub word: Word,
    pub workers: Workers,
}

impl<'a> Listeners<'a> {
    /// Also advertises in those trees for a while, so that their word comes and stays fresh.
    pub fn leasing(topic: &'a Topic, trees: &'a mut Forest, cx: &mut Context) -> Self {
        trees.lease(topic, 0, cx);
        Self::of(topic, trees)
    }

    pub fn of(topic: &'a Topic, forest: &'a Forest) -> Self {
        let (mut trees, mut word, mut workers) = (Vec::new(), Word::Sure, Workers::Known);
        for tree in topic.keys().map(|key| forest.get(key)) {
            word = word.min(tree.map_or(Word::None, |tree| tree.word()));
            workers = workers.max(tree.map_or(Workers::Known, |tree| tree.workers()));
            trees.extend(tree.and_then(|tree| tree.tidings()));
        }
        Self { topic, trees, word, workers }
    }

    fn has(&self, is_meant: impl Fn(&Want) -> bool) -> bool {
        let mut lists = self.trees.iter().filter_map(|tidings| tidings.wants());
        lists.any(|wants| wants.on(self.topic.as_str()).all().any(&is_meant))
    }

    /// Whether a subscription to the topic may have rejected a message.
    pub fn has_filter(&self) -> bool {
        self.trees.iter().any(|tidings| tidings.wide_wish() == Some(&Wish::TooMany))
            || self.has(Want::is_filter)
    }

    /// The workers or the responders that a message is for. Each comes once, and no worker that it is an
    /// echo for.
    pub fn seats_for(
        &self,
        (letter, screening): (Letter<'_>, Option<&Screening>),
        is_meant: impl Fn(&Role) -> bool,
        cx: &Context,
    ) -> Vec<(&'a Role, Seat)> {
        let mut seats = Vec::new();
        for (tidings, wants) in self.trees.iter().filter_map(|it| Some((*it, it.wants()?))) {
            let met = wants.on(self.topic.as_str()).met_by(letter, |_: Shape| ()).into_iter();
            let met = met
                .filter(|(_, want)| is_meant(&want.role) && !tidings.is_screened(want, screening));
            seats.extend(met.filter_map(|(_, want)| Some((&want.role, want.seat?))));
        }
        seats.retain(|(role, seat)| role.responds() || !cx.is_echo(*seat, letter.envelope));
        seats.sort_unstable();
        seats.dedup();
        seats
    }
}

/// `None` while a tree has yet to speak or, unless a subscriber is known, may not know all.
pub(crate) fn listening(topic: &Topic, trees: &mut Forest, cx: &mut Context) -> Option<Listening> {
    let listeners = Listeners::leasing(topic, trees, cx);
    let has_subscribers = listeners.trees.iter().any(|tidings| tidings.wide_wish().is_some())
        || listeners.has(|want| !want.role.responds());
    let has_responders = listeners.has(|want| want.role.responds());
    let needed = if has_subscribers { Word::Provisional } else { Word::Sure };
    (listeners.word >= needed).then_some(Listening { has_subscribers, has_responders })
}
