//! The data of the charts over time, as CSV.

use std::{io, time::Duration};

use crate::{FaultKind, InjectedFault, Latencies, Plots, TimeSlice};

const HEADER: [&str; 10] = [
    "t_s",
    "nodes_up",
    "published",
    "expected",
    "delivered",
    "arrivals",
    "latency_p50_ms",
    "latency_p99_ms",
    "latency_max_ms",
    "faults",
];

/// Writes a header and a row for each [`TimeSlice`]. A latency that has no data is an empty cell.
///
/// `faults` names the kinds that begin or last in the slice, with spaces between them. A fault
/// that is never undone is named only where it begins.
pub fn write_series(plots: &Plots, out: impl io::Write) -> io::Result<()> {
    let mut csv = csv::Writer::from_writer(out);
    csv.write_record(HEADER).map_err(with_its_kind)?;
    for &TimeSlice { at, nodes_up, published, expected, delivered, arrivals, latency_ms } in
        &plots.series
    {
        let Latencies { p50, p99, max } = latency_ms;
        let faults = faults_between(&plots.faults, at, at + plots.slice);
        // Unlike `as_secs_f64`, one division gives 1.14 and not 1.1400000000000001.
        let at = at.as_nanos() as f64 / 1e9;
        let row = (at, nodes_up, published, expected, delivered, arrivals, p50, p99, max, faults);
        csv.serialize(row).map_err(with_its_kind)?;
    }
    csv.flush()
}

fn faults_between(faults: &[InjectedFault], start: Duration, end: Duration) -> String {
    let is_there = |fault: &&InjectedFault| {
        fault.at < end && (fault.at >= start || fault.until.is_some_and(|until| until > start))
    };
    let kinds = FaultKind::ALL.into_iter();
    let kinds = kinds.filter(|kind| faults.iter().filter(is_there).any(|it| it.kind == *kind));
    kinds.map(FaultKind::name).collect::<Vec<_>>().join(" ")
}

/// The crate's own conversion would make a closed pipe look like any other error.
fn with_its_kind(error: csv::Error) -> io::Error {
    match error.kind() {
        csv::ErrorKind::Io(cause) => io::Error::new(cause.kind(), error),
        _ => error.into(),
    }
}
