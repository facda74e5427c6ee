//! Any bytes, as the first frame from a peer. They are an error that leaves no trace, or a frame that
//! can be shown and acted on, and they take memory in proportion to their length.

#![no_main]

use std::{hint::black_box, net::SocketAddr};

use bytes::Bytes;
use rootcast_engine::{
    Contact, Engine, Incarnation, NodeId, Settings, StartMode, Time, TrafficClass, Transmit,
};

/// Serde reserves up to 1 MiB for each list that it is in, whatever length the list claims.
const FIXED_BYTES: u64 = 3 << 20;
const BYTES_PER_BYTE: u64 = 32;

/// Returns how much output there was.
fn drain(engine: &mut Engine) -> usize {
    std::iter::from_fn(|| engine.poll_event(Time::ZERO)).count()
        + std::iter::from_fn(|| engine.poll_transmit(Time::ZERO)).count()
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let addr = SocketAddr::from(([127, 0, 0, 1], 1));
    let me = Contact { id: NodeId::new(0), addr: Some(addr) };
    let mut engine = Engine::new(Time::ZERO, me, Incarnation(0), Settings::lan(), StartMode::Alone);
    drain(&mut engine);
    let frame = Bytes::copy_from_slice(bytes);
    let used = allocation_counter::measure(|| {
        let result = engine.handle_frame(Time::ZERO, NodeId::new(1), addr, frame);
        let output = drain(&mut engine);
        assert!(result.is_ok() || (output == 0 && engine.peers().is_empty()));
    });
    assert!(used.bytes_max <= FIXED_BYTES + BYTES_PER_BYTE * bytes.len() as u64, "{used:?}");

    let (head, body) = (bytes.to_vec(), Bytes::new());
    black_box(Transmit::new(me, TrafficClass::Control, head, body).to_string());
});
