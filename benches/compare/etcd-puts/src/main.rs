//! Puts new keys into etcd from 32 clients over gRPC, and prints the rate as JSON. Its arguments are the
//! leader's address and the number of connections.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use h2::client::SendRequest;
use tokio::{net::TcpStream, task::JoinSet};

const CLIENTS: usize = 32;
const WRITING: Duration = Duration::from_secs(5);
const VALUE: &[u8] = b"a few words of text";

/// A gRPC frame with a `PutRequest`, whose fields 1 and 2 are the key and the value.
fn put_request(key: &[u8]) -> Bytes {
    let message = [
        &[0x0a, key.len() as u8],
        key,
        &[0x12, VALUE.len() as u8],
        VALUE,
    ]
    .concat();
    [&[0, 0, 0, 0, message.len() as u8], &message[..]]
        .concat()
        .into()
}

async fn put(connection: SendRequest<Bytes>) -> Result<()> {
    let request = http::Request::post("http://etcd/etcdserverpb.KV/Put")
        .header("content-type", "application/grpc")
        .body(())?;
    let (response, mut sender) = connection.ready().await?.send_request(request, false)?;
    sender.send_data(
        put_request(format!("job/{}", fastrand::u32(..)).as_bytes()),
        true,
    )?;
    let mut body = response.await?.into_body();
    while let Some(data) = body.data().await {
        body.flow_control().release_capacity(data?.len())?;
    }
    let trailers = body.trailers().await?.context("etcd has refused the put")?;
    ensure!(
        trailers.get("grpc-status").is_some_and(|it| it == "0"),
        "{trailers:?}"
    );
    Ok(())
}

#[tokio::main]
async fn main() -> Result<()> {
    let argument = |at| {
        std::env::args()
            .nth(at)
            .context("usage: ADDRESS CONNECTIONS")
    };
    let mut connections = Vec::new();
    for _ in 0..argument(2)?.parse()? {
        let socket = TcpStream::connect(argument(1)?).await?;
        socket.set_nodelay(true)?;
        let (connection, driver) = h2::client::handshake(socket).await?;
        tokio::spawn(driver);
        connections.push(connection);
    }
    let (began, mut clients) = (Instant::now(), JoinSet::new());
    for connection in connections.iter().cycle().take(CLIENTS).cloned() {
        clients.spawn(async move {
            let mut count = 0;
            while began.elapsed() < WRITING {
                put(connection.clone()).await?;
                count += 1;
            }
            anyhow::Ok(count)
        });
    }
    let count = clients.join_all().await.into_iter().sum::<Result<u32>>()?;
    println!(
        r#"{{"writes_per_s": {}}}"#,
        f64::from(count) / began.elapsed().as_secs_f64()
    );
    Ok(())
}
