//! `GET /metrics`. Every value is read from the node or its stores at the scrape, so metrics cost a
//! message nothing.

use std::{fmt, sync::Arc};

use axum::{Extension, extract::State, http::HeaderMap};
use rootcast::{Node, Stats};
use rootcast_formats::inspection::state_of;

use super::{
    exposition::{self, MetricsResponse, MetricsWriter, Series},
    history::PeerHistory,
    latency::{latency_bounds, latency_counts},
    store_metrics,
    store_surveys::{Scope, StoreSurveys},
    usage_metrics::{self, MAX_SUBSCRIPTIONS, MAX_TOPICS},
};
use crate::{Problem, Rights, SessionContext};

pub(super) async fn scrape(
    State(context): State<Arc<SessionContext>>,
    Extension(history): Extension<Arc<PeerHistory>>,
    Extension(surveys): Extension<Arc<StoreSurveys>>,
    rights: Rights,
    headers: HeaderMap,
) -> Result<MetricsResponse, Problem> {
    rights.may_inspect()?;
    let stores = surveys.get(&context, &rights, Scope::Own).await.ok().flatten();
    let collector = NodeCollector { node: context.node()?.clone(), context, history, rights };
    exposition::respond(&headers, move |writer| {
        collector.write(writer)?;
        store_metrics::write(writer, "", stores.as_ref())
    })
}

struct NodeCollector {
    context: Arc<SessionContext>,
    history: Arc<PeerHistory>,
    node: Node,
    rights: Rights,
}

fn messages(writer: &mut MetricsWriter<'_>, stats: &Stats) -> fmt::Result {
    for (name, help, count) in [
        ("published", "Messages published or sent.", stats.published()),
        ("delivered", "Messages handed to subscriptions and the inbox.", stats.delivered()),
        ("gaps", "Gaps reported to subscriptions.", stats.gaps()),
        ("duplicates", "Batches that arrived again.", stats.duplicates()),
        ("resends", "Control frames sent again after a timeout.", stats.resends()),
        ("replays", "Batches sent because a peer lacked them.", stats.replays()),
        ("moves", "Moves away from a suspected parent in a tree.", stats.moves()),
        ("sent_frames", "Frames handed to QUIC.", stats.frames_sent()),
        ("received_frames", "Frames received.", stats.frames_received()),
        ("sent_bytes", "Bytes of the frames sent.", stats.bytes_sent()),
        ("received_bytes", "Bytes of the frames received.", stats.bytes_received()),
    ] {
        writer.counters(name, help, &[(&[], count)])?;
    }
    let statuses: [Series<'_>; 3] = [
        (&[("status", "complete")], stats.complete()),
        (&[("status", "incomplete")], stats.incomplete()),
        (&[("status", "no_subscribers")], stats.no_subscribers()),
    ];
    writer.counters("receipts", "Receipts of this node's messages.", &statuses)
}

fn latency(writer: &mut MetricsWriter<'_>, stats: &Stats) -> fmt::Result {
    let bounds = latency_bounds().into_iter().map(|it| it.as_secs_f64()).chain([f64::INFINITY]);
    let mut total = 0;
    let counts = latency_counts(stats).into_iter().map(|it| it - std::mem::replace(&mut total, it));
    let buckets = Vec::from_iter(bounds.zip(counts));
    let sum = stats.receipt_latency().map_or(0.0, |latency| latency.sum().as_secs_f64());
    let help = "The time from a publish to its receipt.";
    writer.histogram("receipt_latency_seconds", help, sum, &buckets)
}

impl NodeCollector {
    fn write(&self, writer: &mut MetricsWriter<'_>) -> fmt::Result {
        let stats = self.node.stats();
        messages(writer, &stats)?;
        latency(writer, &stats)?;
        self.memory(writer, &stats)?;
        self.cluster(writer, &stats)?;
        self.gateway(writer)?;
        let topics = self.node.own_topics(MAX_TOPICS);
        usage_metrics::write(
            writer,
            "",
            &topics,
            &self.node.own_subscribers(MAX_SUBSCRIPTIONS),
            &self.rights,
        )
    }

    fn memory(&self, writer: &mut MetricsWriter<'_>, stats: &Stats) -> fmt::Result {
        let limit = |name| {
            let size = self.context.settings.get(name)?.parse::<bytesize::ByteSize>();
            size.ok().map(|size| size.as_u64())
        };
        let [retention, cache] =
            ["retention_bytes", "cache_bytes"].map(|it| limit(it).unwrap_or(0));
        writer.gauge("retained_bytes", "Own messages retained.", stats.retained_bytes())?;
        writer.gauge("retention_limit_bytes", "The setting retention_bytes.", retention)?;
        writer.gauge("cached_bytes", "Other publishers' messages held.", stats.cached_bytes())?;
        writer.gauge("cache_limit_bytes", "The setting cache_bytes.", cache)
    }

    fn cluster(&self, writer: &mut MetricsWriter<'_>, stats: &Stats) -> fmt::Result {
        let peers = self.node.peers();
        let labels =
            [("member", "alive"), ("member", "doomed"), ("guest", "alive"), ("guest", "doomed")]
                .map(|(role, state)| [("role", role), ("state", state)]);
        let series = labels.each_ref().map(|labels @ [(_, role), (_, state)]| {
            let in_role = peers.iter().filter(|peer| peer.addr().is_some() == (*role == "member"));
            (&labels[..], in_role.filter(|peer| state_of(peer) == *state).count() as u64)
        });
        writer.gauges("peers", "Nodes that this one has links with.", &series)?;
        writer.gauge("connections", "Open QUIC connections.", stats.connections())?;
        let is_healthy = !self.history.is_cut_off(&self.node);
        writer.gauge("healthy", "1 while /healthz answers 200, and else 0.", is_healthy.into())?;
        let id = self.node.id().to_string();
        let identity =
            [("node", &*id), ("name", self.node.name()), ("version", env!("CARGO_PKG_VERSION"))];
        writer.gauges("identity", "Always 1, for its labels.", &[(&identity, 1_u64)])
    }

    fn gateway(&self, writer: &mut MetricsWriter<'_>) -> fmt::Result {
        let ((connections, patterns), limits) = (self.context.load(), self.context.limits);
        for (name, help, value) in [
            ("gateway_connections", "Open HTTP and WebSocket connections.", connections),
            ("gateway_connections_limit", "The most allowed.", limits.max_connections),
            ("gateway_subscriptions", "Patterns that clients subscribe or respond to.", patterns),
            ("gateway_subscriptions_limit", "The most allowed.", limits.max_subscriptions),
        ] {
            writer.gauge(name, help, value as u64)?;
        }
        Ok(())
    }
}
