//! Reading any number of tuples, a window at a time.

use std::{fmt, vec};

use super::{Space, expect_answer, lease::ClientLease};
use crate::{
    Entry, Error, Template, TupleId,
    wire::{Op, SpaceAnswer},
};

/// The matches of a template, oldest first, as they were when it was made.
///
/// The host keeps a snapshot for it and its journal grows meanwhile, so do not leave one open for long.
/// It fails with [`Aborted`](crate::ErrorKind::Aborted) if the host restarts.
pub struct Entries {
    space: Space,
    template: Template,
    window: usize,
    buffered: vec::IntoIter<Entry>,
    last: Option<TupleId>,
    /// `None` once the last window has arrived.
    lease: Option<ClientLease>,
}

impl Space {
    /// Reads all matches, fetching at most `window` of them, or 4 MiB, at a time. It shows what is
    /// committed, even in a transaction.
    pub async fn iter(&self, template: &Template, window: usize) -> Result<Entries, Error> {
        let lease = ClientLease::new(self, self.client.shared.next_number());
        let mut entries = Entries {
            space: self.clone(),
            template: template.clone(),
            window: window.max(1),
            buffered: Vec::new().into_iter(),
            last: None,
            lease: Some(lease),
        };
        entries.fetch().await?;
        // Renewals start only now. One that reached the host before the iterator exists would fail,
        // and that would end the renewals.
        entries.lease.iter_mut().for_each(ClientLease::keep_renewing);
        Ok(entries)
    }

    /// The oldest matches that come after the tuple `after`, as they are now: at most `limit`, and at
    /// most 4 MiB. It shows what is committed, even in a transaction.
    ///
    /// To go on, pass the id of a page's last entry. That misses no committed tuple: one whose
    /// transaction commits after a page has passed its id comes later, out of the order of ids.
    pub async fn page(
        &self,
        template: &Template,
        after: Option<TupleId>,
        limit: usize,
    ) -> Result<Vec<Entry>, Error> {
        Ok(self.fetch(template, after, limit, None).await?.0)
    }

    async fn fetch(
        &self,
        template: &Template,
        after: Option<TupleId>,
        limit: usize,
        iterator: Option<u64>,
    ) -> Result<(Vec<Entry>, bool), Error> {
        let (template, after) = (template.0.clone(), after.map_or(0, |id| id.0));
        let answer = self.call(Op::Page { template, after, limit: limit as u64, iterator }).await?;
        expect_answer!(answer, SpaceAnswer::Page { found, is_last } => (self.to_entries(found), is_last))
    }
}

impl Entries {
    /// The next match, or `None` at the end.
    ///
    /// Cancel-safe: a cancelled or a failed call skips nothing.
    pub async fn next_entry(&mut self) -> Result<Option<Entry>, Error> {
        if self.buffered.len() == 0 {
            self.fetch().await?;
        }
        Ok(self.buffered.next())
    }

    async fn fetch(&mut self) -> Result<(), Error> {
        let Some(lease) = &mut self.lease else { return Ok(()) };
        let fetching = self.space.fetch(&self.template, self.last, self.window, Some(lease.number));
        let (found, is_last) = fetching.await?;
        if is_last {
            // If the first window is also the last, the host has closed the iterator already.
            self.last.is_none().then(|| lease.forget());
            self.lease = None;
        }
        self.last = found.last().map(Entry::id);
        self.buffered = found.into_iter();
        Ok(())
    }
}

impl fmt::Debug for Entries {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Entries").field("space", &self.space).finish_non_exhaustive()
    }
}
