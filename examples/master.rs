//! A master and workers around a tuple space. One worker dies inside a transaction, and its job goes
//! to another.
//!
//! Run it with `cargo run --example master`.

use std::{net::SocketAddr, time::Duration};

use rootcast::{BoxError, Node};
use rootcast_space::{Client, Field, Host, Space, Store, Transaction, Type, template, tuple};

const JOBS: i64 = 8;
const TIMEOUT: Duration = Duration::from_secs(30);

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    let folder = tempfile::tempdir()?;
    let store = Store::open(&folder)?;
    let node = Node::builder().listen("127.0.0.1:0").key_file(store.key_file()).start().await?;
    let seed = node.local_addr().ok_or("a member has an address")?;
    let lease = Duration::from_secs(2);
    let host = Host::builder(store).space("squares").lease(lease).start(&node).await?;

    let master = Client::new(&node).open("squares").await?;
    master.write_all(&Vec::from_iter((1..=JOBS).map(|number| tuple!["job", number]))).await?;
    println!("the master writes {JOBS} jobs for ada, bo and cy");

    let (cy, space) = start_worker(seed).await?;
    let (_never_committed, number) = begin_job(&space).await?.ok_or("cy gets a job")?;
    cy.abort().await;
    println!("  cy dies in the middle of job {number}, and the host waits {lease:?} for it");

    tokio::try_join!(collect(&master), work("ada", seed), work("bo", seed))?;
    assert_eq!(master.count(&template!["job", Type::Int]).await?, 0);
    assert_eq!(master.count(&template!["result", Type::Int, Type::Int]).await?, 0);
    println!("each job has exactly one result");

    host.shutdown().await;
    Ok(node.shutdown().await?)
}

async fn start_worker(seed: SocketAddr) -> Result<(Node, Space), BoxError> {
    let node = Node::builder().join(seed).start().await?;
    let space = Client::new(&node).open("squares").await?;
    Ok((node, space))
}

/// Until the transaction commits, the job can still return to the space.
async fn begin_job(space: &Space) -> Result<Option<(Transaction, i64)>, BoxError> {
    let transaction = space.begin().await?;
    let job = transaction.take_within(&template![Type::String, Type::Int], TIMEOUT).await?;
    let job = job.ok_or("the master has gone quiet")?;
    match (job.get(0), job.get(1)) {
        (Some(Field::String("job")), Some(Field::Int(number))) => Ok(Some((transaction, number))),
        // The stop tuple is put back, for the next worker.
        _ => Ok(transaction.abort().await.map(|()| None)?),
    }
}

async fn work(name: &str, seed: SocketAddr) -> Result<(), BoxError> {
    let (node, space) = start_worker(seed).await?;
    while let Some((transaction, number)) = begin_job(&space).await? {
        transaction.write(&tuple!["result", number, number * number]).await?;
        transaction.commit().await?;
        println!("  {name} does job {number}");
    }
    Ok(node.shutdown().await?)
}

async fn collect(master: &Space) -> Result<(), BoxError> {
    for number in 1..=JOBS {
        let result = master.take_within(&template!["result", number, Type::Int], TIMEOUT).await?;
        assert_eq!(result.ok_or("a job was lost")?.get(2), Some(Field::Int(number * number)));
    }
    master.write(&tuple!["stop", 0]).await?;
    Ok(())
}
