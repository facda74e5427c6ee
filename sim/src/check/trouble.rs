//! When things were going wrong, which decides what the promises may be held to.

use std::{collections::BTreeMap, ops::Range, time::Duration};

use rootcast_engine::{PeerChange, Time};

use super::history::{Line, NEVER, toggle};
use crate::{Cut, Node, Record, Seen};

pub(super) struct Trouble<'a> {
    trace: &'a [Record],
    /// How long after a fault the cluster may still be mending.
    pub healing: Duration,
    freezes: BTreeMap<Node, Vec<Range<Line>>>,
    /// Each with its side in order.
    cuts: BTreeMap<Cut, (Vec<Node>, Range<Line>)>,
    /// While there was no cluster to speak of: no member was left, or only one node. A member that
    /// starts a new one knows nothing of the old.
    desertions: Vec<Range<Line>>,
    /// Whether each node that has joined and not ended is a member, and how many are.
    present: BTreeMap<Node, bool>,
    members: usize,
    /// The lines at which something went wrong or changed.
    upsets: Vec<Line>,
    /// While a node was frozen, a cut open or a subscription absent. In order, and apart.
    outages: Vec<Range<Line>>,
}

impl<'a> Trouble<'a> {
    pub fn new(trace: &'a [Record], healing: Duration) -> Self {
        let (freezes, cuts, desertions, present, members, upsets, outages) = Default::default();
        let mut trouble =
            Self { trace, healing, freezes, cuts, desertions, present, members, upsets, outages };
        trace.iter().enumerate().for_each(|(line, record)| trouble.add(line, &record.seen));
        trouble
    }

    fn add(&mut self, line: Line, seen: &Seen) {
        match seen {
            Seen::Published(..) | Seen::Delivered(..) | Seen::Receipt(..) => return,
            Seen::Marked(..) | Seen::Took(..) | Seen::Responded(..) | Seen::Word(_) => return,
            Seen::Asked(..) | Seen::Answered(..) | Seen::Finished(_) | Seen::Census(..) => return,
            Seen::Peer(.., change) if *change != PeerChange::Doomed => return,
            Seen::Frozen(node) => toggle(self.freezes.entry(*node).or_default(), true, line),
            Seen::Thawed(node) | Seen::Crashed(node) => {
                self.freezes.get_mut(node).into_iter().for_each(|it| toggle(it, false, line));
            }
            Seen::Split(cut, side) => {
                let mut side = side.clone();
                side.sort_unstable();
                self.cuts.insert(*cut, (side, line..NEVER));
            }
            Seen::Healed(cut) => self.cuts.get_mut(cut).into_iter().for_each(|it| it.1.end = line),
            _ => {}
        }
        self.upsets.push(line);
        self.count(line, seen);
    }

    fn count(&mut self, line: Line, seen: &Seen) {
        match *seen {
            Seen::Joined(node, is_member) => {
                self.present.insert(node, is_member);
                self.members += usize::from(is_member);
            }
            Seen::Crashed(node) | Seen::Leaving(node) => {
                self.members -= usize::from(self.present.remove(&node) == Some(true));
            }
            _ => return,
        }
        let is_deserted = self.members == 0 || self.present.len() == 1;
        if !is_deserted || !matches!(seen, Seen::Joined(..)) {
            toggle(&mut self.desertions, is_deserted, line);
        }
    }

    /// Whether the trace ends with no cluster to speak of.
    pub fn ends_deserted(&self) -> bool {
        self.desertions.last().is_some_and(|span| span.end == NEVER)
    }

    pub fn add_absences(&mut self, absences: impl Iterator<Item = Range<Line>>) {
        let faults = self.freezes.values().flatten().chain(self.cuts.values().map(|cut| &cut.1));
        self.outages = faults.chain(&self.desertions).cloned().chain(absences).collect();
        self.outages.sort_unstable_by_key(|span| span.start);
        self.outages.dedup_by(|next, kept| {
            let overlaps = next.start <= kept.end;
            if overlaps {
                kept.end = kept.end.max(next.end);
            }
            overlaps
        });
    }

    fn time(&self, line: Line) -> Option<Time> {
        self.trace.get(line).map(|record| record.at)
    }

    /// Whether something that ended at one line may still have been felt at another.
    fn lingers(&self, end: Line, line: Line) -> bool {
        self.time(end).is_none_or(|end| Some(end + self.healing) > self.time(line))
    }

    /// Whether an outage was felt within these lines.
    pub fn has_outage(&self, lines: Range<Line>) -> bool {
        let begun = &self.outages[..self.outages.partition_point(|span| span.start < lines.end)];
        begun.last().is_some_and(|span| self.lingers(span.end, lines.start))
    }

    /// The last line of the outage that a line is in, or else that line.
    pub fn end_of_outage(&self, line: Line) -> Line {
        let begun = &self.outages[..self.outages.partition_point(|span| span.start <= line)];
        begun.last().map_or(line, |span| span.end.clamp(line, self.trace.len() - 1))
    }

    /// Whether all was well within these lines, and had been for the healing time.
    pub fn is_calm(&self, lines: Range<Line>) -> bool {
        let upsets = &self.upsets[..self.upsets.partition_point(|at| *at < lines.end)];
        !upsets.last().is_some_and(|at| self.lingers(*at, lines.start)) && !self.has_outage(lines)
    }

    /// Whether two nodes can have been out of touch for this long, and lately, at a line.
    pub fn may_have_lasted(&self, duration: Duration, before: Line) -> bool {
        let is_long = |span: &Range<Line>| {
            let (start, end) = (self.trace[span.start].at, self.trace[span.end.min(before)].at);
            end - start + self.healing >= duration
                && self.trace[before].at - end <= duration + self.healing
        };
        duration <= self.healing
            || self.outages.iter().take_while(|span| span.start < before).any(is_long)
    }

    /// Whether cuts were felt at a line, and from then on for this long.
    pub fn stayed_cut(&self, line: Line, duration: Duration) -> bool {
        let (start, mut reached) = (self.trace[line].at, self.trace[line].at);
        for (_, span) in self.cuts.values() {
            // What was published just before a cut may not have got through.
            if self.trace[span.start].at <= reached.max(start + self.healing) {
                let Some(end) = self.time(span.end) else { return true };
                reached = reached.max(end + self.healing);
            }
        }
        reached - start >= duration
    }

    /// Whether two nodes may have been out of each other's reach within these lines.
    pub fn were_apart(&self, ends: [Node; 2], lines: Range<Line>) -> bool {
        let is_felt =
            |span: &Range<Line>| span.start < lines.end && self.lingers(span.end, lines.start);
        let was_frozen = ends.iter().filter_map(|end| self.freezes.get(end)).flatten().any(is_felt);
        // A node knows few others, so the side that is cut off may itself fall into several rings. And
        // until rings have merged, a route from either side may end at either root.
        let were_cut = self.cuts.values().any(|(side, span)| {
            let is_inside = |end| side.binary_search(end).is_ok();
            is_felt(span) && (span.end < lines.end || ends.iter().any(is_inside))
        });
        was_frozen || were_cut || self.desertions.iter().any(is_felt)
    }
}
