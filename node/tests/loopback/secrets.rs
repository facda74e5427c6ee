//! Who gets in with which secrets, where a secret must never show, and the files that hold them.

use std::{
    fs,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures_util::future::join_all;
use rootcast::{Builder, Error, Node, PeerEventKind, ReceiptStatus::Complete, Secret, Settings};

use crate::{cluster::*, raw_peer::*, udp_proxy::UdpProxy};

const WRONG: &str = "the secret is wrong: this node and that one have none in common";

fn secrets<const N: usize>() -> [Secret; N] {
    [(); N].map(|()| Secret::generate().unwrap())
}

fn holding(secrets: &[&Secret]) -> Builder {
    secrets.iter().copied().cloned().fold(builder(), Builder::secret)
}

async fn founder(secrets: &[&Secret]) -> Node {
    holding(secrets).listen("127.0.0.1:0").start().await.unwrap()
}

#[tokio::test]
async fn a_wrong_a_missing_and_an_unwanted_secret_each_get_their_own_message() {
    let [right, wrong] = secrets();
    let (closed, open) = (founder(&[&right]).await, founder(&[]).await);
    let cases = [
        (&closed, holding(&[&wrong]), WRONG),
        (&closed, holding(&[]), "the cluster needs a secret, and this node has none"),
        (&open, holding(&[&right]), "this node has a secret, and the cluster has none"),
    ];
    join_all(cases.map(async |(seed, joiner, reason)| {
        let joiner = joiner.join(address(seed)).join_timeout(None);
        for error in join_all([joiner.clone(), joiner.listen("127.0.0.1:0")].map(failure)).await {
            assert!(matches!(error, Error::Refused { .. }));
            assert_eq!(error.to_string(), format!("{} refused this node: {reason}", address(seed)));
        }
        assert_eq!((seed.stats().frames_received(), seed.peers().len()), (0, 0));
    }))
    .await;
}

#[tokio::test]
async fn a_secret_is_replaced_under_traffic_by_restarting_each_member_twice() {
    let [old, new] = secrets();
    let mut nodes = vec![founder(&[&old]).await];
    let joined = async |secrets: &[&Secret], seed: &Node| {
        holding(secrets).listen("127.0.0.1:0").join(address(seed)).start().await.unwrap()
    };
    nodes.push(joined(&[&old], &nodes[0]).await);
    let watcher = joined(&[&new, &old], &nodes[0]).await;
    let mut subscription = subscribe(&watcher).await;

    let steps: [&[&Secret]; 4] = [&[&old, &new], &[&old, &new], &[&new], &[&new]];
    for (number, secrets) in (0..).zip(steps) {
        with_timeout(nodes.remove(0).shutdown()).await.unwrap();
        nodes.push(joined(secrets, &nodes[0]).await);
        assert_eq!(publish(&nodes[1], numbered(number, 4)).await, (Complete, 1));
    }
    expect_numbers(&mut subscription, 0..4).await;
    let error = failure(holding(&[&old]).join(address(&nodes[0]))).await;
    assert!(error.to_string().ends_with(WRONG), "{error}");
}

#[tokio::test]
async fn a_secret_is_replaced_in_running_nodes_and_only_a_node_without_it_notices() {
    let [old, new] = secrets();
    let seed = founder(&[&old]).await;
    let joined = async || holding(&[&old]).join(address(&seed)).start().await.unwrap();
    let (updated, forgotten) = (joined().await, joined().await);
    let (mut subscription, mut events) = (subscribe(&updated).await, seed.peer_events());

    for (number, secrets) in (0..).zip([vec![old.clone(), new.clone()], vec![new.clone()]]) {
        for node in [&seed, &updated] {
            node.set_secrets(secrets.clone()).unwrap();
        }
        assert_eq!(publish(&seed, numbered(number, 4)).await, (Complete, 1));
        assert_eq!(number_of(next_message(&mut subscription).await.payload()), number);
    }
    let doom = loop {
        let event = with_timeout(events.next()).await.unwrap();
        if event.kind() != PeerEventKind::Joined {
            break (event.peer(), event.kind());
        }
    };
    assert_eq!(doom, (forgotten.id(), PeerEventKind::Doomed));
    assert!(matches!(seed.set_secrets([]), Err(Error::BadSettings { .. })));
    assert_eq!(publish(&seed, "still").await, (Complete, 1));
}

#[tokio::test]
async fn one_join_address_that_refuses_does_not_stop_a_join_through_another() {
    let [right, other] = secrets();
    let (log, seed, foreign) = (Log::capture(), founder(&[&right]).await, founder(&[&other]).await);
    let slow =
        UdpProxy { one_way: Duration::from_millis(20), ..UdpProxy::CLEAN }.to(address(&seed)).await;
    let node = holding(&[&right]).join(address(&foreign)).join(slow).start().await.unwrap();
    assert!(node.is_alive(seed.id()));
    until(|| log.warnings(&format!("{} refused this node", address(&foreign))) == 1).await;
}

#[tokio::test]
async fn a_refused_member_in_its_own_join_list_does_not_found_a_cluster() {
    let [right, wrong] = secrets();
    let (seed, (_, own)) = (founder(&[&right]).await, silent_address());
    let error = failure(holding(&[&wrong]).listen(own).join(own).join(address(&seed))).await;
    assert!(matches!(error, Error::Refused { .. }), "{error}");
}

#[tokio::test]
async fn a_running_member_logs_refusals_once_in_a_while_and_goes_on() {
    let [right, wrong] = secrets();
    let (log, (_, own), (socket, later)) = (Log::capture(), silent_address(), silent_address());
    let node = holding(&[&right]).listen(own).join(own).join(later).start().await.unwrap();
    drop(socket);
    let _foreign = holding(&[&wrong]).listen(later).start().await.unwrap();
    until(|| log.warnings(&format!("{later} refused this node: {WRONG}")) == 1).await;

    join_all([(); 10].map(|()| failure(builder().join(own)))).await;
    assert_eq!(log.warnings("it has no secret"), 1);
    let _subscription = subscribe(&node).await;
    let guest = holding(&[&right]).join(own).start().await.unwrap();
    assert_eq!(publish(&guest, "hello").await, (Complete, 1));
}

#[tokio::test]
async fn a_secret_allows_addresses_beyond_loopback() {
    let [secret] = secrets();
    let seed = holding(&[&secret]).listen("0.0.0.0:0").start().await.unwrap();
    let joiner = holding(&[&secret]).listen("0.0.0.0:0");
    joiner.join(format!("127.0.0.1:{}", address(&seed).port())).start().await.unwrap();
}

#[tokio::test]
async fn admission_and_refusal_cross_a_long_path_that_drops_a_fifth_of_its_packets() {
    let [right, wrong] = secrets();
    let path = UdpProxy { one_way: Duration::from_millis(150), ..UdpProxy::LOSSY };
    let far = |secret| holding(&[secret]).settings(Settings::wan()).join_timeout(None);
    let seed = far(&right).listen("127.0.0.1:0").start().await.unwrap();
    let via = async |joiner: Builder| {
        with_timeout(joiner.join(path.to(address(&seed)).await).start()).await
    };
    let (guest, member, refused) =
        tokio::join!(via(far(&right)), via(far(&right).listen("127.0.0.1:0")), via(far(&wrong)));
    assert!(guest.unwrap().is_alive(seed.id()) && member.unwrap().is_alive(seed.id()));
    assert!(refused.unwrap_err().to_string().ends_with(WRONG));
}

#[tokio::test]
async fn a_proof_counts_only_on_its_own_connection_and_from_its_own_side() {
    let [secret] = secrets();
    let (node, raw_peer) = (founder(&[&secret]).await, RawPeer::new());
    let dial = async || raw_peer.dial(address(&node)).await.unwrap();
    let refused = Err((3, "wrong secret".to_owned()));

    let first = dial().await;
    let recorded = hello(prove(&secret, &first, "dialler"));
    let answer = exchange(&first, &recorded).await.unwrap();
    assert_eq!(proofs_in(&answer), prove(&secret, &first, "acceptor"));

    assert_eq!(exchange(&dial().await, &recorded).await, refused);
    assert_eq!(exchange(&dial().await, &hello(proofs_in(&answer))).await, refused);
    let last = dial().await;
    assert_eq!(exchange(&last, &hello(prove(&secret, &last, "acceptor"))).await, refused);
}

#[tokio::test]
async fn a_join_address_that_sends_the_proof_back_or_none_is_not_believed() {
    let [secret] = secrets();
    for reflects in [true, false] {
        let impostor = RawPeer::new().listen(move |connection, hello| {
            let proofs = if reflects { proofs_in(&hello) } else { [None; 2] };
            Some(welcome(proofs, connection.remote_address()))
        });
        let error = failure(holding(&[&secret]).join(impostor)).await;
        assert_eq!(error.to_string(), format!("{impostor} refused this node: {WRONG}"));
    }
}

#[tokio::test]
async fn a_secret_is_in_no_message_log_error_or_debug_output() {
    let [secret, other] = secrets();
    let (log, said) = (Log::capture(), Arc::new(Mutex::new(Vec::new())));
    let heard = said.clone();
    let listener = RawPeer::new().listen(move |connection, hello| {
        heard.lock().unwrap().extend(hello);
        connection.close(3u32.into(), b"");
        None
    });
    let (node, foreign) = (founder(&[&secret]).await, founder(&[&other]).await);
    let connection = RawPeer::new().dial(address(&node)).await.unwrap();
    let welcome =
        exchange(&connection, &hello(prove(&secret, &connection, "dialler"))).await.unwrap();

    let (text, file) = (secret.reveal(), tempfile::NamedTempFile::new().unwrap());
    fs::write(&file, format!("{text}!")).unwrap();
    let joiner = holding(&[&secret]).join(listener).join(address(&foreign));
    let starts = [
        joiner.clone(),
        joiner.clone().secret_file(file.path()),
        joiner.clone().secret_file(&text),
        joiner.clone().key_file(file.path()),
    ];
    let errors = join_all(starts.map(failure)).await;
    let messages = Vec::from_iter(errors.iter().map(Error::to_string));
    let shown = format!("{secret:?} {joiner:?} {node:?} {errors:?} {messages:?} {}", log.text());

    let raw = *blake3::Hash::from_hex(&text).unwrap().as_bytes();
    let listed = format!("{:?}", &raw[..8]).replace(['[', ']'], "");
    assert!(!said.lock().unwrap().is_empty() && log.text().contains("connected"));
    let all = [shown.as_bytes(), &welcome, &said.lock().unwrap()].concat();
    for form in [&raw[..8], &text.as_bytes()[..16], listed.as_bytes()] {
        assert!(!all.windows(form.len()).any(|window| window == form));
    }
}

#[tokio::test]
async fn a_secret_file_reads_the_same_however_it_was_saved() {
    let [first, second] = secrets();
    let seeds = [founder(&[&first]).await, founder(&[&second]).await];
    let (a, b) = (first.reveal(), second.reveal());
    let windows = format!("\u{feff}{a}\r\n{b}\r\n");
    let contents = [
        format!("{a}\n{b}").into_bytes(),
        format!("\n  {} \t\n\n{b}\n\n", a.to_uppercase()).into_bytes(),
        format!("{a}\r{b}\r").into_bytes(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.into_bytes(),
    ];
    let file = tempfile::NamedTempFile::new().unwrap();
    for content in contents {
        fs::write(&file, content).unwrap();
        for seed in &seeds {
            builder().secret_file(file.path()).join(address(seed)).start().await.unwrap();
        }
    }
}

#[tokio::test]
async fn a_bad_secret_file_or_a_third_secret_is_an_error_that_names_the_cause() {
    let [first, second, third] = secrets();
    let (a, folder) = (first.reveal(), tempfile::tempdir().unwrap());
    let path = folder.path().join("secret");
    let reason = async |path: &std::path::Path| match failure(
        builder().listen("127.0.0.1:0").secret_file(path),
    )
    .await
    {
        Error::BadFile { path: named, reason, .. } if named == path => reason,
        other => panic!("{other}"),
    };
    assert!(reason(&path).await.contains("No such file"));
    assert!(reason(folder.path()).await.contains("directory"));
    let form = "a secret is 64 hexadecimal digits, as `rootcast secret` prints, but";
    for (content, expected) in [
        (" \r\n".into(), "it is empty".into()),
        (a[1..].into(), format!("line 1: {form} this has 63")),
        (format!("{a}\n\n{a}0"), format!("line 3: {form} this has 65")),
        (format!("\"{a}\""), format!("line 1: {form} character 1 is not one")),
        (format!("{a}\n").repeat(3), "it has 3 secrets, and a node holds at most two".into()),
        (format!("{a}\n\0"), "line 2: it is not UTF-8 text; save it as UTF-8".into()),
        (a.repeat(1000), "it is past the limit of 16.0 KiB".into()),
    ] {
        fs::write::<_, String>(&path, content).unwrap();
        assert_eq!(reason(&path).await, expected);
    }

    founder(&[&first, &second, &a.parse().unwrap()]).await;
    let error = failure(holding(&[&first, &second, &third]).listen("127.0.0.1:0")).await;
    assert_eq!(error.to_string(), "3 different secrets were given, and a node holds at most two");
}
