//! One message as constraints see it.

use std::cell::OnceCell;

use crate::{
    body::Body,
    datum::Datum,
    field::{FieldPath, FieldRoot, PathStep},
    view::ValueView,
    wire::read_headers,
};

/// One message as constraints see it. Headers and body are decoded at most once, and only if asked
/// for.
#[derive(Debug)]
pub struct MessageFields<'a> {
    topic: &'a str,
    publisher: (u128, OnceCell<String>),
    subject: Option<&'a str>,
    target: Option<&'a str>,
    headers: LazyDecoded<'a, Datum<'a>>,
    body: Option<LazyDecoded<'a, Body>>,
    size: usize,
}

#[derive(Debug)]
struct LazyDecoded<'a, T> {
    bytes: &'a [u8],
    decoded: OnceCell<Option<T>>,
}

/// Why a field has no value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum NoValue {
    Missing,
    /// It is in a body that is no JSON, or in headers that are malformed.
    Unreadable,
}

impl<'a, T> LazyDecoded<'a, T> {
    fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, decoded: OnceCell::new() }
    }

    fn get(&self, decode: fn(&'a [u8]) -> Option<T>) -> Result<&T, NoValue> {
        self.decoded.get_or_init(|| decode(self.bytes)).as_ref().ok_or(NoValue::Unreadable)
    }
}

impl<'a> MessageFields<'a> {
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
            headers: LazyDecoded::new(headers),
            body: body.map(LazyDecoded::new),
            size: names + headers.len() + body.map_or(0, <[u8]>::len),
        }
    }

    /// In bytes.
    pub(crate) fn size(&self) -> usize {
        self.size
    }

    pub(crate) fn get(&self, field: &FieldPath) -> Result<ValueView<'_>, NoValue> {
        let root = match field.root {
            FieldRoot::Topic => ValueView::Text(self.topic),
            FieldRoot::Publisher => {
                let (id, text) = &self.publisher;
                ValueView::Text(text.get_or_init(|| format!("{id:032x}")))
            }
            FieldRoot::Subject => ValueView::Text(self.subject.ok_or(NoValue::Missing)?),
            FieldRoot::Target => ValueView::Text(self.target.ok_or(NoValue::Missing)?),
            FieldRoot::Headers => ValueView::of(self.headers.get(read_headers)?),
            FieldRoot::Body => {
                ValueView::of_body(self.body.as_ref().ok_or(NoValue::Missing)?.get(Body::parse)?)
            }
        };
        let found = field.steps.iter().try_fold(root, |view, step| match (view, step) {
            (ValueView::Map(members), PathStep::Name(name)) => members.get(name),
            (ValueView::List(items), PathStep::Index(position)) => {
                items.get(usize::try_from(*position).ok()?)
            }
            _ => None,
        });
        found.ok_or(NoValue::Missing)
    }
}
