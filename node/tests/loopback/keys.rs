//! Key files, two nodes with one key, and restarts under a key.

use std::{fs, path::PathBuf};

use futures_util::future::join_all;
use rootcast::{Builder, Error, Node, PeerEventKind::Joined, ReceiptStatus::Complete};
use tempfile::TempDir;

use crate::cluster::*;

/// The Ed25519 example of RFC 8410, which has the form that `openssl genpkey` writes. Files like it
/// are stored data: neither the format nor the id may change.
const KEY: &str = "-----BEGIN PRIVATE KEY-----
MC4CAQAwBQYDK2VwBCIEINTuctv5E1hK1bbY8fdp+K06/nwoy/HU++CXqI9EdVhC
-----END PRIVATE KEY-----
";
const ID: &str = "b78f6b3770eaececab0944c1ace27496";

struct KeyFolder(TempDir);

impl KeyFolder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn file(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        fs::write(self.path(name), content).unwrap();
        self.path(name)
    }

    fn count(&self) -> usize {
        fs::read_dir(&self.0).unwrap().count()
    }
}

fn keyed(path: impl Into<PathBuf>) -> Builder {
    builder().listen("127.0.0.1:0").key_file(path)
}

#[tokio::test]
async fn a_stored_key_has_its_known_id_however_it_was_saved() {
    let (folder, windows) = (KeyFolder::new(), format!("\u{feff}{}", KEY.replace('\n', "\r\n")));
    let contents = [
        KEY.into(),
        KEY.trim().into(),
        format!("node a\n\n  {}", KEY.replace('\n', " \n\n  ")).into_bytes(),
        [b"cl\xe9 in Latin-1\n", KEY.as_bytes()].concat(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.into_bytes(),
    ];
    for content in contents {
        let node = keyed(folder.file("key", content)).start().await.unwrap();
        assert_eq!(node.id().to_string(), ID);
        node.abort().await;
    }
}

#[tokio::test]
async fn a_missing_key_file_is_made_in_openssls_form_for_its_owner_alone_and_keeps_the_id() {
    let folder = KeyFolder::new();
    let path = folder.path("key");
    let first = keyed(&path).start().await.unwrap();
    let text = fs::read_to_string(&path).unwrap();
    // All but the 32 random bytes.
    assert_eq!((&text[..49], &text[92..]), (&KEY[..49], &KEY[92..]));
    #[cfg(unix)]
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&fs::metadata(&path).unwrap()) & 0o777, 0o600);
    assert_eq!(folder.count(), 1);

    with_timeout(first.shutdown()).await.unwrap();
    assert_eq!(keyed(&path).start().await.unwrap().id(), first.id());
    assert_eq!(fs::read_to_string(&path).unwrap(), text);
}

#[tokio::test(flavor = "multi_thread")]
async fn nodes_that_race_to_make_a_key_file_agree_on_one_key_and_one_of_them_runs() {
    for _ in 0..10 {
        let folder = KeyFolder::new();
        let starts = join_all([(); 8].map(|()| keyed(folder.path("key")).start())).await;
        let ids = starts.iter().map(|start| match start {
            Ok(node) => node.id(),
            Err(Error::KeyInUse { id, .. }) => *id,
            Err(other) => panic!("{other}"),
        });
        assert_eq!(std::collections::HashSet::<_>::from_iter(ids).len(), 1);
        assert_eq!((starts.iter().flatten().count(), folder.count()), (1, 1));
    }
}

#[tokio::test]
async fn a_bad_key_file_is_an_error_that_names_the_cause_and_is_left_as_it_is() {
    let folder = KeyFolder::new();
    let reason = async |path: PathBuf| match failure(keyed(&path)).await {
        Error::BadFile { path: named, reason, .. } if named == path => reason,
        other => panic!("{other}"),
    };
    let (no_pem, no_ed25519) = ("it holds no whole PEM block", "the key is damaged, or is not an");
    for (content, cause) in [
        (String::new(), "it is empty"),
        ("\0".repeat(119), no_pem),
        (KEY[..80].into(), no_pem),
        (KEY.replace("PRIVATE", "PUBLIC"), no_pem),
        (KEY.replace("dVhC", ""), no_ed25519),
        // X25519.
        (KEY.replace("K2Vw", "K2Vu"), no_ed25519),
        (KEY.replace("PRIVATE", "ENCRYPTED PRIVATE"), "the key is encrypted"),
        (KEY.repeat(1000), "it is past the limit of 16.0 KiB"),
    ] {
        let reason = reason(folder.file("key", &content)).await;
        assert!(reason.starts_with(cause), "{reason}");
        assert_eq!(fs::read_to_string(folder.path("key")).unwrap(), content);
    }
    assert_eq!(reason(folder.path("")).await, "it is a folder");
    assert_eq!(
        reason(folder.path("absent/key")).await,
        "it cannot be created: its folder is missing"
    );
    assert_eq!(folder.count(), 1);
}

