//! Why `pub --stored` found no stream. A receipt cannot tell a topic that has none from one whose
//! store has long been gone, so the stores are asked.

use std::time::Duration;

use rootcast::Node;
use rootcast_filter::Pattern;
use rootcast_stream::{Client, Error, StreamInfo};

use crate::failure::{Failure, printable};

/// `which` names the messages that no stream has taken.
pub async fn explain(node: &Node, topic: &str, which: &str, timeout: Duration) -> Failure {
    let takes_topic = |stream: &&StreamInfo| {
        stream.config.patterns.iter().any(|it| Pattern::new(it).is_ok_and(|it| it.matches(topic)))
    };
    let unknown = format!("it is not known whether a stream takes the topic {topic:?}");
    let cause = match list(node, timeout).await {
        Ok(Some(streams)) => match streams.iter().find(takes_topic) {
            Some(stream) => format!("the stream {:?} was not in force yet", stream.name),
            None => {
                let text = format!("{which} went unstored: no stream takes the topic {topic:?}");
                return Failure::NotFound(text);
            }
        },
        Ok(None) => format!("the cluster has no live store, so {unknown}"),
        Err(error) => format!("{unknown}: {}", printable(&error.to_string())),
    };
    Failure::Unconfirmed(format!("{which} went unstored: {cause}"))
}

/// The streams of all live stores, or `None` if there is no such store.
async fn list(node: &Node, timeout: Duration) -> Result<Option<Vec<StreamInfo>>, Error> {
    if rootcast_store::Client::new(node).with_timeout(timeout).list().await?.is_empty() {
        return Ok(None);
    }
    Client::new(node).with_timeout(timeout).list().await.map(Some)
}
