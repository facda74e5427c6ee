//! Cubic, with a floor under its window for as long as the path shows no queue.
//!
//! Steady random loss drives Cubic down to two packets in flight. A loss is then seldom followed by
//! enough packets to reveal it, so each costs a timeout. The floor keeps acknowledgements flowing.
//! Where losses come from a full queue, the round trip has grown too, and this is plain Cubic.
//!
//! The payload's writer keeps to this window, and quinn is told a larger one. A connection that
//! quinn holds back sends nothing at all, not even acks, and would look dead to its peer.

use std::{
    any::Any,
    sync::Arc,
    time::{Duration, Instant},
};

use quinn::congestion::{Controller, ControllerFactory, Cubic, CubicConfig};
use quinn_proto::RttEstimator;

use super::packet_size::ETHERNET_PACKET;

/// The floor, which is about two dozen of Ethernet's packets, or else this many larger ones.
const FLOOR_BYTES: u64 = 32 << 10;
const FLOOR_PACKETS: u64 = 4;
/// The room in quinn's window for acks and control frames.
const SPARE_PACKETS: u64 = 4;
/// After so long a silence, one packet may leave a full window. It is shorter than a link's resend
/// timeout, so each of the peer's tries is acknowledged.
const MAX_SILENCE: Duration = Duration::from_millis(40);
/// A round trip that is this much above the path's least shows a queue.
const QUEUE_DELAY: Duration = Duration::from_millis(15);
/// On a path with a shorter round trip than this, most of the cost of a loss is QUIC's ack delay.
const SHORT_PATH: Duration = Duration::from_millis(2);
/// How long after a loss another is expected.
const LOSS_MEMORY: Duration = Duration::from_secs(10);

pub(super) struct FlooredCubicFactory;

impl ControllerFactory for FlooredCubicFactory {
    fn build(self: Arc<Self>, now: Instant, mtu: u16) -> Box<dyn Controller> {
        let mut config = CubicConfig::default();
        config.initial_window(FLOOR_BYTES);
        let cubic = Cubic::new(Arc::new(config), now, mtu.min(ETHERNET_PACKET));
        Box::new(FlooredCubic {
            cubic,
            mtu: mtu.into(),
            in_flight: 0,
            sent: 0,
            sent_at: now,
            has_queue: false,
            is_short: false,
            lost_at: None,
            drained_at: now,
        })
    }
}

#[derive(Clone)]
pub(super) struct FlooredCubic {
    /// It counts in Ethernet's packets, so that its window can fall below one large packet.
    cubic: Cubic,
    mtu: u64,
    /// The bytes in flight after the last ack, and those sent since.
    in_flight: u64,
    sent: u64,
    sent_at: Instant,
    has_queue: bool,
    is_short: bool,
    lost_at: Option<Instant>,
    /// When an ack last left nothing in flight.
    drained_at: Instant,
}

impl FlooredCubic {
    /// A copy of a connection's present state.
    pub fn of(quic: &quinn::Connection) -> Box<Self> {
        let state = quic.congestion_state().into_any();
        state.downcast().expect("every connection has this controller")
    }

    /// How many bytes the path takes in a round trip.
    pub fn capacity(&self) -> u64 {
        let floor = if self.has_queue { 0 } else { FLOOR_BYTES.max(FLOOR_PACKETS * self.mtu) };
        self.cubic.window().max(floor)
    }

    /// Whether the path is short, and has lately lost a packet with no queue to explain it.
    pub fn is_short_and_lossy(&self) -> bool {
        self.is_short
            && !self.has_queue
            && self.lost_at.is_some_and(|at| at.elapsed() < LOSS_MEMORY)
    }

    /// Whether all that was sent until `time` has been acknowledged.
    pub fn has_drained_since(&self, time: Instant) -> bool {
        time < self.drained_at
    }
}

impl Controller for FlooredCubic {
    fn window(&self) -> u64 {
        // It covers the resends of all that is in flight.
        let window = self.capacity().max(self.in_flight) * 9 / 8 + SPARE_PACKETS * self.mtu;
        // When the capacity falls, what quinn was given before can fill even that.
        let one_more = self.in_flight + self.sent + self.mtu + 1;
        if one_more > window && self.sent_at.elapsed() >= MAX_SILENCE { one_more } else { window }
    }

    fn on_sent(&mut self, now: Instant, bytes: u64, _: u64) {
        (self.sent, self.sent_at) = (self.sent + bytes, now);
    }

    fn initial_window(&self) -> u64 {
        self.cubic.initial_window()
    }

    fn on_ack(&mut self, now: Instant, sent: Instant, bytes: u64, _: bool, rtt: &RttEstimator) {
        self.has_queue = rtt.get() > rtt.min() + QUEUE_DELAY;
        self.is_short = rtt.min() < SHORT_PATH;
        let is_idle = self.in_flight + self.sent < self.cubic.window() * 3 / 4;
        self.cubic.on_ack(now, sent, bytes, is_idle, rtt);
    }

    fn on_end_acks(&mut self, now: Instant, in_flight: u64, _: bool, _: Option<u64>) {
        (self.in_flight, self.sent) = (in_flight, 0);
        if in_flight == 0 {
            self.drained_at = now;
        }
    }

    fn on_congestion_event(&mut self, now: Instant, sent: Instant, persistent: bool, lost: u64) {
        self.lost_at = Some(now);
        self.cubic.on_congestion_event(now, sent, persistent, lost);
    }

    fn on_mtu_update(&mut self, mtu: u16) {
        self.mtu = mtu.into();
        self.cubic.on_mtu_update(mtu.min(ETHERNET_PACKET));
    }

    fn clone_box(&self) -> Box<dyn Controller> {
        Box::new(self.clone())
    }

    fn into_any(self: Box<Self>) -> Box<dyn Any> {
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_window_lets_one_packet_out_after_a_silence() {
        let (now, sent) = (Instant::now(), 4 * FLOOR_BYTES);
        let room_after = |sent_at| {
            let mut controller = Arc::new(FlooredCubicFactory).build(now, 1200);
            controller.on_sent(sent_at, sent, 0);
            controller.window().saturating_sub(sent) / 1200
        };
        assert_eq!(room_after(now + Duration::from_secs(3600)), 0);
        assert_eq!(room_after(now - MAX_SILENCE), 1);
    }
}
