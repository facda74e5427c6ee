//! A gateway that has run out of file descriptors. The limit is the whole process's, so this test has a
//! binary of its own.

use std::{fs::File, io::Read, sync::Arc, time::Duration};

use rootcast_gateway::{Gateway, Options, Routes};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpSocket,
    time::timeout,
};

async fn get(socket: TcpSocket, gateway: &Gateway) -> (String, impl Sized + use<>) {
    let mut stream = socket.connect(gateway.address()).await.unwrap();
    stream.write_all(b"GET / HTTP/1.0\r\n\r\n").await.unwrap();
    let mut answer = String::new();
    timeout(Duration::from_secs(60), stream.read_to_string(&mut answer)).await.unwrap().unwrap();
    // Closing it would free a descriptor.
    (answer, stream)
}

#[tokio::test]
async fn a_gateway_with_no_descriptor_left_warns_once_answers_503_and_recovers() {
    let log = tempfile::NamedTempFile::new().unwrap();
    tracing_subscriber::fmt().with_writer(Arc::new(log.reopen().unwrap())).init();
    let gateway =
        Gateway::bind("127.0.0.1:0", Options::default(), Routes::default()).await.unwrap();
    let sockets = |count| Vec::from_iter((0..count).map(|_| TcpSocket::new_v4().unwrap()));
    let (silent, asking) = (sockets(20), sockets(40));

    let limit = Rlimit { current: Some(200), ..getrlimit(Resource::Nofile) };
    setrlimit(Resource::Nofile, limit).unwrap();
    let files = Vec::from_iter(std::iter::from_fn(|| File::open("/dev/null").ok()));

    // More clients than the gateway has descriptors in reserve connect first, and say nothing.
    let (mut idle, mut refused) = (Vec::new(), Vec::new());
    for socket in silent {
        idle.push(socket.connect(gateway.address()).await.unwrap());
    }
    for socket in asking {
        let (answer, stream) = get(socket, &gateway).await;
        assert!(answer.contains(" 503 ") && answer.contains("200 open files"), "{answer}");
        refused.push(stream);
    }

    drop(files);
    let (answer, _) = get(TcpSocket::new_v4().unwrap(), &gateway).await;
    assert!(answer.starts_with("HTTP/1.0 200"), "{answer}");
    let mut logged = String::new();
    log.as_file().read_to_string(&mut logged).unwrap();
    assert_eq!(logged.matches("200 open files (ulimit -n").count(), 1, "{logged}");
}
