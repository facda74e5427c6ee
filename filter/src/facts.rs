//! One message as constraints see it.

use std::cell::OnceCell;

use crate::{
    body::Body,
    datum::Datum,
    field::{Field, Root, Step},
    view::View,
    wire::read_headers,
};

/// One message as constraints see it. Headers and body are decoded at most once, and only if asked
/// for.
#[derive(Debug)]
pub struct Facts<'a> {
    topic: &'a str,
    publisher: (u128, OnceCell<String>),
    subject: Option<&'a str>,
    target: Option<&'a str>,
    headers: Encoded<'a, Datum<'a>>,
    body: Option<Encoded<'a, Body>>,
    size: usize,
}

#[derive(Debug)]
struct Encoded<'a, T> {
    bytes: &'a [u8],
    decoded: OnceCell<Option<T>>,
}

/// Why a field has no value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Absence {
    Missing,
    /// It is in a body that is no JSON, or in headers that are malformed.
    Unreadable,
}

impl<'a, T> Encoded<'a, T> {
    fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, decoded: OnceCell::new() }
    }

    fn get(&self, decode: fn(&'a [u8]) -> Option<T>) -> Result<&T, Absence> {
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
        let names = topic.len() + subject.map_or(0, str::len) + target.map_or(0, str::len);
        Self {
            topic,
            publisher: (publisher, OnceCell::new()),
            subject,
            target,
            headers: Encoded::new(headers),
            body: body.map(Encoded::new),
            size: names + headers.len() + body.map_or(0, <[u8]>::len),
        }
    }

    /// In bytes.
    pub(crate) fn size(&self) -> usize {
        self.size
    }

    pub(crate) fn get(&self, field: &Field) -> Result<View<'_>, Absence> {
        let root = match field.root {
            Root::Topic => View::Text(self.topic),
            Root::Publisher => {
                let (id, text) = &self.publisher;
                View::Text(text.get_or_init(|| format!("{id:032x}")))
            }
            Root::Subject => View::Text(self.subject.ok_or(Absence::Missing)?),
            Root::Target => View::Text(self.target.ok_or(Absence::Missing)?),
            Root::Headers => View::of(self.headers.get(read_headers)?),
            Root::Body => self.body.as_ref().ok_or(Absence::Missing)?.get(Body::parse)?.view(),
        };
        let found = field.steps.iter().try_fold(root, |view, step| match (view, step) {
            (View::Map(members), Step::Name(name)) => members.get(name),
            (View::List(items), Step::Place(place)) => items.get(usize::try_from(*place).ok()?),
            _ => None,
        });
        found.ok_or(Absence::Missing)
    }
}
