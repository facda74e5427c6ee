//! The application's side of the [services](crate::services): requests, tasks, and what a publisher
//! may learn of its subscribers.

use rootcast_base::Time;
use rootcast_reliability::SubscriptionId;

use super::Engine;
use crate::{
    Listening, OpaqueRule, OpaqueRuleId, OutgoingMessage, Refusal, RequestId, RequestMode, Task,
    TaskResponse, TaskToken, Topic,
    services::{SendKind, Services, listening},
};

impl Engine {
    /// Advertises in a topic's trees until as many calls of [`withdraw`](Self::withdraw).
    pub fn advertise(&mut self, now: Time, topic: &Topic) -> Result<(), Refusal> {
        self.admit_lease(now, topic)?;
        self.trees.lease(topic, 1, &mut self.cx);
        Ok(())
    }

    /// Undoes one [`advertise`](Self::advertise).
    pub fn withdraw(&mut self, now: Time, topic: &Topic) {
        self.observe(now);
        self.trees.release(topic);
    }

    /// Who is listening on a topic, or `None` until the interest of its trees is known. Ask again
    /// after [`Event::InterestChanged`](crate::Event::InterestChanged). This node then advertises
    /// in those trees for a while.
    pub fn listening(&mut self, now: Time, topic: &Topic) -> Result<Option<Listening>, Refusal> {
        self.admit_lease(now, topic)?;
        Ok(listening(topic, &mut self.trees, &mut self.cx))
    }

    fn admit_lease(&mut self, now: Time, topic: &Topic) -> Result<(), Refusal> {
        self.observe(now);
        let limit = self.cx.settings.max_topics;
        if self.phase.is_leaving() {
            Err(Refusal::Leaving)
        } else if self.cx.leased_topics >= limit && !self.trees.has_lease(topic) {
            Err(Refusal::TooManyTopics { limit })
        } else {
            Ok(())
        }
    }

    /// From now on, queues the opaque rules that this node receives for
    /// [`poll_opaque_rule`](Self::poll_opaque_rule).
    pub fn track_opaque_rules(&mut self) {
        self.cx.remote.opaque_rules.are_tracked = true;
    }

    /// The next opaque rule that was added or, with `None`, removed. Removals come first.
    pub fn poll_opaque_rule(&mut self) -> Option<(OpaqueRuleId, Option<OpaqueRule>)> {
        self.cx.remote.opaque_rules.poll()
    }

    /// Finds out who uses a topic, which comes as [`Event::Census`](crate::Event::Census).
    pub fn census(&mut self, now: Time, topic: Topic) -> Result<RequestId, Refusal> {
        self.admit_lease(now, &topic)?;
        let id = RequestId(self.take_number().0);
        self.services.censuses.add(id, topic, &mut self.cx);
        Ok(id)
    }

    /// Makes a request, which ends with [`Event::Finished`](crate::Event::Finished). It has no
    /// timeout.
    pub fn request(
        &mut self,
        now: Time,
        topic: Topic,
        message: OutgoingMessage<'_>,
        mode: RequestMode,
    ) -> Result<RequestId, Refusal> {
        self.admit_lease(now, &topic)?;
        self.check_message(message)?;
        self.admit_size(SendKind::Request, message.size())?;
        let request = (topic, self.take_number(), message);
        let Services { requests, dispatcher, .. } = &mut self.services;
        Ok(requests.add(request, mode, dispatcher, &mut self.trees, &mut self.cx))
    }

    /// Gives up on a request or a census. Events for it that were queued before may still be
    /// polled.
    pub fn cancel(&mut self, now: Time, id: RequestId) {
        self.observe(now);
        self.services.requests.cancel(id, &mut self.services.dispatcher, &mut self.cx);
        self.services.censuses.cancel(id);
    }

    /// The next task of a worker or a responder. Each must be [responded](Self::respond) to.
    pub fn take_task(&mut self, now: Time, id: SubscriptionId) -> Option<Task> {
        self.observe(now);
        self.services.inbound.take(id, &mut self.cx)
    }

    /// Reports the result of a task. After a refusal the task is still open.
    pub fn respond(
        &mut self,
        now: Time,
        token: TaskToken,
        response: TaskResponse<'_>,
    ) -> Result<(), Refusal> {
        self.observe(now);
        if let TaskResponse::Reply(message) = response {
            self.check_message(message)?;
        }
        self.services.inbound.respond(token, response, &mut self.cx);
        Ok(())
    }
}
