//! What a publisher knows of its subscribers' custom filters and triggers, and runs before it sends.
//!
//! A screen has a lock of its own, which is taken before the node's and held until the message is
//! accepted. So amendments take effect in the order of the messages that carry them.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use rootcast_engine::{Envelope, Hook, HookId, Incarnation, NodeId, Pattern, Screening, Seat};
use rootcast_filter::{Constraint, Index};

use super::{Note, Piece, Registry, mirror::Mirror, shelves::Shelves};
use crate::{
    Content, Error,
    filter::{Candidate, Clause},
    publishable::Outgoing,
};

pub(crate) struct Screen {
    me: (NodeId, Incarnation),
    latest: Option<HookId>,
    hooks: HashMap<HookId, (Pattern, Kind)>,
    /// Those of subscribers, and those of responders.
    shelves: [Shelves; 2],
    /// The hooks that this node cannot run, and so lets everything pass.
    unknown: Index<HookId>,
    heads: Index<(Seat, HookId)>,
    mirrors: BTreeMap<Seat, Mirror>,
    /// The mirrors that have clauses and no head just now. They let everything pass too.
    headless: BTreeSet<Seat>,
    last_note: u64,
}

enum Kind {
    Unknown,
    Custom { is_responder: bool },
    Head(Seat),
    Clause(Seat, Clause),
}

/// What came of putting a message to the screen.
#[derive(Default)]
pub(crate) struct Verdict {
    pub(crate) screening: Option<Screening>,
    /// What to send in place of the message, if a trigger changed it or left a note.
    pub(crate) rewritten: Option<(Envelope, Content)>,
    notes: Vec<Note>,
}

/// What a message became if triggers changed it, whose triggers ran, and what they amended.
#[derive(Default)]
struct Firings {
    replaced: Option<Content>,
    fired: BTreeSet<Seat>,
    notes: Vec<Note>,
}

impl Screen {
    pub(crate) fn new(me: (NodeId, Incarnation)) -> Self {
        let (hooks, shelves, unknown, heads, mirrors, headless) = Default::default();
        Self { me, latest: None, hooks, shelves, unknown, heads, mirrors, headless, last_note: 0 }
    }

    pub(crate) fn learn(&mut self, news: Vec<(HookId, Option<Hook>)>, registry: &Registry) {
        let mut touched = BTreeSet::new();
        for (id, hook) in news {
            touched.extend(match hook {
                Some(hook) => self.add(id, hook, registry),
                None => self.remove(id),
            });
        }
        // Only now, since an edit takes a mirror's head away before it brings the next.
        for seat in touched {
            let Some(mirror) = self.mirrors.get(&seat) else { continue };
            self.headless.remove(&seat);
            if mirror.hooks.is_empty() {
                self.mirrors.remove(&seat);
            } else if mirror.heads == 0 {
                self.headless.insert(seat);
            }
        }
    }

    /// Returns whose mirror it changed.
    fn add(&mut self, id: HookId, hook: Hook, registry: &Registry) -> Option<Seat> {
        let Hook { pattern, rule, seat, is_responder, .. } = hook;
        self.latest = self.latest.max(Some(id));
        let kind = match (postcard::from_bytes(&rule), seat) {
            (Ok(Piece::Custom(told)), _) => registry.told(&told).map(|filter| {
                self.shelves[usize::from(is_responder)].insert(id, &pattern, filter, registry);
                Kind::Custom { is_responder }
            }),
            (Ok(Piece::Head(head)), Some(seat)) => {
                let mirror = self.mirrors.entry(seat).or_default();
                mirror.heads += 1;
                mirror.set_head(head, self.me, registry);
                self.heads.insert(&pattern, None, (seat, id));
                Some(Kind::Head(seat))
            }
            (Ok(Piece::Clause { text, is_value }), Some(seat)) => {
                Constraint::parse(&text).ok().map(|constraint| {
                    let clause = Clause { constraint, is_value };
                    self.mirrors.entry(seat).or_default().tell_clause(&clause, 1);
                    Kind::Clause(seat, clause)
                })
            }
            _ => None,
        };
        let kind = kind.unwrap_or_else(|| {
            self.unknown.insert(&pattern, None, id);
            Kind::Unknown
        });
        let seat = seat.filter(|_| matches!(kind, Kind::Head(_) | Kind::Clause(..)));
        self.hooks.insert(id, (pattern, kind));
        self.mirrors.get_mut(&seat?)?.hooks.insert(id);
        seat
    }

