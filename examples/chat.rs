//! A chat with channels. Each channel is a topic, and each user a session on one of two servers.
//!
//! Run it with `cargo run --example chat`.

use std::time::Duration;

use rootcast::{
    BoxError, Content, Error, Event, Interest, Node, ReceiptStatus, Session, Subscription,
};

struct ChatUser {
    name: &'static str,
    session: Session,
    subscription: Subscription,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    let east = Node::builder().listen("127.0.0.1:0").start().await?;
    let seed = east.local_addr().ok_or("a member has an address")?;
    let west = Node::builder().listen("127.0.0.1:0").join(seed).start().await?;

    println!("ada joins two channels, bo joins one, and cy moderates them all");
    let mut ada = ChatUser::join(&east, "ada", Interest::any_of(["chat/rust", "chat/tea"])).await?;
    let mut bo = ChatUser::join(&east, "bo", Interest::new("chat/rust")).await?;
    let mut cy = ChatUser::join(&west, "cy", Interest::new("chat/*")).await?;
    let again = bo.session.subscribe("chat/rust").await;
    assert!(matches!(again, Err(Error::AlreadySubscribed { .. })));

    // A session does not hear itself, though another on the same node does.
    ada.say("chat/rust", "is it fast?").await?;
    assert_eq!(ada.read(), [""; 0]);
    assert_eq!(bo.read(), ["chat/rust <ada> is it fast?"]);
    assert_eq!(cy.read(), ["chat/rust <ada> is it fast?"]);

    cy.say("chat/tea", "the kettle is on").await?;
    assert_eq!(ada.read(), ["chat/tea <cy> the kettle is on"]);
    assert_eq!(bo.read(), [""; 0]);

    println!("\nada leaves chat/tea");
    assert!(ada.session.unsubscribe("chat/tea"));
    bo.say("chat/tea", "milk first").await?;
    bo.say("chat/rust", "fast enough").await?;
    assert_eq!(ada.read(), ["chat/rust <bo> fast enough"]);
    assert_eq!(cy.read(), ["chat/tea <bo> milk first", "chat/rust <bo> fast enough"]);

    // No server keeps a history: the publishers still retain what they sent.
    println!("\ndee comes late, as a guest, and asks for the last minute of chat/rust");
    let phone = Node::builder().join(seed).start().await?;
    let recent = Interest::new("chat/rust").since(Duration::from_secs(60));
    let mut dee = ChatUser::join(&phone, "dee", recent).await?;
    assert_eq!(dee.wait().await?, "chat/rust <ada> is it fast?");
    assert_eq!(dee.wait().await?, "chat/rust <bo> fast enough");

    for node in [phone, west, east] {
        node.shutdown().await?;
    }
    Ok(())
}

impl ChatUser {
    async fn join(node: &Node, name: &'static str, channels: Interest) -> Result<Self, Error> {
        let session = node.session();
        Ok(Self { name, subscription: session.subscribe(channels).await?, session })
    }

    /// Returns once everyone in the channel has the line.
    async fn say(&self, channel: &str, text: &'static str) -> Result<(), Error> {
        println!("{} says {text:?} in {channel}", self.name);
        let line = Content::new(text).with_header("from", self.name);
        let receipt = self.session.publish(channel, line).await?.await?;
        assert_eq!(receipt.status(), ReceiptStatus::Complete);
        Ok(())
    }

    /// The lines that have arrived.
    fn read(&mut self) -> Vec<String> {
        let events = std::iter::from_fn(|| self.subscription.try_next());
        events.filter_map(|event| show(self.name, &event)).collect()
    }

    async fn wait(&mut self) -> Result<String, BoxError> {
        loop {
            let event =
                tokio::time::timeout(Duration::from_secs(10), self.subscription.next()).await?;
            if let Some(line) = show(self.name, &event.ok_or(Error::ShutDown)?) {
                return Ok(line);
            }
        }
    }
}

fn show(reader: &str, event: &Event) -> Option<String> {
    let Event::Message(message) = event else {
        println!("  {reader} is told: {event:?}");
        return None;
    };
    let (from, text) = (message.headers().get("from")?.as_str()?, message.payload());
    let line = format!("{} <{from}> {}", message.topic(), String::from_utf8_lossy(text));
    println!("  {reader} sees {line}");
    Some(line)
}
