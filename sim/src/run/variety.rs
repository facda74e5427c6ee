//! What a swarm's applications do besides plain publishing: filters and their edits, sessions, the past,
//! queue groups and requests.

use std::time::Duration;

use rand::{RngExt, seq::IndexedRandom};
use rand_chacha::ChaCha8Rng;
use rootcast_engine::{Reach, Role, Scope};

use super::play::{Action, Play};
use crate::{Choice, Cluster, Filter, Marking, Variety};

/// Few, so that filters overlap.
const SUBJECTS: u32 = 6;
const GROUPS: [&str; 2] = ["a", "b"];

impl Variety {
    pub(super) fn filter(&self, random: &mut ChaCha8Rng) -> Filter {
        if !random.random_bool(self.filtered) {
            return Filter::All;
        }
        let chance = random.random();
        (0..SUBJECTS).filter(|_| random.random_bool(chance)).collect()
    }

    pub(super) fn marking(&self, random: &mut ChaCha8Rng) -> Marking {
        let subject = Some(random.random_range(0..=SUBJECTS)).filter(|it| *it < SUBJECTS);
        Marking { subject, session: random.random_range(0..3), is_universal: false }
    }

    pub(super) fn reader(&self, random: &mut ChaCha8Rng) -> Choice {
        let role = if random.random_bool(0.1) { Role::Watcher } else { Role::Reader };
        let since = if random.random_bool(0.3) {
            self.since.mul_f64(random.random())
        } else {
            Duration::ZERO
        };
        let session = random.random_range(0..2);
        // From a stream of its own, so that seeds which are cited keep their scenarios.
        let mut aside = random.clone();
        aside.set_stream(3);
        let never_slows = aside.random_bool(0.2);
        Choice { role, since, session, never_slows, ..self.filter(random).into() }
    }

    pub(super) fn worker(&self, random: &mut ChaCha8Rng) -> Choice {
        let group = GROUPS[random.random_range(0..GROUPS.len())].into();
        let session = random.random_range(0..2);
        Choice { session, ..self.taker(Role::Worker { group }, random) }
    }

    pub(super) fn responder(&self, random: &mut ChaCha8Rng) -> Choice {
        let group = GROUPS.get(random.random_range(0..GROUPS.len() * 2)).map(|it| (*it).into());
        self.taker(Role::Responder { group }, random)
    }

    fn taker(&self, role: Role, random: &mut ChaCha8Rng) -> Choice {
        let (effort, fails) = (self.effort.mul_f64(random.random()), random.random_bool(0.1));
        Choice { role, effort, fails, ..self.filter(random).into() }
    }
}

impl Play<'_> {
    pub fn plan_variety(&mut self) {
        let Some(variety) = self.scenario.variety else { return };
        variety.edit_pause.into_iter().for_each(|it| self.plan_by_chance(it, Action::Edit));
        variety.request_pause.into_iter().for_each(|it| self.plan_by_chance(it, Action::Ask));
    }

    /// Gives a random subscriber another filter.
    pub fn edit(&mut self) {
        let Some(variety @ Variety { edit_pause: Some(pause), .. }) = self.scenario.variety else {
            return;
        };
        let filter = variety.filter(&mut self.random);
        if let Some(subscriber) = self.applications.subscribers.choose(&mut self.random)
            && let Some((reader, run)) = subscriber.reader
            && self.cluster.is_ready(subscriber.node)
            && self.cluster.hosts[subscriber.node.0].run == run
        {
            self.cluster.edit(reader, filter).expect("so small a filter is within every limit");
        }
        self.plan_by_chance(pause, Action::Edit);
    }

    pub fn ask(&mut self) {
        let Some(Variety { request_pause: Some(pause), .. }) = self.scenario.variety else {
            return;
        };
        self.ask_now();
        self.plan_by_chance(pause, Action::Ask);
    }

    /// Has a random node make a request on a random topic, unless it has to wait for room.
    pub fn ask_now(&mut self) {
        if let Some(variety @ Variety { request_pause: Some(_), .. }) = self.scenario.variety
            && let Some(node) = self.pick(Cluster::is_ready)
            && let Some(Scope::Topic(topic)) = self.applications.topics.choose(&mut self.random)
        {
            let reach = if self.random.random() { Reach::One } else { Reach::All };
            _ = self.cluster.request(node, topic, variety.marking(&mut self.random), reach);
        }
    }
}
