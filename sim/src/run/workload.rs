//! What a swarm's applications do besides plain publishing: filters and their edits, sessions,
//! `since`, queue groups and requests.

use std::time::Duration;

use rand::{RngExt, seq::IndexedRandom};
use rand_chacha::ChaCha8Rng;
use rootcast_engine::{RequestMode, Role, Scope};

use super::runner::{Runner, ScriptAction};
use crate::{
    MessageAttributes, MixedWorkload, SimCluster, SubjectFilter, SubscriptionSpec, spec::SUBJECTS,
};

pub(super) const GROUPS: [&str; 2] = ["a", "b"];

impl MixedWorkload {
    pub(super) fn filter(&self, random: &mut ChaCha8Rng) -> SubjectFilter {
        if !random.random_bool(self.filtered) {
            return SubjectFilter::All;
        }
        let chance = random.random();
        (0..SUBJECTS).filter(|_| random.random_bool(chance)).collect()
    }

    pub(super) fn attributes(&self, random: &mut ChaCha8Rng) -> MessageAttributes {
        let subject = Some(random.random_range(0..=SUBJECTS)).filter(|it| *it < SUBJECTS);
        MessageAttributes { subject, session: random.random_range(0..3), is_universal: false }
    }

    pub(super) fn reader(&self, random: &mut ChaCha8Rng) -> SubscriptionSpec {
        let role = if random.random_bool(0.1) { Role::Watcher } else { Role::Reader };
        let since = if random.random_bool(0.3) {
            self.since.mul_f64(random.random())
        } else {
            Duration::ZERO
        };
        let session = random.random_range(0..2);
        // Drawn from a separate ChaCha stream, so that these draws do not shift the others.
        let mut separate = random.clone();
        separate.set_stream(3);
        let never_slows = separate.random_bool(0.2);
        let mut spec =
            SubscriptionSpec { role, since, session, never_slows, ..self.filter(random).into() };
        if separate.random_bool(self.custom) {
            let kinds = [(true, false), (false, true), (true, true)];
            (spec.is_custom, spec.has_trigger) = kinds[separate.random_range(0..kinds.len())];
            spec.role = if spec.has_trigger { Role::Watcher } else { Role::Reader };
            spec.filter = spec.expressible(&spec.filter);
        }
        spec
    }

    pub(super) fn worker(&self, random: &mut ChaCha8Rng) -> SubscriptionSpec {
        let group = GROUPS[random.random_range(0..GROUPS.len())].into();
        let session = random.random_range(0..2);
        // Drawn from a separate ChaCha stream, so that this draw does not shift the others.
        let mut separate = random.clone();
        separate.set_stream(3);
        let retries = separate.random();
        SubscriptionSpec { session, retries, ..self.task_handler(Role::Worker { group }, random) }
    }

    pub(super) fn responder(&self, random: &mut ChaCha8Rng) -> SubscriptionSpec {
        let group = GROUPS.get(random.random_range(0..GROUPS.len() * 2)).map(|it| (*it).into());
        self.task_handler(Role::Responder { group }, random)
    }

    fn task_handler(&self, role: Role, random: &mut ChaCha8Rng) -> SubscriptionSpec {
        let (task_duration, fails) =
            (self.task_duration.mul_f64(random.random()), random.random_bool(0.1));
        SubscriptionSpec { role, task_duration, fails, ..self.filter(random).into() }
    }
}

impl Runner<'_> {
    pub fn plan_workload(&mut self) {
        self.plan_group_outages();
        let Some(workload) = self.scenario.workload else { return };
        workload
            .edit_pause
            .into_iter()
            .for_each(|it| self.plan_exponential(it, ScriptAction::EditFilter));
        workload
            .request_pause
            .into_iter()
            .for_each(|it| self.plan_exponential(it, ScriptAction::SendRequest));
    }

    /// Gives a random subscriber another filter.
    pub fn edit(&mut self) {
        let Some(workload @ MixedWorkload { edit_pause: Some(pause), .. }) = self.scenario.workload
        else {
            return;
        };
        let filter = workload.filter(&mut self.random);
        if let Some(subscriber) = self.applications.subscribers.choose(&mut self.random)
            && let Some((subscription, incarnation)) = subscriber.subscription
            && self.cluster.is_ready(subscriber.node)
            && self.cluster.hosts[subscriber.node.0].incarnation == incarnation
        {
            self.cluster
                .edit(subscription, subscriber.spec.expressible(&filter))
                .expect("so small a filter is within every limit");
        }
        self.plan_exponential(pause, ScriptAction::EditFilter);
    }

    pub fn send_request(&mut self) {
        let Some(MixedWorkload { request_pause: Some(pause), .. }) = self.scenario.workload else {
            return;
        };
        self.send_request_now();
        self.plan_exponential(pause, ScriptAction::SendRequest);
    }

    /// Has a random node make a request on a random topic, unless it has to wait for room.
    pub fn send_request_now(&mut self) {
        if let Some(workload @ MixedWorkload { request_pause: Some(_), .. }) =
            self.scenario.workload
            && let Some(node) = self.pick(SimCluster::is_ready)
            && let Some(Scope::Topic(topic)) = self.applications.topics.choose(&mut self.random)
        {
            let mode = if self.random.random() { RequestMode::One } else { RequestMode::All };
            _ = self.cluster.request(node, topic, workload.attributes(&mut self.random), mode);
        }
    }
}
