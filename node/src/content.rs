//! What a message holds, on its way out and on its way in: a body, and what is written around it.

use std::sync::Arc;

use bytes::Bytes;
use rootcast_engine::Envelope;
use rootcast_filter::{decode_headers, encode_headers};
use serde::{Serialize, de::DeserializeOwned};

use crate::{Error, Headers, Value, View};

/// A body, with headers, a subject and a target if it has any. Clones are cheap.
///
/// Messages, requests and replies are made from one, and dereference to one when they arrive.
///
/// ```
/// use rootcast::Content;
///
/// let content = Content::from_json(&[3, 4])?.with_subject("orc-7").with_header("zone", 12);
/// assert_eq!(content.json::<(i32, i32)>()?, (3, 4));
/// assert_eq!(content.subject(), Some("orc-7"));
/// # Ok::<(), rootcast::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Content {
    payload: Bytes,
    /// A plain message has none, and so allocates nothing.
    labels: Option<Arc<Labels>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Labels {
    headers: Headers,
    subject: Option<String>,
    target: Option<String>,
    is_universal: bool,
    has_no_body: bool,
}

static PLAIN: Labels = Labels {
    headers: Headers::new(),
    subject: None,
    target: None,
    is_universal: false,
    has_no_body: false,
};

impl Labels {
    /// What is malformed reads as nothing: the body is still owed to the subscriber.
    fn decode(envelope: &Bytes) -> Option<Arc<Self>> {
        let Envelope { subject, target, headers, is_universal, has_no_body, .. } =
            Envelope::decode(envelope).unwrap_or_default();
        let headers = decode_headers(&headers).unwrap_or_default();
        let labels = Self { headers, subject, target, is_universal, has_no_body };
        (labels != PLAIN).then(|| Arc::new(labels))
    }
}

impl Content {
    /// A body and nothing else.
    #[inline]
    pub fn new(body: impl Into<Bytes>) -> Self {
        Self { payload: body.into(), labels: None }
    }

    /// No body, which a receiver can tell from an empty one.
    pub fn without_body() -> Self {
        Self::default().label(|labels| labels.has_no_body = true)
    }

    /// A JSON body, whose fields constraints can test.
    pub fn from_json(value: &(impl Serialize + ?Sized)) -> Result<Self, Error> {
        serde_json::to_vec(value).map(Self::new).map_err(Error::bad_body)
    }

    /// A JSON body with only the fields that `view` names.
    pub fn from_view(value: &(impl Serialize + ?Sized), view: &View) -> Result<Self, Error> {
        // By way of text, since a direct conversion would widen each `f32` and add digits to it.
        Self::from_json(&view.select(Self::from_json(value)?.json()?)?)
    }

    /// Replaces the body.
    #[must_use]
    pub fn with_body(self, body: impl Into<Bytes>) -> Self {
        let content = Self { payload: body.into(), ..self };
        match content.body() {
            // Its clones go on sharing their headers.
            Some(_) => content,
            None => content.label(|labels| labels.has_no_body = false),
        }
    }

    /// Sets one header.
    #[must_use]
    pub fn with_header(self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.label(|labels| drop(labels.headers.insert(name, value)))
    }

    /// Replaces all headers.
    #[must_use]
    pub fn with_headers(self, headers: Headers) -> Self {
        self.label(|labels| labels.headers = headers)
    }

    /// Says whom it is about.
    #[must_use]
    pub fn with_subject(self, subject: impl Into<String>) -> Self {
        self.label(|labels| labels.subject = Some(subject.into()))
    }

    /// Says whom it is for. Only filters heed this: a subscription without one gets it too.
    #[must_use]
    pub fn with_target(self, target: impl Into<String>) -> Self {
        self.label(|labels| labels.target = Some(target.into()))
    }

    /// Has it put to the filter of every subscription whose pattern matches, even if its topic is
    /// not among [those that the filter cares about](crate::Interest::topics).
    #[must_use]
    pub fn universal(self) -> Self {
        self.label(|labels| labels.is_universal = true)
    }

    /// The body, or no bytes if there is none. One that was received shares memory with the messages
    /// that arrived beside it, so copy a small one that is to be kept for long.
    #[inline]
    pub fn payload(&self) -> &Bytes {
        &self.payload
    }

    /// The body, if there is one.
    pub fn body(&self) -> Option<&Bytes> {
        (!self.labels().has_no_body).then_some(&self.payload)
    }

    /// Reads a JSON body. Fields that `T` lacks are ignored, and an `Option` that the body lacks is
    /// `None`. It fails with [`Error::BadBody`] if the body does not fit.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T, Error> {
        let body = self.body().ok_or_else(|| Error::bad_body("the message has none"))?;
        serde_json::from_slice(body).map_err(Error::bad_body)
    }

    /// The headers.
    pub fn headers(&self) -> &Headers {
        &self.labels().headers
    }

    /// Whom it is about.
    pub fn subject(&self) -> Option<&str> {
        self.labels().subject.as_deref()
    }

    /// Whom it is for.
    pub fn target(&self) -> Option<&str> {
        self.labels().target.as_deref()
    }

    /// Whether it was marked [universal](Self::universal).
    pub fn is_universal(&self) -> bool {
        self.labels().is_universal
    }

    /// Checks the limits on headers, subject and target as sending it would, without a node.
    pub fn check(&self) -> Result<(), Error> {
        match self.envelope()?.encode().len() {
            size if size > Envelope::MAX_BYTES => {
                Err(Error::envelope_too_large(size, Envelope::MAX_BYTES))
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn envelope(&self) -> Result<Envelope, Error> {
        let Labels { headers, subject, target, is_universal, has_no_body } = self.labels();
        let headers = encode_headers(headers)
            .map_err(|error| Error::BadHeaders { reason: error.to_string() })?;
        Ok(Envelope {
            subject: subject.clone(),
            target: target.clone(),
            headers: headers.into(),
            is_universal: *is_universal,
            has_no_body: *has_no_body,
            ..Envelope::default()
        })
    }

    #[inline]
    pub(crate) fn decode(envelope: &Bytes, payload: Bytes) -> Self {
        let labels = if envelope.is_empty() { None } else { Labels::decode(envelope) };
        Self { payload, labels }
    }

    fn labels(&self) -> &Labels {
        self.labels.as_deref().unwrap_or(&PLAIN)
    }

    fn label(mut self, change: impl FnOnce(&mut Labels)) -> Self {
        change(Arc::make_mut(self.labels.get_or_insert_default()));
        self
    }
}

impl PartialEq for Content {
    fn eq(&self, other: &Self) -> bool {
        self.payload == other.payload && self.labels() == other.labels()
    }
}

impl Eq for Content {}

/// What can be published, asked or replied: a [`Content`], or any bytes or text as a plain body.
pub trait Publishable: sealed::Sealed {}

impl<T: sealed::Sealed> Publishable for T {}

pub(crate) use sealed::Outgoing;

mod sealed {
    use super::{Content, Envelope, Error};
    use bytes::Bytes;

    /// Borrowed, so that a plain body is copied only into the engine.
    #[derive(Clone, Copy)]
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

        /// `None` if there is nothing to write on it.
        #[inline]
        pub(crate) fn encode_envelope(self, session: u64) -> Result<Option<Bytes>, Error> {
            let envelope = match self {
                Self::Content(content) if content.labels.is_some() => content.envelope()?,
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
}
