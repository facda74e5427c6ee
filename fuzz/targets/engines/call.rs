//! The calls that the input can make on an engine.

use std::{sync::LazyLock, time::Duration};

use arbitrary::Arbitrary;
use rootcast_engine::{
    Constraint, Engine, Pattern, Predicate, RequestMode, Role, Scope, SubscribeOptions,
    SubscriptionId, Time, Topic,
};

use crate::world::FuzzNode;

/// The first two are topics.
pub static SCOPES: LazyLock<[Scope; 4]> = LazyLock::new(|| {
    let [x, y] = ["a/x", "a/y"].map(|name| Scope::Topic(topic(name)));
    [x, y, Scope::Under("a/".into()), Scope::Under("".into())]
});

/// What an application has not read, while it is not reading.
pub type Unread = Option<Vec<(SubscriptionId, usize)>>;

/// What an application does.
#[derive(Arbitrary, Debug)]
pub enum ApiCall {
    Subscribe(u8),
    /// With a role and a predicate, and `since` if the last is set.
    SubscribeWith(u8, u8, u8, bool),
    /// Adds one predicate to a subscription, and removes another.
    Edit(u8, u8, u8),
    Unsubscribe(u8),
    Request {
        is_for_all: bool,
    },
    Census,
    /// So many messages of a size, on the first topic or on both in turn.
    Publish {
        count: u8,
        size: u8,
        mixes: bool,
    },
    Send(FuzzNode),
    LookUp(u8),
    /// Stops reading, or reads all that waits and goes on.
    ToggleReading,
    ExpediteReceipts,
    Kill(FuzzNode),
    Pardon(FuzzNode),
    Leave,
}

fn topic(name: &str) -> Topic {
    Topic::new(name).expect("it is a topic")
}

/// One of the first that an application makes.
fn subscription(pick: u8) -> SubscriptionId {
    SubscriptionId(SubscriptionId::SERVICES.0 + 1 + u64::from(pick % 4))
}

fn role(pick: u8) -> Role {
    match pick % 5 {
        0 => Role::Reader,
        1 => Role::Watcher,
        2 => Role::Worker { group: "g".into() },
        3 => Role::Responder { group: Some("g".into()) },
        _ => Role::Responder { group: None },
    }
}

/// The third is never evaluable.
fn predicate(pick: u8) -> Predicate {
    let text = ["topic == 'a/x'", "topic != 'a/x'", "body.n > 1"].get(usize::from(pick % 4));
    text.map_or(Predicate::ALL, |text| Constraint::parse(text).expect("it is a constraint").into())
}

impl ApiCall {
    pub fn make(self, engine: &mut Engine, unread: &mut Unread, now: Time) {
        let scope = |pick: u8| &SCOPES[usize::from(pick) % SCOPES.len()];
        match self {
            Self::Subscribe(pick @ ..128) => _ = engine.subscribe(now, scope(pick).into()),
            Self::Subscribe(pick) => {
                let pattern = Pattern::new(["*/x", "a/*"][usize::from(pick % 2)]);
                _ = engine.subscribe(now, pattern.into_iter().collect());
            }
            Self::SubscribeWith(pick, role_pick, predicate_pick, has_past) => {
                let (predicates, since) =
                    (vec![predicate(predicate_pick)], Duration::from_secs(has_past.into()));
                let (role, never_slows) = (role(role_pick), role_pick >= 128);
                let options = SubscribeOptions { predicates, role, since, session: 0, never_slows };
                _ = engine.subscribe_with(now, scope(pick).into(), options);
            }
            Self::Edit(pick, added, removed) => {
                _ = engine.edit(
                    now,
                    subscription(pick),
                    vec![predicate(added)],
                    vec![predicate(removed)],
                );
            }
            Self::Unsubscribe(pick) => engine.unsubscribe(now, subscription(pick)),
            Self::Request { is_for_all } => {
                let mode = if is_for_all { RequestMode::All } else { RequestMode::One };
                _ = engine.request(now, topic("a/x"), b"request"[..].into(), mode);
            }
            Self::Census => _ = engine.census(now, topic("a/x")),
            Self::Publish { count, size, mixes } => {
                for number in 0..=count % 8 {
                    if let Scope::Topic(topic) = scope(if mixes { number % 2 } else { 0 }) {
                        _ = engine.publish(now, topic.clone(), &[0; 256][..size.into()]);
                    }
                }
            }
            Self::Send(to) => _ = engine.send(now, to.id(), b"direct"),
            Self::LookUp(pick) => engine.look_up(now, scope(pick).key(), 0),
            Self::ToggleReading => match unread.take() {
                Some(all) => all.into_iter().for_each(|(id, cost)| engine.consumed(now, id, cost)),
                None => *unread = Some(Vec::new()),
            },
            Self::Kill(peer) => engine.kill(now, peer.id()),
            Self::Pardon(peer) => engine.pardon(now, peer.id()),
            Self::ExpediteReceipts => engine.expedite_receipts(now),
            Self::Leave => engine.leave(now, Duration::from_secs(1)),
        }
    }
}
