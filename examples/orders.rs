//! An order pipeline that loses nothing: a shop, a billing service and a shipping service, with a stream
//! between each two. Every process of it, the store included, is stopped along the way.
//!
//! Run it with `cargo run --example orders`.

use std::path::Path;

use rootcast::{BoxError, Node};
use rootcast_store::{DataFolder, Replica};
use rootcast_stream::{Client, ConsumerOptions, Job, StreamConfig, Worker, WorkerEvent};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    let folder = tempfile::tempdir()?;
    let (member, replica) = start_store(folder.path()).await?;
    let client = Client::new(&member);
    client.create("orders", StreamConfig::new(["orders/*"])).await?;
    client.create("invoices", StreamConfig::new(["invoices/*"])).await?;

    println!("the shop takes two orders while billing is down, and exits");
    let shop = join(&member).await?;
    place_order(&shop, "1001", "kettle").await?;
    place_order(&shop, "1002", "teapot").await?;
    shop.shutdown().await?;

    println!("\nthe store's machine crashes, and starts again");
    member.abort().await;
    replica.stopped().await?;
    let (member, replica) = start_store(folder.path()).await?;

    println!("\nthe shop is unsure of its last order, so it sends that again, and a new one");
    let shop = join(&member).await?;
    assert!(place_order(&shop, "1002", "teapot").await?);
    assert!(!place_order(&shop, "1003", "cups").await?);
    shop.shutdown().await?;

    println!("\nbilling writes an invoice, and is redeployed before it has confirmed the order");
    let billing = join(&member).await?;
    let mut orders = work_on(&billing, "orders", "billing").await?;
    let unconfirmed = next_job(&mut orders).await?;
    write_invoice(&billing, &unconfirmed).await?;
    orders.close().await?;

    let mut orders = work_on(&billing, "orders", "billing").await?;
    for _ in 0..3 {
        let order = next_job(&mut orders).await?;
        write_invoice(&billing, &order).await?;
        order.confirm();
    }
    orders.close().await?;
    billing.shutdown().await?;

    println!("\nshipping gets each invoice once, in order");
    let mut invoices = work_on(&member, "invoices", "shipping").await?;
    for item in ["kettle", "teapot", "cups"] {
        let invoice = next_job(&mut invoices).await?;
        println!("  shipped {:?}", invoice.payload());
        assert_eq!(invoice.payload(), item);
        invoice.confirm().await?;
    }
    invoices.close().await?;
    assert_eq!(Client::new(&member).open("invoices").await?.info().await?.messages, 3);

    replica.shutdown().await?;
    Ok(member.shutdown().await?)
}

/// In production, this is `rootcast store serve main --replicas 3` on each of three machines.
async fn start_store(path: &Path) -> Result<(Node, Replica), BoxError> {
    let folder = DataFolder::open(path, "main")?;
    let node = Node::builder().listen("127.0.0.1:0").key_file(folder.key_file()).start().await?;
    let replica = Replica::builder(folder)
        .replicas(1)
        .service(rootcast_stream::service(&node))
        .start(&node)?;
    replica.ready().await?;
    Ok((node, replica))
}

async fn join(member: &Node) -> Result<Node, BoxError> {
    Ok(Node::builder().join(member.local_addr().ok_or("a member has an address")?).start().await?)
}

/// Returns whether the stream had the order already.
async fn place_order(shop: &Node, number: &str, item: &str) -> Result<bool, BoxError> {
    let receipt = shop.publish_keyed("orders/new", number, item).await?.await?;
    if !receipt.is_stored() {
        return Err(format!("order {number} may not be stored: {receipt:?}").into());
    }
    println!(
        "  order {number} is stored{}",
        if receipt.is_repeat() { ", as it was before" } else { "" }
    );
    Ok(receipt.is_repeat())
}

/// The order's id is the invoice's key, so an order that is delivered again makes no second invoice.
async fn write_invoice(billing: &Node, order: &Job) -> Result<(), BoxError> {
    let key = order.id().to_string();
    let receipt = billing.publish_keyed("invoices/new", &key, order.content()).await?.await?;
    if !receipt.is_stored() {
        return Err(format!("the invoice may not be stored: {receipt:?}").into());
    }
    let outcome = if receipt.is_repeat() { "was billed before" } else { "is billed" };
    println!("  {:?} {outcome}", order.payload());
    assert_eq!(receipt.is_repeat(), order.is_redelivered());
    Ok(())
}

async fn work_on(node: &Node, stream: &str, consumer: &str) -> Result<Worker, BoxError> {
    Ok(Client::new(node).open(stream).await?.consume(consumer, ConsumerOptions::new()).await?)
}

async fn next_job(worker: &mut Worker) -> Result<Job, BoxError> {
    match worker.next().await? {
        WorkerEvent::Job(job) => Ok(job),
        other => Err(format!("this stream has no limits, and yet: {other:?}").into()),
    }
}
