//! A place in a message, such as `body.tags[0]`. Two spellings of one place are equal.

use std::sync::Arc;

use serde::Serialize;

/// Its serialized form goes into a [`Shape`](crate::Shape), which nodes must agree on.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Field {
    pub(crate) root: Root,
    pub(crate) steps: Arc<[Step]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) enum Root {
    Topic,
    Publisher,
    Subject,
    Target,
    Headers,
    Body,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) enum Step {
    Name(Box<str>),
    Place(u64),
}

impl Serialize for Field {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.root, &*self.steps).serialize(serializer)
    }
}

impl Root {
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
