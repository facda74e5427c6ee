//! Quick failure detection on a link that carries a steady flow.
//!
//! When the peer has been silent for longer than it usually is, it is pinged several times in quick
//! succession. If not one packet then arrives, it is *suspected*. That is only a reason to move
//! trees away from it. The doom keeps its own time.

use std::time::Duration;

use rootcast_base::Time;

use super::{LinkSettings, arrivals::ArrivalSample};

/// How many pings go unanswered before the peer is suspected.
const PINGS: u8 = 8;

/// How many heartbeat intervals the backoff after a false suspicion lasts.
const BACKOFF_HEARTBEATS: u32 = 40;

#[derive(Debug)]
pub(super) struct Suspicion {
    heard_at: Time,
    /// The longest silences of the last two periods, and when the second period ends.
    silences: [Duration; 2],
    period_ends: Time,
    /// Whether payload has passed since the last ping.
    is_busy: bool,
    /// How many pings have been sent, and when the next step is due.
    pings: Option<(u8, Time)>,
    /// The peer's packets since the first of those pings.
    arrivals: ArrivalSample,
    verdict: Verdict,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Verdict {
    None,
    /// Another node suspects the peer, and this one has not heard from it since.
    Reported,
    Observed,
}

/// What the link is to do.
pub(super) enum SuspicionStep {
    /// With how many pings have gone unanswered.
    Ping(u8),
    Suspect,
}

/// How much longer a node waits before it suspects any peer, because it was wrong about one. The
/// usual cause is a busy machine, which delays all of its links.
#[derive(Debug, Default)]
pub(super) struct SuspicionBackoff {
    extra: Duration,
    until: Time,
}

impl SuspicionBackoff {
    fn at(&self, now: Time) -> Duration {
        if now < self.until { self.extra } else { Duration::ZERO }
    }
}

impl Suspicion {
    pub fn new(now: Time, settings: &LinkSettings) -> Self {
        Self {
            heard_at: now,
            silences: [settings.heartbeat; 2],
            period_ends: now,
            is_busy: false,
            pings: None,
            arrivals: ArrivalSample::default(),
            verdict: Verdict::None,
        }
    }

    pub fn is_suspected(&self) -> bool {
        self.verdict != Verdict::None
    }

    pub fn note_payload(&mut self, now: Time) {
        if self.pings.is_none()
            && !self.is_suspected()
            && !std::mem::replace(&mut self.is_busy, true)
        {
            self.note_silence(now - self.heard_at);
            self.heard_at = now;
        }
    }

    /// No more pings begin until payload passes again.
    pub fn note_idle(&mut self) {
        self.is_busy = false;
    }

    fn note_silence(&mut self, silence: Duration) {
        self.silences[1] = self.silences[1].max(silence);
    }

    /// Something has arrived from the peer. Returns whether that ends a suspicion.
    pub fn hear(
        &mut self,
        now: Time,
        backoff: &mut SuspicionBackoff,
        settings: &LinkSettings,
    ) -> bool {
        if self.period_ends <= now {
            self.silences = [self.silences[1], Duration::ZERO];
            self.period_ends = now + settings.heartbeat / 4;
        }
        let silence = now - std::mem::replace(&mut self.heard_at, now);
        self.note_silence(silence);
        if self.verdict == Verdict::Observed {
            let extra = (backoff.at(now).max(silence) * 2).min(settings.loss_time());
            *backoff =
                SuspicionBackoff { extra, until: now + settings.heartbeat * BACKOFF_HEARTBEATS };
        }
        self.pings = None;
        std::mem::replace(&mut self.verdict, Verdict::None) != Verdict::None
    }

    /// Begins to ping, unless it has already.
    pub fn start(&mut self, now: Time) {
        if !self.is_suspected() {
            self.pings.get_or_insert((0, now));
        }
    }

    /// Takes on another node's suspicion, unless the peer has just been heard. Returns whether it has.
    pub fn share(
        &mut self,
        now: Time,
        backoff: &SuspicionBackoff,
        settings: &LinkSettings,
    ) -> bool {
        let is_silent = self.heard_at + settings.min_resend_timeout / 2 + backoff.at(now) <= now;
        let is_taken = is_silent && !self.is_suspected();
        if is_taken {
            self.start(now);
            self.verdict = Verdict::Reported;
        }
        is_taken
    }

    /// The link has broken, which ends the suspicion with no verdict on it.
    pub fn stop(&mut self) {
        (self.is_busy, self.pings, self.verdict) = (false, None, Verdict::None);
    }

    /// When to take the next [`step`](Self::step). A link that is not watched begins no pings.
    pub fn deadline(&self, is_watched: bool, settings: &LinkSettings) -> Option<Time> {
        if let Some((_, at)) = self.pings {
            return Some(at);
        }
        let usual = self.silences[0].max(self.silences[1]);
        let limit = usual * 5 / 4 + settings.ack_delay();
        // A slower flow is left to the heartbeat.
        let is_steady = self.is_busy && is_watched && limit < settings.busy_heartbeat();
        is_steady.then_some(self.heard_at + limit)
    }

    /// Whether the peer's `packets` have grown since the pings began. To be asked before each step.
    pub fn have_packets_arrived(&mut self, packets: u64) -> bool {
        if self.pings.is_none_or(|(sent, _)| sent == 0) {
            self.arrivals = ArrivalSample::default();
        }
        self.arrivals.has_grown_to(packets)
    }

    /// Takes the step that is due. `round_trip` is how long an answer should take at most.
    pub fn step(
        &mut self,
        now: Time,
        round_trip: Duration,
        backoff: &SuspicionBackoff,
        settings: &LinkSettings,
    ) -> Option<SuspicionStep> {
        let sent = self.pings.take().map_or(0, |(sent, _)| sent);
        self.is_busy = false;
        if sent == PINGS {
            let is_new = !self.is_suspected();
            self.verdict = if is_new { Verdict::Observed } else { self.verdict };
            return is_new.then_some(SuspicionStep::Suspect);
        }
        // The first ping is usually answered, so it is given its round trip before the others go.
        let pause = match sent + 1 {
            1 => round_trip,
            PINGS => round_trip + backoff.at(now),
            _ => Duration::ZERO,
        };
        self.pings = Some((sent + 1, now + pause.max(settings.min_resend_timeout / 20)));
        Some(SuspicionStep::Ping(sent))
    }
}