#[tokio::test]
async fn a_key_file_is_locked_until_its_node_has_stopped_or_failed_to_start() {
    let (folder, (_socket, taken)) = (KeyFolder::new(), silent_address());
    let path = folder.file("key", KEY);
    let first = keyed(&path).start().await.unwrap();
    let error = failure(keyed(&path)).await;
    assert!(matches!(error, Error::KeyInUse { id, .. } if id == first.id()));
    assert!(error.to_string().contains(path.to_str().unwrap()), "{error}");

    first.abort().await;
    assert!(matches!(failure(keyed(&path).listen(taken)).await, Error::Bind { .. }));
    let short_timeout = keyed(&path).join(taken).join_timeout(Some(Default::default()));
    assert!(matches!(failure(short_timeout).await, Error::JoinFailed { .. }));
    keyed(&path).start().await.unwrap();
}

/// A member, and a member or guest with [`KEY`] that has joined it.
async fn pair(folder: &KeyFolder, role: Builder) -> (Node, Node) {
    let seed = first_member().await;
    let node = role.key_file(folder.file("key", KEY)).join(address(&seed)).start().await.unwrap();
    (seed, node)
}

#[tokio::test]
async fn a_copied_key_is_refused_by_its_holder_and_by_a_peer_and_the_holder_is_not_disturbed() {
    for role in [builder().listen("127.0.0.1:0"), builder()] {
        let folder = KeyFolder::new();
        let (seed, older) = pair(&folder, role.clone()).await;
        let mut subscription = subscribe(&older).await;
        let copy = role.key_file(folder.file("copy", KEY)).join_timeout(None);
        for seed_address in [seed.local_addr(), older.local_addr()].into_iter().flatten() {
            let error = failure(copy.clone().join(seed_address)).await;
            assert!(matches!(error, Error::KeyInUse { id, .. } if id == older.id()), "{error}");
            assert!(error.to_string().contains(&seed_address.to_string()), "{error}");
        }
        assert_eq!(publish(&seed, numbered(0, 4)).await, (Complete, 1));
        expect_numbers(&mut subscription, 0..1).await;

        let mut events = seed.peer_events();
        seed.abort().await;
        while let Some(event) = events.next().await {
            assert_eq!(event.kind(), Joined);
        }
    }
}

#[tokio::test]
async fn a_node_that_crashed_comes_back_under_its_key_on_its_port_or_on_another() {
    let (folder, [a, b, c]) = (KeyFolder::new(), members().await);
    let mut subscription = subscribe(&c).await;
    let joiner = builder().key_file(folder.path("key"));
    let mut node = joiner.clone().listen("127.0.0.1:0").join(address(&a)).start().await.unwrap();
    for (number, seed) in (0..).zip([&a, &b, &c, &a, &b, &c]) {
        node.abort().await;
        let port = if number % 2 == 0 { address(&node).port() } else { 0 };
        let again = joiner.clone().listen(format!("127.0.0.1:{port}")).join(address(seed));
        let again = again.start().await.unwrap();
        assert_eq!(again.id(), std::mem::replace(&mut node, again.clone()).id());

        with_timeout(node.publish(TOPIC, numbered(number, 4))).await.unwrap();
        // A gap may stand for the end of the previous incarnation's flow.
        while !matches!(with_timeout(subscription.next()).await.unwrap(),
            rootcast::Event::Message(message) if number_of(message.payload()) == number)
        {}
    }
}

#[tokio::test]
async fn a_guest_that_crashed_comes_back_under_its_key() {
    let folder = KeyFolder::new();
    let (seed, guest) = pair(&folder, builder()).await;
    let _subscription = subscribe(&seed).await;
    guest.abort().await;
    let again = builder().key_file(folder.path("key")).join(address(&seed)).start().await.unwrap();
    assert_eq!(publish(&again, "hello").await, (Complete, 1));
}