    /// Returns whose mirror it changed.
    fn remove(&mut self, id: HookId) -> Option<Seat> {
        let (pattern, kind) = self.hooks.remove(&id)?;
        let seat = match kind {
            Kind::Unknown => {
                self.unknown.remove(&pattern, None, &id);
                return None;
            }
            Kind::Custom { is_responder } => {
                self.shelves[usize::from(is_responder)].remove(id);
                return None;
            }
            Kind::Head(seat) => {
                self.heads.remove(&pattern, None, &(seat, id));
                self.mirrors.get_mut(&seat)?.heads -= 1;
                seat
            }
            Kind::Clause(seat, clause) => {
                self.mirrors.get_mut(&seat)?.tell_clause(&clause, -1);
                seat
            }
        };
        self.mirrors.get_mut(&seat)?.hooks.remove(&id);
        Some(seat)
    }

    /// Runs the filters, and the triggers if `may_fire`. Nothing lasts until it is
    /// [committed](Self::commit).
    pub(crate) fn judge(
        &mut self,
        topic: &str,
        outgoing: Outgoing<'_>,
        session: u64,
        is_request: bool,
        may_fire: bool,
    ) -> Result<Verdict, Error> {
        let mut heads = Vec::new();
        if !is_request {
            heads.extend(self.heads.look_up(topic).unconditional().copied());
        }
        let has_filters = self.shelves[usize::from(is_request)].has_any(topic);
        let Some(latest) = self.latest.filter(|_| has_filters || !heads.is_empty()) else {
            return Ok(Verdict::default());
        };
        // What a session publishes does not come back to it, and nor could an amendment.
        let is_own = |seat: &Seat| (seat.node, seat.incarnation) == self.me && session != 0;
        heads.retain(|(seat, _)| !is_own(seat) || self.mirrors[seat].session() != session);
        heads.sort();

        let original = outgoing.to_content();
        let Firings { replaced: content, fired, mut notes } = match may_fire {
            true => self.fire(topic, &original, &heads)?,
            false => Default::default(),
        };
        let is_replaced = content.is_some();
        let content = content.unwrap_or(original);
        let mut envelope = Envelope { session, ..content.envelope()? };
        let facts = envelope.facts(topic, self.me.0, content.payload());
        let candidate = Candidate { topic, content: &content, facts };

        let mut passed = Vec::from_iter(self.unknown.look_up(topic).unconditional().copied());
        passed.extend(self.headless.iter().flat_map(|seat| &self.mirrors[seat].hooks));
        self.shelves[usize::from(is_request)].sift(&candidate, &mut passed);
        for (seat, id) in heads {
            let (mirror, has_fired) = (&self.mirrors[&seat], fired.contains(&seat));
            let matches = (has_fired && !is_replaced) || mirror.matches(&candidate);
            if has_fired && !matches && notes.iter().all(|note| note.seat != seat) {
                notes.push(Note { seat, number: self.last_note + 1, amendments: Vec::new() });
            }
            passed.extend((has_fired || matches || mirror.is_unsure()).then_some(id));
        }
        drop(candidate);
        passed.sort();
        passed.dedup();

        envelope.extra = Note::encode_all(&notes).into();
        let rewritten = (is_replaced || !notes.is_empty()).then_some((envelope, content));
        Ok(Verdict { screening: Some(Screening { latest, passed }), rewritten, notes })
    }

    /// Runs, once each, the triggers whose filters pass the message as it was published.
    fn fire(
        &self,
        topic: &str,
        original: &Content,
        heads: &[(Seat, HookId)],
    ) -> Result<Firings, Error> {
        let Firings { mut replaced, mut fired, mut notes } = Firings::default();
        let envelope = original.envelope()?;
        let facts = envelope.facts(topic, self.me.0, original.payload());
        let candidate = Candidate { topic, content: original, facts };
        for &(seat, _) in heads {
            let mirror = &self.mirrors[&seat];
            if !(mirror.has_trigger() && mirror.matches(&candidate) && fired.insert(seat)) {
                continue;
            }
            let content = replaced.as_ref().unwrap_or(original);
            let Some(firing) = mirror.fire(topic, seat.node, content) else { continue };
            if firing.is_replaced {
                replaced = Some(firing.content);
            }
            if !firing.amendments.is_empty() {
                notes.push(Note {
                    seat,
                    number: self.last_note + 1,
                    amendments: firing.amendments,
                });
            }
        }
        Ok(Firings { replaced, fired, notes })
    }

    /// The message has been published as the verdict had it.
    pub(crate) fn commit(&mut self, verdict: Verdict) {
        self.last_note += 1;
        for Note { seat, number, amendments } in verdict.notes {
            if let Some(mirror) = self.mirrors.get_mut(&seat) {
                mirror.amend(number, amendments);
            }
        }
    }
}
