//! The names of stores, and of what they hold.

use rootcast_base::excerpt;
use rootcast_store_client::wire::MAX_NAME;

use crate::{Error, ErrorKind};

/// Checks the name of a store, a stream or a consumer, where `kind` is one of those words. A name has
/// up to 128 bytes of letters, digits, `-`, `_` and `.`, and starts with a letter or a digit.
pub fn check_name(kind: &str, name: &str) -> Result<(), Error> {
    let is_valid = name.len() <= MAX_NAME
        && name.starts_with(char::is_alphanumeric)
        && name.chars().all(|it| it.is_alphanumeric() || "-_.".contains(it));
    is_valid.then_some(()).ok_or_else(|| {
        ErrorKind::Invalid.because(format_args!(
            "\"{}\" cannot name a {kind}: a name has up to {MAX_NAME} bytes of letters, digits, `-`, `_` \
             and `.`, and starts with a letter or a digit",
            excerpt(name)
        ))
    })
}
