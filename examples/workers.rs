//! A pool of workers: jobs shared by a queue group that survives a crash, and requests that are
//! sharded by filter.
//!
//! Run it with `cargo run --example workers`.

use std::{net::SocketAddr, time::Duration};

use rootcast::{BoxError, Content, Error, Event, Handler, Interest, Node, ReceiptStatus};
use tokio::{sync::mpsc, time::timeout};

const JOBS: u32 = 9;
const TIMEOUT: Duration = Duration::from_secs(30);

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    let boss = Node::builder().listen("127.0.0.1:0").start().await?;
    let seed = boss.local_addr().ok_or("a member has an address")?;
    let pool = [("ada", start_worker(seed).await?), ("bo", start_worker(seed).await?)];

    timeout(TIMEOUT, share_jobs(&boss, &pool, start_worker(seed).await?)).await??;
    shard_requests(&boss, &pool).await?;

    for (_, node) in pool {
        node.shutdown().await?;
    }
    Ok(boss.shutdown().await?)
}

async fn start_worker(seed: SocketAddr) -> Result<Node, Error> {
    Node::builder().join(seed).start().await
}

/// `cy` takes one job and crashes. All that it had not confirmed goes to the others.
async fn share_jobs(boss: &Node, pool: &[(&'static str, Node)], cy: Node) -> Result<(), BoxError> {
    let jobs = Interest::new("jobs").queue("pool");
    let (report, mut reports) = mpsc::unbounded_channel();
    let mut handlers = Vec::new();
    for &(name, ref node) in pool {
        let report = report.clone();
        // A job is confirmed when its call returns.
        handlers.push(node.subscribe(jobs.clone()).await?.handle(2, move |event| {
            let report = report.clone();
            async move {
                if let Event::Message(job) = event {
                    let _ = report.send((name, job.json::<u32>(), job.is_redelivered()));
                }
            }
        }));
    }
    let mut cy_jobs = cy.subscribe(jobs).await?;

    println!("the boss publishes {JOBS} jobs for ada, bo and cy");
    let mut receipts = Vec::new();
    for job in 0..JOBS {
        receipts.push(boss.publish("jobs", Content::from_json(&job)?).await?);
    }
    let Some(Event::Message(unfinished)) = cy_jobs.next().await else { panic!("cy gets a share") };
    let interrupted: u32 = unfinished.json()?;
    cy.abort().await;
    println!("  cy crashes in the middle of job {interrupted}");

    let mut done = Vec::new();
    while done.len() < receipts.len()
        && let Some((name, job, is_redelivered)) = reports.recv().await
    {
        let job = job?;
        println!("  {name} does job {job}{}", if is_redelivered { ", redelivered" } else { "" });
        assert!(is_redelivered || job != interrupted);
        done.push(job);
    }
    for receipt in receipts {
        assert_eq!(receipt.await?.status(), ReceiptStatus::Complete);
    }
    done.sort_unstable();
    assert_eq!(done, Vec::from_iter(0..JOBS));
    assert!(reports.is_empty());
    println!("  each job was finished once, and every receipt is complete");
    Ok(())
}

/// Each worker answers for its own range of accounts, so the requester need not know which one to ask.
async fn shard_requests(boss: &Node, pool: &[(&'static str, Node)]) -> Result<(), BoxError> {
    println!("\nada keeps accounts 0 to 99, and bo 100 to 199");
    let mut handlers = Vec::new();
    for ((_, node), first) in pool.iter().zip([0, 100]) {
        handlers.push(serve_accounts(node, first).await?);
    }
    let ask = |account: u32| {
        boss.request("balance", Content::without_payload().with_header("account", account), TIMEOUT)
    };
    for (account, (name, owner)) in [7, 142].into_iter().zip(pool) {
        let reply = ask(account).await?;
        assert_eq!((reply.responder(), reply.json::<u32>()?), (owner.id(), account * 10));
        println!("  account {account}: {name} answers {}", account * 10);
    }

    let frozen = ask(13).await.expect_err("its owner refuses");
    println!("  account 13: {frozen}");
    assert!(matches!(frozen, Error::ResponderFailed { .. }));
    let unknown = ask(900).await.expect_err("it has no owner");
    println!("  account 900: {unknown}");
    assert!(matches!(unknown, Error::NoResponder));
    Ok(())
}

async fn serve_accounts(node: &Node, first: u32) -> Result<Handler, Error> {
    let range = format!("headers.account >= {first} and headers.account < {first} + 100");
    let responder = node.responder(Interest::new("balance").pass_if(range)).await?;
    Ok(responder.handle(8, |request| async move {
        match request.headers().get("account").and_then(|account| account.as_i64()) {
            Some(13) => Err("the account is frozen".into()),
            Some(account) => Ok(Content::from_json(&(account * 10))?),
            None => Err("an account is a whole number".into()),
        }
    }))
}
