//! Points and spans of time, as line numbers of the trace. Lines also order events of the same time.

use std::ops::Range;

pub(super) type TraceLine = usize;

/// The end of what has not ended.
pub(super) const NEVER: TraceLine = TraceLine::MAX;

/// Opens a span or closes the last one. Does nothing if it is in that state already.
pub(super) fn toggle(spans: &mut Vec<Range<TraceLine>>, is_open: bool, line: TraceLine) {
    match (spans.last_mut().filter(|span| span.end == NEVER), is_open) {
        (Some(span), false) => span.end = line,
        (None, true) => spans.push(line..NEVER),
        _ => {}
    }
}
