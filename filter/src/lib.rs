//! Which messages a subscription wants: topic patterns, headers, constraints, and the index that
//! matches them. It has no I/O, and knows nothing of trees or streams.
//!
//! This crate is internal to rootcast and may change in any release. Use the `rootcast` crate.

mod body;
mod constraint;
mod datum;
mod facts;
mod field;
mod headers;
mod index;
pub mod json;
mod number;
mod pattern;
mod patterns;
mod text;
mod value;
mod view;
mod wire;

pub use constraint::{Constraint, ConstraintError, GRAMMAR, Truth};
pub use facts::Facts;
pub use headers::Headers;
pub use index::{Candidates, Found, Index, Shape};
pub use pattern::{MisplacedWildcard, Pattern};
pub use patterns::Patterns;
pub use value::{Value, ValueError};
pub use wire::{decode_headers, decode_value, encode_headers, encode_value};
