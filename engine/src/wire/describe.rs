//! Frames as people read them in a transcript.

use std::fmt;

use super::{Control, Header, Notice, Side, Transmit};

impl fmt::Display for Transmit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut head = &self.head[..];
        while !head.is_empty() {
            let Ok((header, rest)) = postcard::take_from_bytes(head) else {
                return f.write_str("malformed");
            };
            match header {
                Header::Control(packet) => packet.fmt(f),
                Header::Payload(_, data, _) => data.fmt(f),
                Header::Forward(to) => write!(f, "for {:?}: ", to.id),
                Header::Forwarded { from, .. } => write!(f, "from {from:?}: "),
                signal @ (Header::PathProbe | Header::PathProbeAck) => write!(f, "{signal:?}"),
            }?;
            head = rest;
        }
        Ok(())
    }
}

impl fmt::Display for Control {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ring(message) => message.fmt(f),
            Self::Tree(key, Side::Subscribers, _, message) => write!(f, "{message} {key:?}"),
            Self::Tree(key, Side::Advertisers, _, message) => {
                write!(f, "{message} {key:?} (advert)")
            }
            Self::Notice(key, .., Notice::Wanted(root)) => {
                write!(f, "Notice {key:?} Wanted({:?})", root.id)
            }
            Self::Notice(key, .., Notice::Provisional(root)) => {
                write!(f, "Notice {key:?} Provisional({:?})", root.id)
            }
            Self::Notice(key, .., notice) => write!(f, "Notice {key:?} {notice:?}"),
            Self::InterestChange(key, ..) => write!(f, "InterestChange {key:?}"),
            Self::Granted(key, ..) => write!(f, "Granted {key:?}"),
            Self::Groups(key, ..) => write!(f, "Groups {key:?}"),
            Self::GroupsAck(key, ..) => write!(f, "GroupsAck {key:?}"),
            Self::NoticeAck(key, ..) => write!(f, "NoticeAck {key:?}"),
            Self::Offer(key, _, offer) => write!(f, "Offer {key:?} {offer}"),
            Self::Standby(key, _, message) => write!(f, "{message} {key:?} (standby)"),
            Self::StandbyGroups(key, _) => write!(f, "Groups {key:?} (standby)"),
            Self::StandbyComplete(other) => write!(f, "StandbyComplete({})", other.is_some()),
            Self::Departures(key, _) => write!(f, "Departures {key:?}"),
            Self::Inquiry(_) => f.write_str("Inquiry"),
            Self::Ack(ack) => write!(f, "Ack {ack}"),
            Self::Withdraw(feed) => write!(f, "Withdraw feed={}", feed.0),
            Self::Decline(feed) => write!(f, "Decline feed={}", feed.0),
        }
    }
}
