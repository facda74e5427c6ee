//! A command that meets a member of a later release, which the library's own test peer plays.

use rootcast_engine::PROTOCOL_VERSION;

use self::raw_peer::RawPeer;
use crate::workdir::{MEMBER, WorkDir};

#[path = "../../node/tests/loopback/raw_peer.rs"]
#[allow(dead_code, reason = "only its listening side is needed")]
mod raw_peer;

/// What the test peer needs of the library's tests.
mod cluster {
    pub async fn with_timeout<T>(future: impl Future<Output = T>) -> T {
        tokio::time::timeout(crate::harness::TIMEOUT, future).await.unwrap()
    }
}

#[tokio::test]
async fn another_protocol_version_is_code_3_and_both_are_named() {
    let (ours, theirs) = (PROTOCOL_VERSION, PROTOCOL_VERSION + 1);
    let later =
        RawPeer { versions: vec![theirs], ..RawPeer::new() }.listen(move |connection, _| {
            connection.close(2u32.into(), theirs.to_string().as_bytes());
            None
        });
    let said = format!("it speaks version {theirs} of the protocol, and this node version {ours}");
    let commands = move || {
        for command in [MEMBER, "pub t hi"] {
            WorkDir::new().run(&format!("{command} --join {later}")).fails(3, &said);
        }
    };
    tokio::task::spawn_blocking(commands).await.unwrap();
}
