use rootcast::{Error, Event, Node};

#[tokio::main]
async fn main() -> Result<(), Error> {
    let node = Node::builder().listen("127.0.0.1:0").start().await?;
    let mut prices = node.subscribe("prices/eur").await?;
    let receipt = node.publish("prices/eur", "1.08").await?;
    if let Some(Event::Message(message)) = prices.next().await {
        println!("{:?} {:?}", message.payload(), receipt.await?.status());
    }
    node.shutdown().await
}
