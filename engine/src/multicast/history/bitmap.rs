//! The numbers of the messages that filters have passed: a bitmap that forgets its oldest blocks.

use std::collections::BTreeMap;

type Block = [u64; 4];

const BLOCK_BITS: u64 = 8 * size_of::<Block>() as u64;
/// They span a million messages at least.
const MAX_BLOCKS: usize = 4096;

#[derive(Debug, Default)]
pub(super) struct NumberBitmap {
    /// Keyed by each block's first number. Blocks with no bit set are left out.
    blocks: BTreeMap<u64, Block>,
    /// Nothing is known of the numbers before this one.
    known_from: u64,
    last: Option<u64>,
}

/// Returns the first number of `number`'s block, the index of its word in the block, and its bit
/// mask.
fn locate(number: u64) -> (u64, usize, u64) {
    let offset = number % BLOCK_BITS;
    (number - offset, (offset / 64) as usize, 1 << (offset % 64))
}

impl NumberBitmap {
    /// The highest number.
    pub fn last(&self) -> Option<u64> {
        self.last
    }

    /// `None` if that has been forgotten.
    pub fn contains(&self, number: u64) -> Option<bool> {
        let (first, word, bit) = locate(number);
        let is_set = |block: &Block| block[word] & bit != 0;
        (self.known_from <= number).then(|| self.blocks.get(&first).is_some_and(is_set))
    }

    pub fn insert(&mut self, number: u64) {
        if number < self.known_from {
            return;
        }
        let (first, word, bit) = locate(number);
        self.blocks.entry(first).or_default()[word] |= bit;
        self.last = self.last.max(Some(number));
        if self.blocks.len() > MAX_BLOCKS
            && let Some((oldest, _)) = self.blocks.pop_first()
        {
            self.known_from = oldest + BLOCK_BITS;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_million_numbers_are_known_and_older_ones_are_not_guessed() {
        let (mut passed, span) = (NumberBitmap::default(), BLOCK_BITS * MAX_BLOCKS as u64);
        (0..span).step_by(7).for_each(|number| passed.insert(number));
        assert!((0..span).all(|number| passed.contains(number) == Some(number % 7 == 0)));

        passed.insert(u64::MAX);
        passed.insert(1);
        let answers = [0, 1, BLOCK_BITS, u64::MAX].map(|number| passed.contains(number));
        assert_eq!(answers, [None, None, Some(false), Some(true)]);
    }
}
