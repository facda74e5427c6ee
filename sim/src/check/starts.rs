//! Refusals. A start that is refused does not succeed, and no other start fails. That every start
//! ends is checked once the run has settled.

use std::{collections::BTreeMap, time::Duration};

use rootcast_engine::{Time, admission::AdmissionRefusal::*};

use super::CheckFindings;
use crate::{SeedAnswer, SimNode, TraceEvent, TraceRecord};

/// After a refusal, the other seeds have at least this long to admit the node.
const LEAST_WAIT: Duration = Duration::from_secs(1);

/// What a node has been told since it started.
#[derive(Default)]
struct Answers {
    is_admitted: bool,
    /// Whether it was refused for its key or its settings.
    is_harmful: bool,
    /// When it was first refused for another reason that lasts.
    refused_at: Option<Time>,
    /// Whether each seed was full at its last dial.
    is_full: BTreeMap<SimNode, bool>,
}

pub(super) fn check(trace: &[TraceRecord], findings: &mut CheckFindings) {
    let mut starts = BTreeMap::<SimNode, Answers>::new();
    for &TraceRecord { at, ref event } in trace {
        let (node, fault) = match *event {
            TraceEvent::Dialled(node, seed, ref answer) => {
                starts.entry(node).or_default().add(at, seed, answer);
                continue;
            }
            TraceEvent::Joined(node, _)
                if starts.get(&node).is_some_and(|it| !it.may_succeed()) =>
            {
                (node, "started, though it was refused")
            }
            TraceEvent::StartFailed(node)
                if !starts.get(&node).is_some_and(|it| it.may_fail(at)) =>
            {
                (node, "failed to start, though a seed admitted it or still might")
            }
            TraceEvent::Started(node) => {
                starts.remove(&node);
                continue;
            }
            _ => continue,
        };
        findings.violations.push(format!("node {} {fault}, at {:.6?}", node.0, at - Time::ZERO));
    }
}

impl Answers {
    fn add(&mut self, at: Time, seed: SimNode, answer: &SeedAnswer) {
        self.is_full.insert(seed, false);
        match answer {
            SeedAnswer::Admitted => self.is_admitted = true,
            SeedAnswer::Silent => {}
            SeedAnswer::Refused(refusal) => match **refusal {
                KeyInUse | IncompatibleSettings(_) => self.is_harmful = true,
                Full(_) => _ = self.is_full.insert(seed, true),
                _ => _ = self.refused_at.get_or_insert(at),
            },
        }
    }

    fn may_succeed(&self) -> bool {
        let is_unanswered = self.refused_at.is_none() && !self.is_full.values().any(|it| *it);
        !self.is_harmful && (self.is_admitted || is_unanswered)
    }

    fn may_fail(&self, now: Time) -> bool {
        let may_be_admitted = self.is_admitted || self.is_full.values().any(|it| *it);
        self.is_harmful
            || (!may_be_admitted && self.refused_at.is_some_and(|at| at + LEAST_WAIT <= now))
    }
}
