//! Inspecting a cluster: surveys, and the crawler that collects the nodes' status reports.

mod crawler;
mod survey;

use std::time::Duration;

use rootcast_engine::{Scope, Selection};

pub use self::survey::{Place, SilentNode, Survey, Tree};
use crate::{Error, Node, NodeId, NodeStatus};
use crawler::Crawler;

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
        let pattern = topic.map(|text| self.inner.shared.settings.pattern(text)).transpose();
        let pattern = pattern.map_err(Error::bad_topic)?;
        let scopes = match pattern.map(|it| Selection::from_iter([it]).scope().clone()) {
            Some(Scope::Topic(topic)) => topic.scopes().collect(),
            other => Vec::from_iter(other),
        };
        let mut crawler = Crawler::new(self, scopes.iter().map(Scope::key).collect(), None);
        crawler.run(timeout).await?;
        Ok(Survey::new(
            &scopes,
            crawler.take_reports(),
            crawler.silent(),
            crawler.was_cut_short(timeout),
        ))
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
        let mut crawler = Crawler::new(self, Vec::new(), Some(id.0));
        crawler.run(timeout).await?;
        match crawler.take_reports().into_iter().find(|(status, _)| status.id() == id) {
            None if crawler.awaits(id.0) || crawler.was_cut_short(timeout) => {
                Err(Error::timeout(timeout, format_args!("the status of node {id}")))
            }
            found => Ok(found.map(|(status, _)| status)),
        }
    }
}
