//! `GET /metrics`. Every value is read from the node at the scrape, so metrics cost a message nothing.

use std::{fmt, sync::Arc};

use axum::{
    Extension,
    extract::State,
    http::{
        HeaderMap,
        header::{ACCEPT, CONTENT_TYPE},
    },
    response::IntoResponse,
};
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet, prometheus_text, text},
    metrics::MetricType::{self, Counter, Gauge, Histogram},
    registry::Registry,
};
use rootcast::{Node, Stats};
use rootcast_formats::inspection::state_of;

use super::{
    history::PeerHistory,
    latency::{latency_bounds, latency_counts},
};
use crate::{Problem, Rights, SessionContext};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const CLASSIC: &str = "text/plain; version=0.0.4; charset=utf-8";

/// Prometheus asks for OpenMetrics. Others get the classic text format, the only one that `promtool` reads.
pub(super) async fn scrape(
    State(context): State<Arc<SessionContext>>,
    Extension(history): Extension<Arc<PeerHistory>>,
    rights: Rights,
    headers: HeaderMap,
) -> Result<impl IntoResponse, Problem> {
    rights.may_inspect()?;
    let mut registry = Registry::with_prefix("rootcast");
    let node = context.node()?.clone();
    registry.register_collector(Box::new(NodeCollector { context, history, node }));
    let mut accepted = headers.get_all(ACCEPT).iter().filter_map(|value| value.to_str().ok());
    let mut body = String::new();
    let (format, encoded) = match accepted.any(|it| it.contains("application/openmetrics-text")) {
        true => (OPEN_METRICS, text::encode(&mut body, &registry)),
        // In this format `# EOF` is a comment. It lets a script recognize a complete answer in
        // either format.
        false => {
            let encoded = prometheus_text::encode(&mut body, &registry);
            (CLASSIC, encoded.and_then(|()| text::encode_eof(&mut body)))
        }
    };
    encoded.map_err(Problem::internal)?;
    Ok(([(CONTENT_TYPE, format)], body))
}

struct NodeCollector {
    context: Arc<SessionContext>,
    history: Arc<PeerHistory>,
    node: Node,
}

impl fmt::Debug for NodeCollector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.node.fmt(f)
    }
}

impl Collector for NodeCollector {
    fn encode(&self, encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let (mut writer, stats) = (MetricsWriter(encoder), self.node.stats());
        messages(&mut writer, &stats)?;
        latency(&mut writer, &stats)?;
        self.memory(&mut writer, &stats)?;
        self.cluster(&mut writer, &stats)?;
        self.gateway(&mut writer)
    }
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
        writer.family(Counter, name, help, &[(&[], count)])?;
    }
    let statuses: [Series<'_>; 3] = [
        (&[("status", "complete")], stats.complete()),
        (&[("status", "incomplete")], stats.incomplete()),
        (&[("status", "no_subscribers")], stats.no_subscribers()),
    ];
    writer.family(Counter, "receipts", "Receipts of this node's messages.", &statuses)
}

fn latency(writer: &mut MetricsWriter<'_>, stats: &Stats) -> fmt::Result {
    let bounds = latency_bounds().into_iter().map(|it| it.as_secs_f64()).chain([f64::INFINITY]);
    let mut total = 0;
    let counts = latency_counts(stats).into_iter().map(|it| it - std::mem::replace(&mut total, it));
    let buckets = Vec::from_iter(bounds.zip(counts));
    let sum = stats.receipt_latency().map_or(0.0, |latency| latency.sum().as_secs_f64());
    let help = "The time from a publish to its receipt.";
    let mut metric =
        writer.0.encode_descriptor("receipt_latency_seconds", help, None, Histogram)?;
    metric.encode_histogram::<NoLabelSet>(sum, total, &buckets, None)
}

impl NodeCollector {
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
        writer.family(Gauge, "peers", "Nodes that this one has links with.", &series)?;
        writer.gauge("connections", "Open QUIC connections.", stats.connections())?;
        let is_healthy = !self.history.is_cut_off(&self.node);
        writer.gauge("healthy", "1 while /healthz answers 200, and else 0.", is_healthy.into())?;
        let id = self.node.id().to_string();
        let identity = [("node", &*id), ("version", env!("CARGO_PKG_VERSION"))];
        writer.family(Gauge, "identity", "Always 1, for its labels.", &[(&identity, 1)])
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

/// Labels, and a value.
type Series<'a> = (&'a [(&'a str, &'a str)], u64);

struct MetricsWriter<'a>(DescriptorEncoder<'a>);

impl MetricsWriter<'_> {
    fn gauge(&mut self, name: &str, help: &str, value: u64) -> fmt::Result {
        self.family(Gauge, name, help, &[(&[], value)])
    }

    fn family(
        &mut self,
        kind: MetricType,
        name: &str,
        help: &str,
        all: &[Series<'_>],
    ) -> fmt::Result {
        let mut family = self.0.encode_descriptor(name, help, None, kind)?;
        for (labels, value) in all {
            let encode = |metric: &mut MetricEncoder<'_>| match kind {
                Counter => metric.encode_counter::<NoLabelSet, _, u64>(value, None),
                _ => metric.encode_gauge(value),
            };
            match labels {
                [] => encode(&mut family)?,
                _ => encode(&mut family.encode_family(labels)?)?,
            }
        }
        Ok(())
    }
}
