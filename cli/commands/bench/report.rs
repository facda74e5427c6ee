//! What `bench` has measured, for scripts and for people.

use std::{fmt, time::Duration};

use bytesize::ByteSize;
use rootcast::Stats;
use serde::Serialize;

use super::subscriber::ReceiveStats;
use crate::commands::receipts::{ReceiptCounter, ReceiptTotals};

#[derive(Serialize)]
pub struct BenchReport {
    #[serde(flatten)]
    totals: ReceiptTotals,
    size: usize,
    /// From the first message to the last receipt.
    seconds: f64,
    /// Counted from the receipts, so it includes subscribers in other processes.
    deliveries: u64,
    gaps: u64,
    messages_per_s: f64,
    deliveries_per_s: f64,
    latency_ms: Option<BenchPercentiles>,
    receipt_latency_ms: Option<BenchPercentiles>,
}

#[derive(Serialize)]
struct BenchPercentiles {
    p50: f64,
    p90: f64,
    p99: f64,
    p999: f64,
    max: f64,
}

impl BenchReport {
    pub fn new(
        size: usize,
        elapsed: Duration,
        receipts: &ReceiptCounter,
        received: &ReceiveStats,
        publisher: &Stats,
    ) -> Self {
        let (seconds, deliveries) = (elapsed.as_secs_f64(), receipts.deliveries());
        let latency = |percent| Duration::from_micros(received.micros.value_at_percentile(percent));
        Self {
            totals: *receipts.totals(),
            size,
            seconds,
            deliveries,
            gaps: received.gaps,
            messages_per_s: (publisher.published() as f64 / seconds).round(),
            deliveries_per_s: (deliveries as f64 / seconds).round(),
            latency_ms: (!received.micros.is_empty()).then(|| BenchPercentiles::new(latency)),
            receipt_latency_ms: publisher
                .receipt_latency()
                .map(|latency| BenchPercentiles::new(|percent| latency.percentile(percent))),
        }
    }
}

impl BenchPercentiles {
    fn new(at: impl Fn(f64) -> Duration) -> Self {
        let [p50, p90, p99, p999, max] =
            [50.0, 90.0, 99.0, 99.9, 100.0].map(|percent| at(percent).as_micros() as f64 / 1000.0);
        Self { p50, p90, p99, p999, max }
    }
}

impl fmt::Display for BenchReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { totals, size, seconds, gaps, messages_per_s, deliveries_per_s, .. } = self;
        let bytes = |rate: f64| ByteSize::b((rate * *size as f64) as u64);
        writeln!(f, "{totals} gaps={gaps}, in {seconds:.2} s")?;
        writeln!(f, "messages   {messages_per_s:>10}/s  {}/s", bytes(*messages_per_s))?;
        writeln!(f, "deliveries {deliveries_per_s:>10}/s  {}/s", bytes(*deliveries_per_s))?;
        write!(
            f,
            "ms         {:>10}{:>10}{:>10}{:>10}{:>10}",
            "p50", "p90", "p99", "p99.9", "max"
        )?;
        for (name, row) in [("delivery", &self.latency_ms), ("receipt", &self.receipt_latency_ms)] {
            if let Some(BenchPercentiles { p50, p90, p99, p999, max }) = row {
                write!(f, "\n{name:11}{p50:>10.3}{p90:>10.3}{p99:>10.3}{p999:>10.3}{max:>10.3}")?;
            }
        }
        Ok(())
    }
}
