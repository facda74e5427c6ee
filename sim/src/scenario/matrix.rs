//! Reads a file of measured round trips between hosts.

use std::time::Duration;

use rootcast_engine::excerpt;

use super::{error::ScenarioError, limits};
use crate::RttMatrix;

impl RttMatrix {
    /// Reads milliseconds, a row a line, from the file that errors will call `name`. A run of
    /// separators counts as one, so an empty cell shows as a row that is too short.
    pub fn parse(name: &str, text: &str) -> Result<Self, ScenarioError> {
        let (mut rows, mut columns, mut round_trips) = (0, 0, Vec::new());
        let mut last_line = 1;
        for (line, row) in (1..).zip(lines(text)) {
            let error = |column: usize, cause: &str| {
                ScenarioError::new(format_args!("{name}:{line}: column {column}"), cause)
            };
            let before = round_trips.len();
            for (column, cell) in (1..).zip(cells(row)) {
                if column > limits::MATRIX_ROWS {
                    let cause = format!("past the limit of {} rows and columns", column - 1);
                    return Err(error(column, &cause));
                }
                let hint = if rows == 0 || column == 1 { "; a matrix has no headings" } else { "" };
                round_trips.push(milliseconds(cell).map_err(|it| error(column, &(it + hint)))?);
            }
            let length = round_trips.len() - before;
            if length == 0 {
                continue;
            } else if rows == 0 {
                columns = length;
            } else if length != columns {
                let cause = format!("this row has {length} cells and the first has {columns}");
                return Err(error(length.min(columns) + 1, &(cause + &shape_hint(text))));
            } else if rows == columns {
                let cause = format!("a row too many for a square of {columns} columns");
                return Err(error(1, &cause));
            }
            (rows, last_line) = (rows + 1, line);
        }
        if rows == 0 {
            return Err(ScenarioError::new(name, "the matrix has no rows"));
        } else if rows < columns {
            let cause =
                format!("the matrix must be square, and has {rows} rows of {columns} cells");
            return Err(ScenarioError::new(
                format_args!("{name}:{last_line}"),
                cause + &shape_hint(text),
            ));
        }
        Ok(Self::from_fn(rows, |from, to| round_trips[from * rows + to]))
    }
}

/// Lines end in LF, CRLF or, as some spreadsheets save them, in CR alone.
fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.trim_start_matches('\u{feff}').lines().flat_map(|line| line.split('\r'))
}

fn cells(line: &str) -> impl Iterator<Item = &str> {
    // A comment needs a space after its `#`, so that a spreadsheet's #N/A is reported and not skipped.
    let line = if line.starts_with("# ") { "" } else { line };
    let cells = line.split(|c: char| c.is_whitespace() || c == ',' || c == ';');
    cells.map(|cell| cell.trim_matches('"')).filter(|cell| !cell.is_empty())
}

fn milliseconds(cell: &str) -> Result<Duration, String> {
    let most = limits::DELAY.end().as_millis();
    let number = cell.parse::<f64>().ok().filter(|number| (0.0..=most as f64).contains(number));
    number.map(|number| Duration::from_nanos((number * 1e6).round() as u64)).ok_or_else(|| {
        let cell = excerpt(cell);
        format!("\"{cell}\" is not a number of milliseconds from 0 to {most}")
    })
}

/// The likely cause of a wrong shape. Decimal commas make rows longer than the matrix is tall, so
/// a file with them always fails the check of its shape.
fn shape_hint(text: &str) -> String {
    const SEPARATORS: [char; 3] = ['\t', ',', ';'];
    if text.contains(',') && text.contains(['\t', ';', '"', ' ']) {
        return "; a comma separates cells, so write decimals with a point".into();
    }
    let empty = (1..).zip(lines(text)).find_map(|(line, row)| {
        let row = Some(row.trim_end_matches(SEPARATORS)).filter(|row| !row.trim().is_empty())?;
        let column = 1 + row.split(SEPARATORS).position(str::is_empty)?;
        Some(format!("; the cell in line {line}, column {column} is empty"))
    });
    empty.unwrap_or_default()
}
