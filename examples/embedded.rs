//! A node embedded in an application: a shop announces orders, and a warehouse ships them.
//!
//! Both run in this process to keep the example whole; they would work the same on two hosts.
//! Nothing pauses, because each call returns once what it asked for is in force.
//!
//! Run it with `cargo run --example embedded`.

use std::error::Error;

use rootcast::{Event, Node, ReceiptStatus, Subscription};

const ORDERS: [&str; 3] = ["2 kettles", "1 teapot", "6 cups"];

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    // A member listens and routes. With nobody to join, it starts a cluster.
    let warehouse = Node::builder().listen("127.0.0.1:0").start().await?;
    let seed = warehouse.local_addr().ok_or("a member has an address")?;
    let orders = warehouse.subscribe("shop/orders").await?;
    let shipping = tokio::spawn(ship(warehouse.clone(), orders));

    // A guest only dials out, and has the same API and the same promises.
    let shop = Node::builder().join(seed).start().await?;
    let mut answers = shop.direct_messages();
    for order in ORDERS {
        // The first `await` waits for room to publish, the second for the subscribers.
        let receipt = shop.publish("shop/orders", order).await?.await?;
        if receipt.status() != ReceiptStatus::Complete {
            return Err(format!("the order for {order} is not confirmed: {receipt:?}").into());
        }
        println!("shop: {} node has the order for {order}", receipt.subscribers());

        let answer = answers.next().await.ok_or("the shop's node has stopped")?;
        println!("shop: the warehouse {}", String::from_utf8_lossy(answer.payload()));
    }

    shipping.await??;
    shop.shutdown().await?;
    warehouse.shutdown().await?;
    Ok(())
}

/// Answers each order with a direct message to whoever placed it.
async fn ship(node: Node, mut orders: Subscription) -> Result<(), rootcast::Error> {
    let mut shipped = 0;
    while shipped < ORDERS.len()
        && let Some(event) = orders.next().await
    {
        match event {
            Event::Message(order) => {
                let goods = String::from_utf8_lossy(order.payload());
                node.send(order.publisher(), format!("shipped {goods}")).await?;
                shipped += 1;
            }
            // Messages that can no longer be delivered are always reported as a gap.
            Event::Gap(gap) => eprintln!("warehouse: missed {:?} orders", gap.missed()),
            _ => {}
        }
    }
    Ok(())
}
