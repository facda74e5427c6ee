//! The wire format, which all layers share.
//!
//! `postcard` does not describe itself, and a frame that does not decode costs its connection. So a
//! new variant goes last, and only to a peer that is known to read it. Any other change needs a new
//! [`PROTOCOL_VERSION`].

pub(crate) mod batch;
mod codec;
mod control;
mod departure;
mod describe;
mod frame;

pub(crate) use codec::{encode, take};
pub(crate) use control::{
    CHUNK_BYTES, ChangeChunk, Control, EncodedGroups, Inquiry, InquiryBody, Notice, NoticeVersion,
};
pub use control::{InquiryReply, MAX_QUESTION_BYTES};
pub(crate) use departure::{DepartureMessage, FlowRecord, LogId, LogTail, MAX_RECORDS};
pub use frame::{FrameError, TrafficClass, Transmit};
pub(crate) use frame::{Header, TopicAlias, decode};
pub(crate) use rootcast_overlay::Side;

/// The version of the wire format.
pub const PROTOCOL_VERSION: u32 = 2;
