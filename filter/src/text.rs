//! Patterns and constraints travel as their texts, and are checked anew where they arrive.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

use crate::{Constraint, Pattern};

macro_rules! as_text {
    ($type:ty, $parse:path) => {
        impl Serialize for $type {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(self.as_str())
            }
        }

        impl<'de> Deserialize<'de> for $type {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                $parse(&String::deserialize(deserializer)?).map_err(D::Error::custom)
            }
        }
    };
}

as_text!(Pattern, Pattern::new);
as_text!(Constraint, Constraint::parse);
