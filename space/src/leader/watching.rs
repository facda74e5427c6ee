//! Reading a space's log for a watch. The client sends its position with each call, so a watch goes on
//! under any leader.

use super::{
    call::{CallContext, CallResult},
    round::Round,
    state::SpaceLeader,
    waiters::{WatchFilter, is_watched},
};
use crate::{
    rows::log::{self, LogEntry, LogHead},
    wire::{LeaseId, LogPosition, SpaceAnswer},
};

/// One call reads no further entry after so many, or after so many bytes.
const MAX_READ: (usize, u64) = (512, 256 << 10);

impl SpaceLeader {
    /// A watch that follows the latest version reads one version's changes up to where another became the
    /// latest, and that one's from there. If the new is not a copy of the old, that is a gap.
    pub(super) fn watch(
        &mut self,
        round: &mut dyn Round,
        lease_id: LeaseId,
        filter: WatchFilter,
        after: Option<LogPosition>,
        cx: CallContext,
    ) -> CallResult<SpaceAnswer> {
        let head = self.log.head(round, cx.space.id);
        let (mut position, has_gap) = self.resume(after, head, cx);
        let mut events = Vec::from_iter(has_gap.then_some((None, position)));
        let stop_at = head.end.min(position.offset + MAX_READ.1);
        for _ in 0..MAX_READ.0 {
            if position.offset >= stop_at {
                break;
            }
            let Some(found) = log::entry_after(round, cx.space.id, position.offset)? else {
                position.offset = head.end;
                events.push((None, position));
                break;
            };
            let from = std::mem::replace(&mut position.offset, found.end);
            match found.entry {
                LogEntry::Changes { serial, changes } if serial == position.serial => {
                    let mut offset = found.end - changes.iter().map(log::size_of).sum::<u64>();
                    for change in changes {
                        offset += log::size_of(&change);
                        if offset > from && is_watched(&filter, &change) {
                            events.push((Some(change), LogPosition { offset, ..position }));
                        }
                    }
                }
                LogEntry::NewLatest { serial, copy_of } if cx.follows => {
                    let is_copy = std::mem::replace(&mut position.serial, serial) == copy_of;
                    events.extend((!is_copy).then_some((None, position)));
                }
                LogEntry::Staged { .. } => events.push((None, position)),
                _ => {}
            }
        }
        let has_more = position.offset < head.end;
        if !has_more {
            self.waiters.watch(lease_id, cx.holder(), cx.version_id, filter)?;
        }
        Ok(SpaceAnswer::Changes { events, position, has_more })
    }

    /// Where a watch goes on, and whether it has missed any changes.
    fn resume(
        &self,
        after: Option<LogPosition>,
        head: LogHead,
        cx: CallContext,
    ) -> (LogPosition, bool) {
        let history = self.history.wrapping_add(cx.space.id.0.into());
        let end = LogPosition { history, offset: head.end, serial: cx.version_id.serial };
        let Some(after) = after else { return (end, false) };
        let is_own_version = after.serial == end.serial;
        // Where the log has lost its place, it no longer says where the latest version began.
        let can_catch_up = cx.follows && (head.start..head.end).contains(&after.offset);
        match after.history == history && after.offset <= head.end {
            true if is_own_version || can_catch_up => (
                LogPosition { offset: after.offset.max(head.start), ..after },
                after.offset < head.start,
            ),
            _ => (end, true),
        }
    }
}
