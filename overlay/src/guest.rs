//! A node that only dials out. It hangs off one member, its host, and keeps spares to fail over to.
//! The ring never hears of it.

use std::collections::VecDeque;

use rootcast_base::{Contact, Rare, Time};

use crate::{Parting, RingMessage, RingOutput, turn::RingTurn};

const MAX_SPARES: usize = 32;

/// How many spares are asked at once. The first to answer becomes the host.
const VISITS_PER_ROUND: usize = 6;

/// How many spares are woken to pass frames on to a member that does not answer.
const GO_BETWEENS: usize = 3;

#[derive(Debug)]
pub(crate) struct Guest {
    state: State,
    spares: VecDeque<Contact>,
    /// Whether it lost a host without a goodbye, so that its trees are orphans.
    is_orphan: bool,
}

#[derive(Debug)]
enum State {
    Seeking { next_round: Time, rounds: u32 },
    Hosted(Contact),
    Leaving(Option<Contact>),
}

impl Guest {
    pub fn new(now: Time) -> Self {
        let state = State::Seeking { next_round: now, rounds: 0 };
        Self { state, spares: VecDeque::new(), is_orphan: false }
    }

    pub fn host(&self) -> Option<Contact> {
        match self.state {
            State::Seeking { .. } => None,
            State::Hosted(host) => Some(host),
            State::Leaving(host) => host,
        }
    }

    fn is_host(&self, peer: Contact) -> bool {
        self.host().is_some_and(|host| host.id == peer.id)
    }

    /// Asks a member to be the host, if there is none.
    pub fn visit(&mut self, member: Contact, turn: &mut RingTurn<'_>) {
        if matches!(self.state, State::Seeking { .. }) && member.is_member() {
            turn.send(member, RingMessage::Visit { is_orphan: self.is_orphan });
        }
    }

    pub fn handle_message(&mut self, from: Contact, message: RingMessage, turn: &mut RingTurn<'_>) {
        match message {
            RingMessage::Spares(spares) if from.is_member() => self.take_spares(from, spares, turn),
            RingMessage::NoRoom(others) if self.host().is_none() => {
                turn.output.push(RingOutput::TurnedAway(from));
                let is_new = |other: &Contact| self.spares.iter().all(|it| it.id != other.id);
                self.remember(Vec::from_iter(others.into_iter().take(MAX_SPARES).filter(is_new)));
            }
            RingMessage::Leaving | RingMessage::Left { .. } => {
                self.spares.retain(|spare| spare.id != from.id);
                if self.is_host(from) {
                    self.seek(turn);
                }
            }
            // Somebody remembers this id as a member's.
            RingMessage::Greet(_) | RingMessage::Meet(_) | RingMessage::Find(_) => {
                turn.send(from, RingMessage::Leaving);
            }
            _ => {}
        }
    }

    fn take_spares(&mut self, from: Contact, spares: Vec<Contact>, turn: &mut RingTurn<'_>) {
        if matches!(self.state, State::Seeking { .. }) {
            (self.state, self.is_orphan) = (State::Hosted(from), false);
            turn.output.push(RingOutput::Changed);
        }
        if !self.is_host(from) {
            return turn.send(from, RingMessage::Part);
        }
        self.remember(spares.into_iter().take(MAX_SPARES).chain([from]));
    }

    fn remember(&mut self, spares: impl IntoIterator<Item = Contact>) {
        for spare in spares.into_iter().filter(Contact::is_member) {
            self.spares.retain(|known| known.id != spare.id);
            self.spares.push_front(spare);
        }
        self.spares.truncate(MAX_SPARES);
    }

    pub fn handle_break(&mut self, peer: Contact, parting: Parting, turn: &mut RingTurn<'_>) {
        if self.is_host(peer) {
            self.is_orphan = parting == Parting::Doomed;
            turn.rare.note_if(self.is_orphan, Rare::HostLost);
            self.seek(turn);
        }
    }

    pub fn wake_spares(&self, silent: Contact, turn: &mut RingTurn<'_>) {
        let Some(host) = self.host().filter(|host| host.id != silent.id) else { return };
        let is_fit = |spare: &&Contact| spare.id != host.id && turn.peers.is_usable(spare.id);
        let spares = self.spares.iter().filter(is_fit).take(GO_BETWEENS);
        turn.output.extend(spares.copied().map(RingOutput::Check));
    }

    fn seek(&mut self, turn: &mut RingTurn<'_>) {
        self.state = match self.state {
            State::Leaving(_) => State::Leaving(None),
            _ => State::Seeking { next_round: turn.now, rounds: 0 },
        };
        turn.output.push(RingOutput::Changed);
        self.handle_timeout(turn);
    }

    pub fn handle_timeout(&mut self, turn: &mut RingTurn<'_>) {
        let State::Seeking { next_round, rounds } = &mut self.state else { return };
        if turn.now < *next_round {
            return;
        }
        if *rounds > 0 || self.spares.is_empty() {
            turn.output.push(RingOutput::Knock);
        }
        *rounds = rounds.saturating_add(1);
        *next_round = turn.now + turn.settings.repair_pace * (*rounds / 16).clamp(1, 4);

        let usable = self.spares.iter().copied().filter(|spare| turn.peers.is_usable(spare.id));
        for spare in Vec::from_iter(usable.take(VISITS_PER_ROUND)) {
            self.visit(spare, turn);
        }
        self.spares.rotate_left(VISITS_PER_ROUND.min(self.spares.len()));
    }

    pub fn poll_deadline(&self) -> Option<Time> {
        match self.state {
            State::Seeking { next_round, .. } => Some(next_round),
            State::Hosted(_) | State::Leaving(_) => None,
        }
    }

    pub fn leave(&mut self) {
        self.state = State::Leaving(self.host());
    }
}
