//! A node for code that is not async, on a thread of its own.

use std::{thread, time::Duration};

use tokio::{runtime, sync::oneshot};

use super::{
    builder::Builder, interest::Interest, message::Event, node::Node, request::Reply,
    subscription::Subscription,
};
use crate::{Error, PendingReceipt, Publishable};

/// A [`Node`] with its own runtime, and calls that block the calling thread.
///
/// On a thread of a tokio runtime those calls fail with [`Error::InsideRuntime`]: use the node
/// itself there. Dropping it leaves the cluster, and waits for that unless it is on such a thread.
///
/// ```
/// use std::time::Duration;
/// use rootcast::{BlockingNode, Event, Node};
///
/// let bus = BlockingNode::start(Node::builder().listen("127.0.0.1:0"))?;
/// let mut ticks = bus.subscribe("ticks")?;
///
/// let receipt = bus.publish("ticks", "1")?;
/// assert_eq!(bus.wait(receipt)??.subscribers(), 1);
/// assert!(matches!(bus.next(&mut ticks, Duration::from_secs(10))?, Some(Event::Message(_))));
/// bus.shutdown()?;
/// # Ok::<(), rootcast::Error>(())
/// ```
#[derive(Debug)]
#[must_use = "dropping it leaves the cluster"]
pub struct BlockingNode {
    node: Node,
    /// The runtime's thread, and the sender that tells it to shut the node down and exit.
    thread: Option<(oneshot::Sender<Node>, thread::JoinHandle<()>)>,
}

impl BlockingNode {
    /// Starts a thread and a node on it, and returns once that has joined.
    pub fn start(builder: Builder) -> Result<Self, Error> {
        outside_runtime()?;
        let runtime = runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(Error::setup)?;
        let (handle, (stop, stopped)) = (runtime.handle().clone(), oneshot::channel::<Node>());
        let run = move || {
            runtime.block_on(async {
                if let Ok(node) = stopped.await {
                    node.shutdown().await.ok();
                }
            });
        };
        let thread =
            thread::Builder::new().name("rootcast".into()).spawn(run).map_err(Error::setup)?;
        let node = handle.block_on(builder.start())?;
        Ok(Self { node, thread: Some((stop, thread)) })
    }

    /// The node, for its calls that never wait, such as [`try_publish`](Node::try_publish), and for
    /// [`wait`](Self::wait).
    pub fn node(&self) -> &Node {
        &self.node
    }

    /// Blocks until a future is ready: any call of this library or of tuple spaces, or a receipt.
    ///
    /// A future that needs a runtime when it is created, as `tokio::time::timeout` does, must be
    /// made inside an `async` block.
    pub fn wait<F: IntoFuture>(&self, future: F) -> Result<F::Output, Error> {
        outside_runtime()?;
        Ok(self.node.inner.shared.runtime.block_on(future.into_future()))
    }

    /// As [`Node::publish`].
    pub fn publish(&self, topic: &str, content: impl Publishable) -> Result<PendingReceipt, Error> {
        self.wait(self.node.publish(topic, content))?
    }

    /// As [`Node::publish_keyed`].
    pub fn publish_keyed(
        &self,
        topic: &str,
        key: &str,
        content: impl Publishable,
    ) -> Result<PendingReceipt, Error> {
        self.wait(self.node.publish_keyed(topic, key, content))?
    }

    /// As [`Node::subscribe`].
    pub fn subscribe(&self, interest: impl Into<Interest>) -> Result<Subscription, Error> {
        self.wait(self.node.subscribe(interest))?
    }

    /// As [`Subscription::next`], but fails with [`Error::Timeout`] if nothing comes in time.
    pub fn next(
        &self,
        subscription: &mut Subscription,
        timeout: Duration,
    ) -> Result<Option<Event>, Error> {
        let next = rootcast_clock::timeout(timeout, subscription.next());
        self.wait(next)?.map_err(|_| Error::timeout(timeout, "the subscription's next event"))
    }

    /// As [`Node::request`].
    pub fn request(
        &self,
        topic: &str,
        content: impl Publishable,
        timeout: Duration,
    ) -> Result<Reply, Error> {
        self.wait(self.node.request(topic, content, timeout))?
    }

    /// As [`Node::shutdown`]. The thread has ended when it returns.
    pub fn shutdown(self) -> Result<(), Error> {
        self.wait(self.node.shutdown())?
    }
}

impl Drop for BlockingNode {
    fn drop(&mut self) {
        let Some((stop, thread)) = self.thread.take() else { return };
        stop.send(self.node.clone()).ok();
        if outside_runtime().is_ok() {
            thread.join().ok();
        }
    }
}

fn outside_runtime() -> Result<(), Error> {
    runtime::Handle::try_current().map_or(Ok(()), |_| Err(Error::InsideRuntime))
}
