//! This crate is internal to rootcast and may change in any release. Use the `rootcast` crate.
