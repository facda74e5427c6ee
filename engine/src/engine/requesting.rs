//! The application's side of the [services](crate::services): requests, tasks, and what a publisher
//! may learn of its subscribers.

use rootcast_base::Time;
use rootcast_reliability::{MessageNumber, SubscriptionId};

use super::Engine;
use crate::{
    interest::{Listening, OpaqueRule},
    message::{OpaqueRuleId, OutgoingMessage},
    refusal::Refusal,
    services::{RequestId, RequestMode, SendKind, Task, TaskResponse, TaskToken},
    topic::Topic,
};

impl Engine {
    /// Advertises in a topic's trees until as many calls of [`withdraw`](Self::withdraw).
    pub fn advertise(&mut self, now: Time, topic: &Topic) -> Result<(), Refusal> {
        self.admit_lease(now, topic)?;
        self.multicast.advertise(topic, &self.cx);
        Ok(())
    }

    /// Undoes one [`advertise`](Self::advertise).
    pub fn withdraw(&mut self, now: Time, topic: &Topic) {
        self.observe(now);
        self.multicast.stop_advertising(topic, &self.cx);
    }

    /// Who is listening on a topic, or `None` until the interest of its trees is known. Ask again
    /// after [`Event::InterestChanged`](crate::Event::InterestChanged). This node then advertises
    /// in those trees for a while.
    pub fn listening(&mut self, now: Time, topic: &Topic) -> Result<Option<Listening>, Refusal> {
        self.admit_lease(now, topic)?;
        self.multicast.follow_interest(topic, &self.cx);
        Ok(self.multicast.interest_in(topic).listening())
    }

    /// A queue group for whose next worker this message waits or, with no number, any message does.
    pub fn awaited_group(&self, number: Option<MessageNumber>) -> Option<&str> {
        self.services.awaited_group(number).map(|group| &**group)
    }

    fn admit_lease(&mut self, now: Time, topic: &Topic) -> Result<(), Refusal> {
        self.observe(now);
        self.check_not_leaving()?;
        match self.multicast.may_lease(topic, &self.cx) {
            true => Ok(()),
            false => Err(Refusal::TooManyTopics { limit: self.cx.settings.max_topics }),
        }
    }

    /// From now on, queues the opaque rules that this node receives for
    /// [`poll_opaque_rule`](Self::poll_opaque_rule).
    pub fn track_opaque_rules(&mut self) {
        self.interest.remote.track_opaque_rules();
    }

    /// The next opaque rule that was added or, with `None`, removed. Removals come first.
    pub fn poll_opaque_rule(&mut self) -> Option<(OpaqueRuleId, Option<OpaqueRule>)> {
        self.interest.remote.poll_opaque_rule()
    }

    /// Finds out who uses a topic, which comes as [`Event::Census`](crate::Event::Census).
    pub fn census(&mut self, now: Time, topic: Topic) -> Result<RequestId, Refusal> {
        self.admit_lease(now, &topic)?;
        let id = RequestId(self.multicast().take_number().0);
        self.with_services(|services, cx| services.census(id, topic, cx));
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
        if !self.has_room(SendKind::Request, message.size()) {
            return Err(self.await_room(SendKind::Request, message.size()));
        }
        let number = self.multicast().take_number();
        Ok(self.with_services(|services, cx| services.request((topic, number), message, mode, cx)))
    }

    /// Makes a short request to all responders of a reserved topic. It never waits for room, and a
    /// node that is leaving may make it while it waits for receipts, which may depend on the answers.
    pub fn request_replicas(
        &mut self,
        now: Time,
        topic: Topic,
        payload: &[u8],
    ) -> Result<RequestId, Refusal> {
        self.observe(now);
        if !self.phase.may_send() {
            return Err(Refusal::Leaving);
        }
        let (message, mode) = (payload.into(), RequestMode::All);
        self.check_message(message)?;
        let number = self.multicast().take_number();
        Ok(self.with_services(|services, cx| services.request((topic, number), message, mode, cx)))
    }

    /// Whether a request still waits to learn who its responders are.
    pub fn is_request_unsent(&self, id: RequestId) -> bool {
        self.services.is_request_unsent(id)
    }

    /// Gives up on a request or a census. Events for it that were queued before may still be
    /// polled.
    pub fn cancel(&mut self, now: Time, id: RequestId) {
        self.observe(now);
        self.with_services(|services, cx| services.cancel(id, cx));
    }

    /// The next task of a worker or a responder. Each must be [responded](Self::respond) to.
    pub fn take_task(&mut self, now: Time, id: SubscriptionId) -> Option<Task> {
        self.observe(now);
        self.with_services(|services, cx| services.take_task(id, cx))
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
        self.with_services(|services, cx| services.respond(token, response, cx));
        Ok(())
    }
}
