//! One message as constraints see it.

use std::cell::OnceCell;

use crate::{
    datum::Datum,
    field::{Field, Root, Step},
    wire::read_headers,
};

/// One message as constraints see it. Headers and body are decoded at most once, and only if asked
/// for.
#[derive(Debug)]
pub struct Facts<'a> {
    topic: Datum<'a>,
    publisher: (u128, OnceCell<Datum<'static>>),
    subject: Option<Datum<'a>>,
    target: Option<Datum<'a>>,
    headers: Encoded<'a>,
    body: Option<Encoded<'a>>,
    size: usize,
}

#[derive(Debug)]
struct Encoded<'a> {
    bytes: &'a [u8],
    decoded: OnceCell<Option<Datum<'a>>>,
}

/// Why a field has no value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Absence {
    Missing,
    /// It is in a body that is no JSON, or in headers that are malformed.
    Unreadable,
}

impl<'a> Encoded<'a> {
    fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, decoded: OnceCell::new() }
    }

    fn get(&self, decode: fn(&'a [u8]) -> Option<Datum<'a>>) -> Result<&Datum<'a>, Absence> {
        self.decoded.get_or_init(|| decode(self.bytes)).as_ref().ok_or(Absence::Unreadable)
    }
}

impl<'a> Facts<'a> {
    /// The publisher is shown as 32 hex digits. The headers are as
    /// [`encode_headers`](crate::encode_headers) made them.
    pub fn new(
        topic: &'a str,
        publisher: u128,
        subject: Option<&'a str>,
        target: Option<&'a str>,
        headers: &'a [u8],
        body: Option<&'a [u8]>,
    ) -> Self {
        let text = |text: &'a str| Datum::Text(text.into());
        let names = topic.len() + subject.map_or(0, str::len) + target.map_or(0, str::len);
        Self {
            topic: text(topic),
            publisher: (publisher, OnceCell::new()),
            subject: subject.map(text),
            target: target.map(text),
            headers: Encoded::new(headers),
            body: body.map(Encoded::new),
            size: names + headers.len() + body.map_or(0, <[u8]>::len),
        }
    }

    /// In bytes.
    pub(crate) fn size(&self) -> usize {
        self.size
    }

    pub(crate) fn get(&self, field: &Field) -> Result<&Datum<'a>, Absence> {
        let root = match field.root {
            Root::Topic => &self.topic,
            Root::Publisher => {
                let (id, text) = &self.publisher;
                text.get_or_init(|| Datum::Text(format!("{id:032x}").into()))
            }
            Root::Subject => self.subject.as_ref().ok_or(Absence::Missing)?,
            Root::Target => self.target.as_ref().ok_or(Absence::Missing)?,
            Root::Headers => self.headers.get(read_headers)?,
            Root::Body => {
                let body = self.body.as_ref().ok_or(Absence::Missing)?;
                body.get(|bytes| serde_json::from_slice(bytes).ok())?
            }
        };
        let found = field.steps.iter().try_fold(root, |datum, step| match step {
            Step::Name(name) => datum.get(name),
            Step::Place(place) => datum.items()?.get(usize::try_from(*place).ok()?),
        });
        found.ok_or(Absence::Missing)
    }
}
