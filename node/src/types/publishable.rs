//! What can be sent: plain bytes or a `Content`. It is borrowed until the engine has copied it.

#![expect(unnameable_types, reason = "that is what seals `Publishable`")]

use bytes::Bytes;
use rootcast_engine::Envelope;

use super::{content::Content, error::Error};

/// What can be published, asked or replied: a [`Content`], or any bytes or text as a plain payload,
/// such as `&str`, `String`, `&[u8]`, `Vec<u8>` or [`Bytes`].
///
/// It is sealed: other crates cannot implement it.
pub trait Publishable: Sealed {}

impl<T: AsRef<[u8]>> Publishable for T {}
impl Publishable for Content {}
impl Publishable for &Content {}

/// Other crates cannot name it, because this module is private.
pub trait Sealed {
    fn outgoing(&self) -> Outgoing<'_>;
}

impl<T: AsRef<[u8]>> Sealed for T {
    fn outgoing(&self) -> Outgoing<'_> {
        Outgoing::Plain(self.as_ref())
    }
}

impl Sealed for Content {
    fn outgoing(&self) -> Outgoing<'_> {
        Outgoing::Content(self)
    }
}

impl Sealed for &Content {
    fn outgoing(&self) -> Outgoing<'_> {
        Outgoing::Content(self)
    }
}

/// Borrowed, so that a plain payload is copied only into the engine.
#[derive(Clone, Copy, Debug)]
pub enum Outgoing<'a> {
    Plain(&'a [u8]),
    Content(&'a Content),
}

impl<'a> Outgoing<'a> {
    #[inline]
    pub(crate) fn payload(self) -> &'a [u8] {
        match self {
            Self::Plain(payload) => payload,
            Self::Content(content) => content.payload(),
        }
    }

    /// `None` if the envelope would be empty.
    #[inline]
    pub(crate) fn encode_envelope(self, session: u64) -> Result<Option<Bytes>, Error> {
        let envelope = match self {
            Self::Content(content) if content.has_metadata() => content.envelope()?,
            _ if session == 0 => return Ok(None),
            _ => Envelope::default(),
        };
        Ok(Some(Envelope { session, ..envelope }.encode()))
    }

    pub(crate) fn to_content(self) -> Content {
        match self {
            Self::Plain(payload) => Content::new(Bytes::copy_from_slice(payload)),
            Self::Content(content) => content.clone(),
        }
    }
}
