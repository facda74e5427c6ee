//! Requests, tasks and what a publisher may learn of its audience: the application's side of
//! [calls](crate::calls).

use rootcast_base::Time;
use rootcast_reliability::SubscriptionId;

use super::Engine;
use crate::{
    CallId, Hook, HookId, Listening, Post, Reach, Refusal, Response, Task, Ticket, Topic,
    calls::{Calls, Traffic, listening},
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

    /// Who is listening on a topic, or `None` until its trees have spoken. Ask again after
    /// [`Event::Word`](crate::Event::Word). It advertises in those trees for a while.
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

    /// From now on, keeps the opaque rules that this node hears of for [`poll_hook`](Self::poll_hook).
    pub fn keep_hooks(&mut self) {
        self.cx.heard.hooks.are_kept = true;
    }

    /// The next hook that has come or, with `None`, gone. Those that have gone are first.
    pub fn poll_hook(&mut self) -> Option<(HookId, Option<Hook>)> {
        self.cx.heard.hooks.poll()
    }

    /// Finds out who uses a topic, which comes as [`Event::Census`](crate::Event::Census).
    pub fn census(&mut self, now: Time, topic: Topic) -> Result<CallId, Refusal> {
        self.admit_lease(now, &topic)?;
        let id = CallId(self.take_number().0);
        self.calls.censuses.add(id, topic, &mut self.cx);
        Ok(id)
    }

    /// Makes a request, which ends with [`Event::Finished`](crate::Event::Finished). It has no timeout.
    pub fn request(
        &mut self,
        now: Time,
        topic: Topic,
        post: Post<'_>,
        reach: Reach,
    ) -> Result<CallId, Refusal> {
        self.admit_lease(now, &topic)?;
        self.check_post(post)?;
        self.admit_size(Traffic::Request, post.size())?;
        let message = (topic, self.take_number(), post);
        let Calls { requests, errands, .. } = &mut self.calls;
        Ok(requests.add(message, reach, errands, &mut self.trees, &mut self.cx))
    }

    /// Gives up on a request or a census. Events for it that were queued before may still be polled.
    pub fn cancel(&mut self, now: Time, id: CallId) {
        self.observe(now);
        self.calls.requests.cancel(id, &mut self.calls.errands, &mut self.cx);
        self.calls.censuses.cancel(id);
    }

    /// The next task of a worker or a responder. Each must be [responded](Self::respond) to.
    pub fn take_task(&mut self, now: Time, id: SubscriptionId) -> Option<Task> {
        self.observe(now);
        self.calls.desk.take(id, &mut self.cx)
    }

    /// Says what has come of a task. After a refusal it is still open.
    pub fn respond(
        &mut self,
        now: Time,
        ticket: Ticket,
        response: Response<'_>,
    ) -> Result<(), Refusal> {
        self.observe(now);
        if let Response::Reply(post) = response {
            self.check_post(post)?;
        }
        self.calls.desk.respond(ticket, response, &mut self.cx);
        Ok(())
    }
}
