//! What the applications of a scenario do: subscribe, publish, send, and look keys up.

use rand::RngExt;
use rootcast_engine::{Key, Scope};

use super::{
    applications::{SimPublisher, SimSubscriber},
    runner::{Runner, ScriptAction},
};
use crate::{MessageSpec, OnOffTimes, Scenario, SimCluster, SimNode};

const DIRECT_MESSAGE_BYTES: usize = 64;

impl Runner<'_> {
    pub fn plan_traffic(&mut self) {
        (0..self.applications.publishers.len()).for_each(|index| self.plan_message(index, 0));
        (0..self.applications.subscribers.len()).for_each(|index| self.plan_toggle(index));
        self.plan_lookup(0);
        self.plan_direct(0);
    }

    fn plan_message(&mut self, index: usize, number: u64) {
        let SimPublisher { phase, rate, .. } = self.applications.publishers[index];
        let seconds = (number as f64 + phase) / rate;
        self.plan(self.log.traffic.start, seconds, ScriptAction::Publish(index, number));
    }

    pub fn publish(&mut self, index: usize, number: u64) {
        self.publish_now(index);
        self.plan_message(index, number + 1);
    }

    /// A publisher that is down, or has to wait for room, leaves the message out.
    fn publish_now(&mut self, index: usize) {
        let SimPublisher { node, ref scope, size, .. } = self.applications.publishers[index];
        if self.cluster.is_ready(node) {
            let attributes = self.scenario.workload.map(|it| it.attributes(&mut self.random));
            let message_spec = MessageSpec {
                attributes: attributes.unwrap_or_default(),
                ..MessageSpec::new(scope, size)
            };
            _ = self.cluster.publish_with(node, message_spec);
        }
    }

    pub fn publish_once_more(&mut self) {
        (0..self.applications.publishers.len()).for_each(|index| self.publish_now(index));
    }

    fn plan_lookup(&mut self, number: usize) {
        let Scenario { lookups, duration, .. } = *self.scenario;
        if number < lookups {
            let seconds = duration.as_secs_f64() * number as f64 / lookups as f64;
            self.plan(self.log.traffic.start, seconds, ScriptAction::LookUp(number));
        }
    }

    pub fn look_up(&mut self, number: usize) {
        if let Some(from) = self.pick(|cluster, it| cluster.is_member(it) && cluster.is_ready(it)) {
            self.cluster.look_up(from, Key::new(self.random.random()));
        }
        self.plan_lookup(number + 1);
    }

    fn plan_direct(&mut self, number: u64) {
        let seconds = (number as f64 + 0.5) / self.scenario.direct_rate;
        self.plan(self.log.traffic.start, seconds, ScriptAction::SendDirect(number));
    }

    /// The addressee may be down. A send to one that the sender has killed is refused.
    pub fn send_direct(&mut self, number: u64) {
        if let (Some(from), Some(to)) = (self.pick(SimCluster::is_ready), self.pick(|_, _| true)) {
            let inbox = Scope::Inbox(self.cluster.id(to));
            _ = self.cluster.publish(from, &inbox, DIRECT_MESSAGE_BYTES);
        }
        self.plan_direct(number + 1);
    }

    fn plan_toggle(&mut self, index: usize) {
        let SimSubscriber { turnover, is_present, .. } = self.applications.subscribers[index];
        if let Some(OnOffTimes { on, off }) = turnover {
            self.plan_exponential(
                if is_present { on } else { off },
                ScriptAction::ToggleSubscriber(index),
            );
        }
    }

    pub fn toggle_subscriber(&mut self, index: usize) {
        self.applications.subscribers[index].is_present ^= true;
        self.sync_subscriptions(self.applications.subscribers[index].node);
        self.plan_toggle(index);
    }

    /// Makes, drops, stalls or resumes a node's subscriptions as its script says, if it is ready.
    pub fn sync_subscriptions(&mut self, node: SimNode) {
        let Self { applications, cluster, .. } = self;
        if !applications.have_begun || !cluster.is_ready(node) {
            return;
        }
        let (incarnation, is_reading) =
            (cluster.hosts[node.0].incarnation, self.active_faults[node.0].stalled == 0);
        for index in applications.subscribers_of.get(&node).into_iter().flatten() {
            let subscriber = &mut applications.subscribers[*index];
            let subscription =
                subscriber.subscription.take().filter(|it| it.1 == incarnation).map(|it| it.0);
            let was_reading = subscription.is_none() || subscriber.is_reading;
            if !subscriber.is_present || subscriber.is_away {
                subscription.into_iter().for_each(|subscription| cluster.unsubscribe(subscription));
            } else if let Some(subscription) = subscription.or_else(|| {
                cluster
                    .subscribe_with(node, subscriber.selection.clone(), subscriber.spec.clone())
                    .ok()
            }) {
                (subscriber.subscription, subscriber.is_reading) =
                    (Some((subscription, incarnation)), is_reading);
                if was_reading != is_reading {
                    cluster.set_reading(subscription, is_reading);
                }
            }
        }
    }
}
