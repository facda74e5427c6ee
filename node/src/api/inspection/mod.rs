//! Inspecting a cluster: its nodes, trees, topics and subscribers. A crawler collects the nodes'
//! reports for each.

mod crawler;
mod held_back;
mod subscribers;
mod survey;
mod topics;

use std::time::Duration;

use rootcast_engine::Pattern;

pub(crate) use self::held_back::warn_when_held_back;
pub use self::{
    subscribers::SubscriberList,
    survey::{Place, SilentNode, Survey, Tree},
    topics::{PatternUsage, TopicList, TopicUsage},
};
use crate::{
    Error, Node, NodeId, NodeStatus,
    runtime::question::{MAX_ROWS, Question, trees_of},
};
use crawler::{Crawler, Goal};

impl Node {
    /// Asks every node of the cluster, member or guest, about itself. With a topic or a pattern,
    /// each also reports its place in the corresponding [trees](Survey::trees).
    ///
    /// It returns when all have answered, or else at the timeout, with the rest listed as
    /// [silent](Survey::silent). It changes no tree and no count of messages, but this node has a
    /// link with every member for a while afterwards. So it is for tools, and not for each message.
    ///
    /// Cancel-safe.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), rootcast::Error> {
    /// let member = rootcast::Node::builder().listen("127.0.0.1:0").start().await?;
    /// let address = member.local_addr().expect("a member listens");
    /// let guest = rootcast::Node::builder().join(address).start().await?;
    /// let _prices = guest.subscribe("prices/eur").await?;
    ///
    /// let survey = member.survey(Some("prices/eur"), Duration::from_secs(10)).await?;
    /// for node in survey.nodes() {
    ///     println!("{} has delivered {}", node.id(), node.stats().delivered());
    /// }
    /// let subscriber = survey.trees()[0].places().iter().find(|place| place.subscriptions() > 0);
    /// assert_eq!(subscriber.and_then(|place| place.parent()), Some(member.id()));
    /// # guest.shutdown().await?;
    /// # member.shutdown().await
    /// # }
    /// ```
    pub async fn survey(&self, topic: Option<&str>, timeout: Duration) -> Result<Survey, Error> {
        let (question, scopes) = match topic {
            Some(text) => {
                let question =
                    Question::Trees { pattern: text.into(), limit: survey::MAX_SUBSCRIBERS };
                (question, trees_of(self.pattern(text)?))
            }
            None => (Question::Status, Vec::new()),
        };
        let crawl =
            Crawler::new(&self.inner.shared, &question, Goal::AllNodes).run(timeout).await?;
        Ok(Survey::new(&scopes, crawl))
    }

    /// Asks one node about itself, which may be this one. `None` means that no node which answered
    /// knows of it, and [`Error::Timeout`] that it has not answered, or has not been found yet.
    ///
    /// A member is found in a few steps. To find a guest, or that there is no such node, may take
    /// as much as a [`survey`](Self::survey).
    ///
    /// Cancel-safe.
    pub async fn status_of(
        &self,
        id: NodeId,
        timeout: Duration,
    ) -> Result<Option<NodeStatus>, Error> {
        let goal = Goal::ReportOf(id.0);
        let crawl = Crawler::new(&self.inner.shared, &Question::Status, goal).run(timeout).await?;
        match crawl.reports.into_iter().map(|it| it.status).find(|status| status.id() == id) {
            None if crawl.was_cut_short || crawl.silent.iter().any(|it| it.id() == id) => {
                Err(Error::timeout(timeout, format_args!("the status of node {id}")))
            }
            found => Ok(found),
        }
    }

    /// The [name](crate::Builder::name) of a node, such as the one in an incomplete receipt's
    /// [reason](crate::IncompleteReason::node).
    ///
    /// It returns at once for a node that this one has met. For another it asks the cluster, for up to
    /// half of the doom time. The node's peers can name it until they have killed it.
    ///
    /// Cancel-safe.
    pub async fn name_of(&self, NodeId(id): NodeId) -> Option<String> {
        let shared = &self.inner.shared;
        let is_worth_a_search = || {
            let state = shared.lock();
            state.names.is_worth_a_search(id, state.clock.now())
        };
        if is_worth_a_search() {
            // Many receipts may name one node, and all but the first then find its name known.
            let _searching = self.inner.name_search.lock().await;
            if is_worth_a_search() {
                let mut crawler = Crawler::new(shared, &Question::Status, Goal::NameOf(id));
                Box::pin(crawler.run(shared.settings.doom_time() / 2)).await.ok();
                let state = &mut *shared.lock();
                state.names.note_search(id, state.clock.now());
            }
        }
        shared.lock().names.get(id).map(|name| name.to_string())
    }

    fn pattern(&self, text: &str) -> Result<Pattern, Error> {
        self.inner.shared.settings.pattern(text).map_err(Error::bad_topic)
    }
}

fn check_limit(limit: usize) -> Result<usize, Error> {
    let reason = || format!("a list's limit is 1 to {MAX_ROWS}, and not {limit}");
    let is_valid = (1..=MAX_ROWS).contains(&limit);
    is_valid
        .then_some(limit)
        .ok_or_else(|| Error::BadSettings { names: vec!["limit"], reason: reason() })
}
