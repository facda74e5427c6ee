//! The limits on the lists of calls and answers, for `#[serde(deserialize_with)]`.

use rootcast_base::bounded::list;
use serde::{Deserialize, Deserializer};

use crate::limits::{MAX_FIELDS, MAX_ITEMS};

/// Reads the fields of a tuple or a template.
pub(crate) fn fields<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    from: D,
) -> Result<Vec<T>, D::Error> {
    list::<MAX_FIELDS, T, D>(from)
}

/// Reads any other list.
pub(crate) fn items<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    from: D,
) -> Result<Vec<T>, D::Error> {
    list::<MAX_ITEMS, T, D>(from)
}
