//! Changes to encoded bytes that often leave them decodable. Nearly all of the wire format is
//! variable-length numbers, and ids or keys of 16 bytes.

use std::sync::LazyLock;

use arbitrary::Arbitrary;
use rootcast_engine::NodeId;

use crate::{call::SCOPES, world::FuzzNode};

/// The first field says where.
#[derive(Arbitrary, Debug)]
pub enum Mutation {
    /// Adds to the number there.
    Add(u8, i8),
    /// Puts a power of two in its place, less a little. 2^64 less 1 is among those.
    Extreme(u8, u8, u8),
    /// Replaces one of the ids and keys with another.
    Rename(u8, u8),
    /// Replaces so many bytes.
    Splice(u8, u8, Vec<u8>),
}

static NAMES: LazyLock<Vec<[u8; 16]>> = LazyLock::new(|| {
    let keys = SCOPES.iter().map(|scope| NodeId::new(scope.key().bits()));
    let unknown_ids = [0, u128::MAX].map(NodeId::new);
    FuzzNode::all().map(FuzzNode::id).chain(keys).chain(unknown_ids).map(Into::into).collect()
});

impl Mutation {
    pub fn apply(&self, bytes: &mut Vec<u8>) {
        let place = |at: u8| usize::from(at) % bytes.len().max(1);
        match *self {
            Self::Add(at, by) => renumber(place(at), bytes, |it| it.wrapping_add_signed(by.into())),
            Self::Extreme(at, bits, less) => renumber(place(at), bytes, |_| {
                (u64::MAX >> (bits % 64)).wrapping_add(1).wrapping_sub((less % 4).into())
            }),
            Self::Rename(which, name) => {
                let is_name = |at: &usize| NAMES.iter().any(|name| bytes[*at..].starts_with(name));
                let places = Vec::from_iter((0..bytes.len()).filter(is_name));
                if let Some(&at) = places.get(usize::from(which) % places.len().max(1)) {
                    bytes[at..at + 16].copy_from_slice(&NAMES[usize::from(name) % NAMES.len()]);
                }
            }
            Self::Splice(at, count, ref new) => {
                let at = place(at);
                bytes.splice(at..bytes.len().min(at + usize::from(count)), new.iter().copied());
            }
        }
    }
}

fn renumber(at: usize, bytes: &mut Vec<u8>, change: impl FnOnce(u64) -> u64) {
    if let Ok((old, rest)) = postcard::take_from_bytes(&bytes[at..]) {
        let new = postcard::to_allocvec(&change(old)).expect("a number encodes");
        bytes.splice(at..bytes.len() - rest.len(), new);
    }
}
