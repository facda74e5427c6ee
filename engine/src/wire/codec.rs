//! Appends values to bytes and takes them off again, with `postcard`.

pub(crate) fn encode(value: &impl serde::Serialize, buffer: Vec<u8>) -> Vec<u8> {
    postcard::to_extend(value, buffer).expect("the wire types encode into a vector")
}

/// Takes a value off the front of `bytes`.
#[inline]
pub(crate) fn take<'a, T: serde::Deserialize<'a>>(bytes: &mut &'a [u8]) -> Option<T> {
    let (value, rest) = postcard::take_from_bytes(bytes).ok()?;
    *bytes = rest;
    Some(value)
}
