//! A message's headers.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{Value, ValueError};

/// Named values that travel with a message, and that constraints can test.
///
/// To be sent they must encode to at most 64 KiB, and no value may be nested more than 16 deep.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Headers(pub(crate) BTreeMap<String, Value>);

impl Headers {
    /// No headers.
    pub const fn new() -> Self {
        Self(BTreeMap::new())
    }

    /// Makes a header of each field of a struct or entry of a map, as [`Value::from_serde`] does.
    pub fn from_serde<T: Serialize + ?Sized>(value: &T) -> Result<Self, ValueError> {
        match Value::from_serde(value)? {
            Value::Map(map) => Ok(Self(map)),
            _ => Err(ValueError("headers can only be made from a struct or a map".into())),
        }
    }

    /// Reads them as a struct or a map. It fails if they do not fit the type.
    pub fn to_serde<T: DeserializeOwned>(&self) -> Result<T, ValueError> {
        // Unlike a clone, the conversion has a limit on depth.
        Value::from_serde(self)?.to_serde()
    }

    /// Sets a header, and returns the value that it had. Names are case-sensitive.
    pub fn insert(&mut self, name: impl Into<String>, value: impl Into<Value>) -> Option<Value> {
        self.0.insert(name.into(), value.into())
    }

    /// A header's value.
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.0.get(name)
    }

    /// Takes a header out, and returns its value.
    pub fn remove(&mut self, name: &str) -> Option<Value> {
        self.0.remove(name)
    }

    /// All of them, in the order of their names.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &Value)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value))
    }

    /// How many there are.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<K: Into<String>, V: Into<Value>> FromIterator<(K, V)> for Headers {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(headers: I) -> Self {
        Self(headers.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
    }
}
