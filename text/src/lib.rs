//! Reads the text files that people write: their encoding, and TOML with errors that say what to fix.
//!
//! This crate is internal to rootcast and may change in any release. Use the `rootcast` crate.

mod decode;
#[cfg(feature = "toml")]
pub mod toml_file;

pub use decode::{Utf8Reader, read, read_pem};
