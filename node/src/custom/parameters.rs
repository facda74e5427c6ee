//! The encoding of the parameters and updates of custom filters and triggers, as a [`Value`].

use rootcast_filter::{decode_value, encode_value};
use serde::{Serialize, de::DeserializeOwned};

use crate::{BoxError, Value, ValueError};

/// An encoded [`Value`], or why there is none.
pub(crate) type EncodedParameters = Result<Vec<u8>, ValueError>;

pub(crate) fn encode(parameters: &impl Serialize) -> EncodedParameters {
    encode_value(&Value::from_serde(parameters)?)
}

pub(super) fn decode<T: DeserializeOwned>(parameters: &[u8]) -> Result<T, BoxError> {
    Ok(decode_value(parameters).ok_or("the parameters are malformed")?.to_serde()?)
}
