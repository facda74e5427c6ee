//! A run as one line: of a table, of JSON or of CSV.

use std::io;

use rootcast_sim::RunSummary;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::{
    plain::figure,
    plan::{SweepCase, SweepPlan},
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Plain,
    Json,
    Csv,
}

/// The line of a run, after the header if the format has one and this is the first.
pub fn line(
    format: Format,
    plan: &SweepPlan,
    case: &SweepCase,
    summary: &RunSummary,
    is_first: bool,
) -> io::Result<Vec<u8>> {
    let set: Map<_, _> =
        case.overrides.iter().map(|it| (it.key.clone(), json!(it.value()))).collect();
    match format {
        Format::Plain => Ok(table_row(plan, case, summary, is_first).into_bytes()),
        Format::Json => Ok((serde_json::to_string(&JsonRow { summary, set })? + "\n").into_bytes()),
        Format::Csv => {
            let mut cells = Vec::new();
            flatten("set", set.into(), &mut cells);
            flatten("", serde_json::to_value(summary)?, &mut cells);
            let mut csv = csv::Writer::from_writer(Vec::new());
            if is_first {
                csv.write_record(cells.iter().map(|(name, _)| name))?;
            }
            csv.write_record(cells.iter().map(|(_, cell)| cell))?;
            csv.into_inner().map_err(csv::IntoInnerError::into_error)
        }
    }
}

#[derive(Serialize)]
struct JsonRow<'a> {
    #[serde(flatten)]
    summary: &'a RunSummary,
    #[serde(skip_serializing_if = "Map::is_empty")]
    set: Map<String, Value>,
}

/// Gives each leaf of a JSON value a column, named by its dotted path.
fn flatten(name: &str, value: Value, cells: &mut Vec<(String, String)>) {
    let cell = match value {
        Value::Object(fields) => {
            let dot = if name.is_empty() { "" } else { "." };
            for (key, value) in fields {
                flatten(&format!("{name}{dot}{key}"), value, cells);
            }
            return;
        }
        Value::Null => String::new(),
        Value::String(text) => escape_formula(text),
        Value::Array(items) => {
            escape_formula(items.iter().filter_map(Value::as_str).collect::<Vec<_>>().join("; "))
        }
        Value::Bool(_) | Value::Number(_) => value.to_string(),
    };
    cells.push((name.to_owned(), cell));
}

/// Keeps a spreadsheet from running text as a formula.
fn escape_formula(text: String) -> String {
    if text.starts_with(['=', '+', '-', '@', '\t', '\r']) { format!("'{text}") } else { text }
}

/// Rows are printed as they come, so no width depends on a result.
fn table_row(plan: &SweepPlan, case: &SweepCase, summary: &RunSummary, is_first: bool) -> String {
    let varied = plan.axes.iter().zip(&case.overrides).map(|(axis, value)| {
        let width = axis.values.iter().map(|it| it.text.chars().count()).max().unwrap_or(0);
        (axis.key.as_str(), width, value.text.clone())
    });
    let mut columns: Vec<_> = varied.collect();
    columns.push(("seed", plan.seeds.end().to_string().len(), case.seed.to_string()));
    columns.extend(plan.is_swarm.then(|| ("drawn", 6, summary.nodes.to_string())));
    columns.extend([
        ("published", 0, summary.published.to_string()),
        ("delivered", 0, summary.delivered.to_string()),
        ("lost", 7, summary.expected.saturating_sub(summary.delivered).to_string()),
        ("gaps", 5, summary.gaps.to_string()),
        ("p50 ms", 7, figure(summary.latency_ms.p50, 1)),
        ("p99 ms", 8, figure(summary.latency_ms.p99, 1)),
        ("hops", 5, figure(summary.hops_mean, 2)),
        ("upkeep B/s", 0, format!("{:.0}", summary.upkeep_bytes_per_node_s)),
        ("promises", 0, if summary.violations.is_empty() { "kept" } else { "BROKEN" }.into()),
    ]);
    let (mut header, mut row) = (Vec::new(), Vec::new());
    for (title, width, cell) in columns {
        let width = width.max(title.len());
        header.push(format!("{title:>width$}"));
        row.push(format!("{cell:>width$}"));
    }
    let header = if is_first { header.join("  ") + "\n" } else { String::new() };
    header + &row.join("  ") + "\n"
}
