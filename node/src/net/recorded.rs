//! What a connection carries besides the engine's frames, compared with a snapshot.

use std::mem::discriminant;

use bytes::Bytes;
use rootcast_engine::admission::AdmissionRefusal;
use rootcast_recorder::Recording;

use super::{
    admission::{Hello, Welcome},
    channel::call_header,
    framing::Framer,
    identity::{ED25519_PREFIX, id_of},
    peer_requests::PeerRequest,
    refusal::{from_close, to_close},
    version::alpn_names,
};

#[test]
fn the_handshake_is_as_recorded() {
    let mut recording = Recording::default();
    for name in alpn_names() {
        recording.add(format!("the ALPN name {}", name.escape_ascii()), name);
    }
    let id = id_of(&[&ED25519_PREFIX[..], &[7; 32]].concat()).unwrap();
    recording.add("the id of the public key whose bytes are all 7", <[u8; 16]>::from(id));
    recording.add_type::<Hello>().add_type::<Welcome>().add_type::<PeerRequest>();

    for (description, refusal) in recording.samples::<AdmissionRefusal>() {
        let close = to_close(&refusal);
        assert_eq!(from_close(&close).map(|it| discriminant(&it)), Some(discriminant(&refusal)));
        recording.add(format!("{description} closes with code {}", close.error_code), close.reason);
    }

    let mut framer = Framer::default();
    framer.push(b"head", Bytes::from_static(b"body"));
    recording.add("a frame of head and body on its stream", framer.into_chunks().concat());
    let header = call_header("main", &[Bytes::from_static(b"request")]).unwrap();
    recording.add("what precedes a call of 7 bytes to the store main", header);
    insta::assert_snapshot!("handshake", recording);
}
