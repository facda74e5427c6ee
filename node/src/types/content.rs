//! The content of a message, sent or received: a payload and its metadata.

use std::{fmt, sync::Arc};

use bytes::Bytes;
use rootcast_engine::Envelope;
use rootcast_filter::{decode_headers, encode_headers};
use serde::{Serialize, de::DeserializeOwned};

use super::{error::Error, view::View};
use crate::{Headers, Value};

/// A payload, with headers, a subject and a target if it has any. Clones are cheap.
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
#[derive(Clone, Default)]
pub struct Content {
    payload: Bytes,
    /// A plain message has none, and so allocates nothing.
    metadata: Option<Arc<Metadata>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Metadata {
    headers: Headers,
    subject: Option<String>,
    target: Option<String>,
    is_universal: bool,
    has_no_body: bool,
}

static NO_METADATA: Metadata = Metadata {
    headers: Headers::new(),
    subject: None,
    target: None,
    is_universal: false,
    has_no_body: false,
};

impl Metadata {
    /// Malformed metadata is treated as absent, because the payload must still be delivered.
    fn decode(envelope: &Bytes) -> Option<Arc<Self>> {
        let Envelope { subject, target, headers, is_universal, has_no_body, .. } =
            Envelope::decode(envelope).unwrap_or_default();
        let headers = decode_headers(&headers).unwrap_or_default();
        let metadata = Self { headers, subject, target, is_universal, has_no_body };
        (metadata != NO_METADATA).then(|| Arc::new(metadata))
    }
}

impl Content {
    /// A payload and nothing else.
    #[inline]
    pub fn new(payload: impl Into<Bytes>) -> Self {
        Self { payload: payload.into(), metadata: None }
    }

    /// No payload, which a receiver can tell from an empty one.
    pub fn without_payload() -> Self {
        Self::default().edit_metadata(|metadata| metadata.has_no_body = true)
    }

    /// Writes `value` as a JSON payload, whose fields constraints can test as `body.…`. Text that is
    /// JSON already goes to [`new`](Self::new).
    pub fn from_json(value: &(impl Serialize + ?Sized)) -> Result<Self, Error> {
        serde_json::to_vec(value).map(Self::new).map_err(Error::bad_payload)
    }

    /// A JSON payload with only the fields that `view` names.
    pub fn from_view(value: &(impl Serialize + ?Sized), view: &View) -> Result<Self, Error> {
        // By way of text, since a direct conversion would widen each `f32` and add digits to it.
        Self::from_json(&view.select(Self::from_json(value)?.json()?)?)
    }

    /// Replaces the payload.
    #[must_use]
    pub fn with_payload(self, payload: impl Into<Bytes>) -> Self {
        let content = Self { payload: payload.into(), ..self };
        match content.has_payload() {
            // The metadata is unchanged, so it stays shared with the clones.
            true => content,
            false => content.edit_metadata(|metadata| metadata.has_no_body = false),
        }
    }

    /// Sets one header.
    #[must_use]
    pub fn with_header(self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.edit_metadata(|metadata| drop(metadata.headers.insert(name, value)))
    }

    /// Replaces all headers.
    #[must_use]
    pub fn with_headers(self, headers: Headers) -> Self {
        self.edit_metadata(|metadata| metadata.headers = headers)
    }

    /// Sets the subject: whom the message is about.
    #[must_use]
    pub fn with_subject(self, subject: impl Into<String>) -> Self {
        self.edit_metadata(|metadata| metadata.subject = Some(subject.into()))
    }

    /// Sets the target: whom the message is for. Only filters look at it: a subscription without
    /// one gets it too.
    #[must_use]
    pub fn with_target(self, target: impl Into<String>) -> Self {
        self.edit_metadata(|metadata| metadata.target = Some(target.into()))
    }

    /// Marks the message as universal: the filter of every subscription whose pattern matches
    /// evaluates it, even if its topic is not among [those that the filter cares
    /// about](crate::Interest::topics).
    #[must_use]
    pub fn universal(self) -> Self {
        self.edit_metadata(|metadata| metadata.is_universal = true)
    }

    /// The payload, or no bytes if there is none. One that was received shares memory with the messages
    /// that arrived beside it, so copy a small one that is to be kept for long.
    #[inline]
    pub fn payload(&self) -> &Bytes {
        &self.payload
    }

    /// Whether it has a payload, even an empty one. Only [`without_payload`](Self::without_payload)
    /// makes one that has none.
    pub fn has_payload(&self) -> bool {
        !self.metadata().has_no_body
    }

    /// Reads a JSON payload. Fields that `T` lacks are ignored, and an `Option` that the payload lacks is
    /// `None`. It fails with [`Error::BadPayload`] if the payload does not fit.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T, Error> {
        if !self.has_payload() {
            return Err(Error::bad_payload("the message has none"));
        }
        serde_json::from_slice(&self.payload).map_err(Error::bad_payload)
    }

    /// The headers.
    pub fn headers(&self) -> &Headers {
        &self.metadata().headers
    }

    /// The subject: whom the message is about.
    pub fn subject(&self) -> Option<&str> {
        self.metadata().subject.as_deref()
    }

    /// The target: whom the message is for.
    pub fn target(&self) -> Option<&str> {
        self.metadata().target.as_deref()
    }

    /// Whether it was marked [universal](Self::universal).
    pub fn is_universal(&self) -> bool {
        self.metadata().is_universal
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
        let Metadata { headers, subject, target, is_universal, has_no_body } = self.metadata();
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
        let metadata = if envelope.is_empty() { None } else { Metadata::decode(envelope) };
        Self { payload, metadata }
    }

    #[inline]
    pub(crate) fn has_metadata(&self) -> bool {
        self.metadata.is_some()
    }

    fn metadata(&self) -> &Metadata {
        self.metadata.as_deref().unwrap_or(&NO_METADATA)
    }

    fn edit_metadata(mut self, change: impl FnOnce(&mut Metadata)) -> Self {
        change(Arc::make_mut(self.metadata.get_or_insert_default()));
        self
    }
}

impl fmt::Debug for Content {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Content")
            .field("payload", &self.has_payload().then_some(&self.payload))
            .field("headers", self.headers())
            .field("subject", &self.subject())
            .field("target", &self.target())
            .field("is_universal", &self.is_universal())
            .finish()
    }
}

impl PartialEq for Content {
    fn eq(&self, other: &Self) -> bool {
        self.payload == other.payload && self.metadata() == other.metadata()
    }
}

impl Eq for Content {}
