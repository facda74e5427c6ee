//! `Display` for the ring's messages, as transcripts show them.

use std::fmt::{self, Display, Formatter};

use rootcast_base::Contact;

use super::message::{Greeting, JoinStage, RingMessage};

struct Ids<'a>(&'a [Contact]);

impl Display for Ids<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.iter().map(|contact| contact.id)).finish()
    }
}

impl Display for Greeting {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if let Some(summary) = &self.summary {
            write!(f, " has={:?}", Vec::from_iter(summary.ids()))?;
        }
        if !self.leaves.is_empty() {
            write!(f, " you-lack={}", Ids(&self.leaves))?;
        }
        let notes = [
            (self.stage != JoinStage::Active, " joining"),
            (self.unknowns.is_some_and(|it| it.publishers.is_some()), " in-grace"),
            (self.unknowns.is_some_and(|it| it.absent.is_some()), " in-doubt"),
            (self.lost_you.is_some(), " lost-you"),
        ];
        notes.iter().filter(|note| note.0).try_for_each(|note| f.write_str(note.1))
    }
}

impl Display for RingMessage {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Find(find) => write!(f, "Find {:?}", find.seeker.id),
            Self::Found { leaves, rows } => {
                write!(f, "Found leaves={} rows={}", Ids(leaves), Ids(rows))
            }
            Self::Greet(greeting) => write!(f, "Greet{greeting}"),
            Self::Welcome(greeting) => write!(f, "Welcome{greeting}"),
            Self::Leaves(leaves) => write!(f, "Leaves {}", Ids(leaves)),
            Self::Overdue(id) => write!(f, "Overdue {id:?}"),
            Self::Lost(id) => write!(f, "Lost {id:?}"),
            Self::TableProbe(None) => write!(f, "TableProbe"),
            Self::TableProbe(Some(query)) => write!(f, "TableProbe row={}", query.row),
            Self::TableReply(entries) => write!(f, "TableReply {}", Ids(entries)),
            Self::FallbackPeers(fallback_peers) => {
                write!(f, "FallbackPeers {}", Ids(fallback_peers))
            }
            Self::HostFull(others) => write!(f, "HostFull {}", Ids(others)),
            Self::Lookup(lookup) => write!(f, "Lookup {:?}", lookup.key),
            Self::Left { handover, .. } => write!(f, "Left({handover:?})"),
            plain => write!(f, "{plain:?}"),
        }
    }
}
