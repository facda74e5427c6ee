//! A gateway that has run out of file descriptors. The limit is the whole process's, so this test has a
//! binary of its own.

use std::{
    fs::File,
    io::{Read, Write},
    sync::Arc,
    time::Duration,
};

use rootcast_gateway::{Gateway, Options, Routes};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use socket2::{Domain, Socket, Type};
use tokio::{io::AsyncReadExt, net::TcpStream, time::timeout};

fn socket() -> Socket {
    Socket::new(Domain::IPV4, Type::STREAM, None).unwrap()
}

async fn get(mut socket: Socket, gateway: &Gateway) -> (String, TcpStream) {
    // The gateway shares this thread, so the request is there when it accepts, however slow the machine.
    socket.connect(&gateway.address().into()).unwrap();
    socket.write_all(b"GET / HTTP/1.0\r\n\r\n").unwrap();
    socket.set_nonblocking(true).unwrap();
    let mut stream = TcpStream::from_std(socket.into()).unwrap();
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
    let sockets = |count| Vec::from_iter((0..count).map(|_| socket()));
    let (silent, asking) = (sockets(20), sockets(40));

    let limit = Rlimit { current: Some(200), ..getrlimit(Resource::Nofile) };
    setrlimit(Resource::Nofile, limit).unwrap();
    let files = Vec::from_iter(std::iter::from_fn(|| File::open("/dev/null").ok()));

    // More clients than the gateway has descriptors in reserve connect first, and say nothing.
    silent.iter().for_each(|socket| socket.connect(&gateway.address().into()).unwrap());
    let mut refused = Vec::new();
    for socket in asking {
        let (answer, stream) = get(socket, &gateway).await;
        assert!(answer.contains(" 503 ") && answer.contains("200 open files"), "{answer}");
        refused.push(stream);
    }

    drop(files);
    let (answer, _) = get(socket(), &gateway).await;
    assert!(answer.starts_with("HTTP/1.0 200"), "{answer}");
    let mut logged = String::new();
    log.as_file().read_to_string(&mut logged).unwrap();
    assert_eq!(logged.matches("200 open files (ulimit -n").count(), 1, "{logged}");
}
