//! Which messages a subscription wants: topic patterns, headers, constraints, and the index that
//! matches them. It has no I/O, and knows nothing of trees or flows.
//!
//! This crate is internal to rootcast and may change in any release. Use the `rootcast` crate.

mod body;
mod constraint;
mod datum;
mod field;
mod headers;
mod index;
pub mod json;
mod message_fields;
mod number;
mod pattern;
mod patterns;
mod text;
mod value;
mod view;
mod wire;

pub use constraint::{Constraint, ConstraintError, GRAMMAR, Truth};
pub use headers::Headers;
pub use index::{ConstraintShape, Index, IndexCandidates, IndexResult};
pub use message_fields::MessageFields;
pub use pattern::{MisplacedWildcard, Pattern};
pub use patterns::Patterns;
pub use value::{Value, ValueError};
pub use wire::{decode_headers, decode_value, encode_headers, encode_value};
