//! Cubic, with a floor under its window.
//!
//! Steady random loss drives Cubic down to two packets in flight. A loss is then seldom followed by
//! enough packets to reveal it, so each costs a timeout, and heartbeats wait behind those timeouts
//! until a live peer is doomed. The floor keeps acknowledgements flowing. Above it, and so on any
//! path that is merely congested at LAN rates, this is plain Cubic.

use std::{any::Any, sync::Arc, time::Instant};

use quinn::congestion::{Controller, ControllerFactory, Cubic, CubicConfig};
use quinn_proto::RttEstimator;

/// About two dozen packets.
const MIN_WINDOW: u64 = 32 << 10;

pub(super) struct FlooredCubicFactory;

impl ControllerFactory for FlooredCubicFactory {
    fn build(self: Arc<Self>, now: Instant, mtu: u16) -> Box<dyn Controller> {
        let mut config = CubicConfig::default();
        config.initial_window(MIN_WINDOW);
        Box::new(FlooredCubic(Cubic::new(Arc::new(config), now, mtu)))
    }
}

#[derive(Clone)]
struct FlooredCubic(Cubic);

impl Controller for FlooredCubic {
    fn window(&self) -> u64 {
        self.0.window().max(MIN_WINDOW)
    }

    fn initial_window(&self) -> u64 {
        self.0.initial_window()
    }

    fn on_ack(&mut self, now: Instant, sent: Instant, bytes: u64, idle: bool, rtt: &RttEstimator) {
        self.0.on_ack(now, sent, bytes, idle, rtt);
    }

    fn on_congestion_event(&mut self, now: Instant, sent: Instant, persistent: bool, lost: u64) {
        self.0.on_congestion_event(now, sent, persistent, lost);
    }

    fn on_mtu_update(&mut self, mtu: u16) {
        self.0.on_mtu_update(mtu);
    }

    fn clone_box(&self) -> Box<dyn Controller> {
        Box::new(self.clone())
    }

    fn into_any(self: Box<Self>) -> Box<dyn Any> {
        self
    }
}
