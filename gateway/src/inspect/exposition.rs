//! Writes metrics in the text formats that Prometheus reads.

use std::fmt;

use axum::http::{
    HeaderMap, HeaderName,
    header::{ACCEPT, CONTENT_TYPE},
};
use prometheus_client::{
    collector::Collector,
    encoding::{
        DescriptorEncoder, EncodeGaugeValue, MetricEncoder, NoLabelSet, prometheus_text, text,
    },
    metrics::MetricType::{Counter, Gauge, Histogram},
    registry::Registry,
};

use crate::Problem;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const CLASSIC: &str = "text/plain; version=0.0.4; charset=utf-8";

pub(super) type MetricsResponse = ([(HeaderName, &'static str); 1], String);

/// Labels, and a value.
pub(super) type Series<'a, T = u64> = (&'a [(&'a str, &'a str)], T);

/// Prometheus asks for OpenMetrics. Others get the classic text format, the only one that `promtool` reads.
pub(super) fn respond(
    headers: &HeaderMap,
    write: impl Fn(&mut MetricsWriter<'_>) -> fmt::Result + Send + Sync + 'static,
) -> Result<MetricsResponse, Problem> {
    let mut registry = Registry::with_prefix("rootcast");
    registry.register_collector(Box::new(WritingCollector(write)));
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

struct WritingCollector<F>(F);

impl<F> fmt::Debug for WritingCollector<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WritingCollector").finish_non_exhaustive()
    }
}

impl<F> Collector for WritingCollector<F>
where
    F: Fn(&mut MetricsWriter<'_>) -> fmt::Result + Send + Sync + 'static,
{
    fn encode(&self, encoder: DescriptorEncoder<'_>) -> fmt::Result {
        self.0(&mut MetricsWriter(encoder))
    }
}

pub(super) struct MetricsWriter<'a>(DescriptorEncoder<'a>);

impl MetricsWriter<'_> {
    pub fn gauge(&mut self, name: &str, help: &str, value: u64) -> fmt::Result {
        self.gauges(name, help, &[(&[], value)])
    }

    pub fn gauges<T: EncodeGaugeValue>(
        &mut self,
        name: &str,
        help: &str,
        all: &[Series<'_, T>],
    ) -> fmt::Result {
        let family = self.0.encode_descriptor(name, help, None, Gauge)?;
        write_series(family, all, |metric, value| metric.encode_gauge(value))
    }

    pub fn counters(&mut self, name: &str, help: &str, all: &[Series<'_>]) -> fmt::Result {
        let family = self.0.encode_descriptor(name, help, None, Counter)?;
        write_series(family, all, |metric, value| {
            metric.encode_counter::<NoLabelSet, _, u64>(value, None)
        })
    }

    /// `buckets` has each upper bound, with the count between it and the bound before.
    pub fn histogram(
        &mut self,
        name: &str,
        help: &str,
        sum: f64,
        buckets: &[(f64, u64)],
    ) -> fmt::Result {
        let total = buckets.iter().map(|(_, count)| count).sum();
        let mut metric = self.0.encode_descriptor(name, help, None, Histogram)?;
        metric.encode_histogram::<NoLabelSet>(sum, total, buckets, None)
    }
}

fn write_series<T>(
    mut family: MetricEncoder<'_>,
    all: &[Series<'_, T>],
    encode: impl Fn(&mut MetricEncoder<'_>, &T) -> fmt::Result,
) -> fmt::Result {
    all.iter().try_for_each(|(labels, value)| match labels {
        [] => encode(&mut family, value),
        _ => encode(&mut family.encode_family(labels)?, value),
    })
}
