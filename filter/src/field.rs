//! A path into a message, such as `body.tags[0]`. Two spellings of one path are equal.

use std::sync::Arc;

use serde::Serialize;

/// Its serialized form goes into a [`ConstraintShape`](crate::ConstraintShape), which nodes must agree on.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct FieldPath {
    pub(crate) root: FieldRoot,
    pub(crate) steps: Arc<[PathStep]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) enum FieldRoot {
    Topic,
    Publisher,
    Subject,
    Target,
    Headers,
    Body,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) enum PathStep {
    Name(Box<str>),
    Index(u64),
}

impl Serialize for FieldPath {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.root, &*self.steps).serialize(serializer)
    }
}

impl FieldRoot {
    pub(crate) fn named(name: &str) -> Option<Self> {
        Some(match name {
            "topic" => Self::Topic,
            "publisher" => Self::Publisher,
            "subject" => Self::Subject,
            "target" => Self::Target,
            "headers" => Self::Headers,
            "body" => Self::Body,
            _ => return None,
        })
    }

    pub(crate) fn is_text(self) -> bool {
        !matches!(self, Self::Headers | Self::Body)
    }
}
