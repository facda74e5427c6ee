//! Answers the inquiries of other nodes, and of this one.

use rootcast_engine::{InquiryRequest, Pattern, Time, TreePosition};

use super::{
    question::{Question, everything, trees_of},
    report::{ReportDetail, StatusReport},
    state::NodeState,
    usage::{UsageReport, count_topics, list_topics},
};
use crate::types::stats::TrafficCounts;

pub(crate) fn answer_inquiry(
    state: &mut NodeState,
    traffic: TrafficCounts,
    now: Time,
    request: &InquiryRequest,
) {
    let Some(question) = Question::decode(&request.question) else { return };
    let mut positions = Vec::new();
    let (detail, usage) = match question {
        Question::Roster { subscriptions, is_cut } => {
            return state.rosters.replace(request.asker, subscriptions, is_cut);
        }
        Question::Status => (ReportDetail::Full, UsageReport::default()),
        Question::Trees { pattern, limit } => {
            let Ok(pattern) = Pattern::new(&pattern) else { return };
            let all = trees_of(pattern.clone())
                .into_iter()
                .map(|it| state.engine.tree_position(it.key()));
            positions.extend(all.enumerate().filter(|(_, it)| *it != TreePosition::default()));
            (ReportDetail::Full, subscribers(state, &pattern, limit, now))
        }
        Question::Subscribers { pattern, limit } => {
            let Ok(pattern) = Pattern::new(&pattern) else { return };
            (ReportDetail::Peers, subscribers(state, &pattern, limit, now))
        }
        Question::SlowSubscribers => {
            let mut usage = UsageReport::default();
            usage.subscriptions = state.own_subscriptions(now).report_slow(&mut usage.is_cut);
            usage.rosters =
                state.rosters.report((&everything(), false), &state.names, now, &mut usage.is_cut);
            (ReportDetail::Peers, usage)
        }
        Question::Topics { pattern, limit } => {
            let Ok(pattern) = Pattern::new(&pattern) else { return };
            let mut usage =
                list_topics(&state.meters, state.own_subscriptions(now), &pattern, limit);
            usage.rosters =
                state.rosters.report((&pattern, false), &state.names, now, &mut usage.is_cut);
            (ReportDetail::Peers, usage)
        }
        Question::Counts(names) => {
            let topics = count_topics(&state.meters, state.own_subscriptions(now), names);
            (ReportDetail::None, UsageReport { topics, ..UsageReport::default() })
        }
    };
    let report = StatusReport::new(state, (traffic, now), detail, positions, usage);
    state.engine.answer(now, request, report.encode());
}

fn subscribers(state: &NodeState, pattern: &Pattern, limit: usize, now: Time) -> UsageReport {
    let mut usage = UsageReport::default();
    usage.subscriptions = state.own_subscriptions(now).report(pattern, limit, &mut usage.is_cut);
    usage.rosters = state.rosters.report((pattern, true), &state.names, now, &mut usage.is_cut);
    usage
}
