//! The periods in which a store had no quorum for so long that publishers stopped waiting for it.

use std::ops::Range;

use rootcast_store_client::wire::{decode, encode};

use super::{ReadState, Transaction};
use crate::Error;

const KEY: &[u8] = b"O";
/// Past this many, the two oldest periods are merged.
const MAX_OUTAGES: usize = 16;

impl Transaction<'_> {
    /// The periods in which the store may have had no quorum for longer than the stall timeout, oldest
    /// first, in milliseconds since 1970.
    pub fn outages(&mut self) -> Result<Vec<Range<u64>>, Error> {
        let row = self.system().get(KEY)?;
        Ok(row.and_then(|row| decode(&row)).map(|(outages, _)| outages).unwrap_or_default())
    }

    pub(crate) fn add_outage(&mut self, outage: Range<u64>) -> Result<(), Error> {
        let mut outages = self.outages()?;
        outages.push(outage);
        // A leader adds it again if it did not learn that its round stands.
        outages.sort_by_key(|it| (it.start, it.end));
        outages.dedup();
        if outages.len() > MAX_OUTAGES {
            let oldest = outages.remove(0);
            outages[0].start = oldest.start;
        }
        self.system().put(KEY, encode(&outages));
        Ok(())
    }
}
