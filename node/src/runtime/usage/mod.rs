//! This node's part of the lists of topics and subscribers: what it publishes, what it subscribes
//! to and how far behind that is, and the subscriptions of neighbours that have failed.
//!
//! A message only adds to its topic's meter. All else is computed when a question comes.

mod meters;
mod report;
mod rosters;
mod subscriptions;
mod topics;

pub(crate) use meters::TopicMeters;
pub(crate) use report::{
    ReportedRoster, ReportedSubscription, SubscriptionSummary, TopicCounts, UsageReport,
    cut_subscribers,
};
pub(crate) use rosters::{NeighbourRosters, RosterSender};
pub(crate) use subscriptions::{OwnSubscriptions, SubscriptionDetails};
pub(crate) use topics::{count_topics, list_topics};
