//! Draws the faults of a run from its seed.
//!
//! They come in rounds of up to three that overlap. No round lasts half the retention age, so a
//! subscriber and a publisher that both stay up must have no gap.

use std::time::Duration;

use rand::{RngExt, SeedableRng, seq::SliceRandom};
use rand_chacha::ChaCha8Rng;

use crate::slot::ROLES;

/// Processes are named by their index in [`ROLES`].
#[derive(Debug)]
pub enum FaultStep {
    Kill(usize),
    Restart(usize),
    Stop(usize),
    Continue(usize),
    /// These lose their paths to all the others.
    Cut(Vec<usize>),
    Heal,
}

impl FaultStep {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Kill(_) => "kills",
            Self::Stop(_) => "stops",
            Self::Cut(_) => "cuts",
            Self::Restart(_) | Self::Continue(_) | Self::Heal => "repairs",
        }
    }
}

/// In the order of their times. Every fault has ended by the last.
pub fn plan(seed: u64, length: Duration) -> Vec<(Duration, FaultStep)> {
    let rng = &mut ChaCha8Rng::seed_from_u64(seed);
    let (mut steps, mut stable_from) = (Vec::new(), Duration::ZERO);
    while stable_from < length {
        let round = stable_from + up_to(rng, 8000);
        let mut victims = Vec::from_iter(0..ROLES.len());
        victims.shuffle(rng);
        let mut has_cut = false;
        for _ in 0..rng.random_range(1..=3) {
            let (fault, repair) = match rng.random_range(0..3) {
                0 if !has_cut => {
                    has_cut = true;
                    (FaultStep::Cut(side(rng)), FaultStep::Heal)
                }
                1 => {
                    let victim = victims.remove(0);
                    (FaultStep::Stop(victim), FaultStep::Continue(victim))
                }
                _ => {
                    let killable =
                        victims.iter().position(|victim| ROLES[*victim].killable).unwrap();
                    let victim = victims.remove(killable);
                    (FaultStep::Kill(victim), FaultStep::Restart(victim))
                }
            };
            // Too short to be noticed, long enough for a doom, and for a kill.
            let longest = [300, 5000, 20_000][rng.random_range(0..3)];
            let begins = round + up_to(rng, 2000);
            let ends = begins + up_to(rng, longest);
            steps.extend([(begins, fault), (ends, repair)]);
            stable_from = stable_from.max(ends);
        }
    }
    steps.sort_by_key(|(at, _)| *at);
    steps
}

/// One process as often as several.
fn side(rng: &mut ChaCha8Rng) -> Vec<usize> {
    let mut side = Vec::from_iter(0..ROLES.len());
    side.shuffle(rng);
    side.truncate(if rng.random() { 1 } else { rng.random_range(2..=ROLES.len() / 2) });
    side.sort();
    side
}

fn up_to(rng: &mut ChaCha8Rng, milliseconds: u64) -> Duration {
    Duration::from_millis(rng.random_range(0..=milliseconds))
}
