//! How faults are shown: a numbered list, and on a chart their bands and labels.

use std::ops::Range;

use maud::{Markup, html};

use super::format::{counted, time};
use crate::InjectedFault;

/// How many rows of labels a chart may have above it.
const LABEL_ROWS: usize = 4;
/// A generous width of a letter, in pixels. Only the reader's browser knows the font.
const LETTER: i32 = 7;
/// Between a label and its fault's line, and between two labels.
const SPACE: i32 = 4;

/// Text beside the line of a fault. No two overlap.
#[derive(Debug)]
pub struct FaultLabel {
    pub text: String,
    /// The pixel of the line.
    pub at: i32,
    /// The pixels of the text.
    pub room: Range<i32>,
    /// Its row, counted upwards.
    pub row: usize,
}

pub fn list(faults: &[InjectedFault]) -> Markup {
    html! {
        @if !faults.is_empty() {
            ol.faults {
                @for fault in faults {
                    li {
                        b { (name(fault)) }
                        @match fault.until {
                            Some(until) => { ", from " (time(fault.at)) " to " (time(until)) }
                            None => { ", at " (time(fault.at)) ", for good" }
                        }
                    }
                }
            }
        }
    }
}

fn name(fault: &InjectedFault) -> String {
    format!("{}, {}", fault.kind.name(), counted(fault.nodes as u64, "node"))
}

/// The seconds in which some fault lasts. Overlaps are merged, or they would darken the plot.
pub fn bands(faults: &[InjectedFault]) -> Vec<Range<f64>> {
    let mut spans: Vec<_> = faults.iter().filter_map(|f| Some((f.at, f.until?))).collect();
    spans.sort();
    spans.dedup_by(|(at, until), (_, earlier_until)| {
        let overlaps = at <= earlier_until;
        if overlaps {
            *earlier_until = *until.max(earlier_until);
        }
        overlaps
    });
    spans.into_iter().map(|(at, until)| at.as_secs_f64()..until.as_secs_f64()).collect()
}

/// Labels the faults by name if all names fit. Otherwise it uses their numbers in the list, as many
/// as fit.
pub fn labels(faults: &[InjectedFault], pixel: impl Fn(f64) -> i32, width: i32) -> Vec<FaultLabel> {
    let lines = || faults.iter().map(|fault| pixel(fault.at.as_secs_f64()));
    let names = pack(lines().zip(faults.iter().map(name)), width);
    if names.len() == faults.len() {
        return names;
    }
    pack(lines().zip((1..).map(|number| format!("#{number}"))), width)
}

/// Puts each text into the lowest row that has room, and leaves out one that finds none.
fn pack(texts: impl Iterator<Item = (i32, String)>, width: i32) -> Vec<FaultLabel> {
    let mut labels: Vec<FaultLabel> = Vec::new();
    for (at, text) in texts {
        let length = text.len() as i32 * LETTER;
        let start = if at + SPACE + length <= width { at + SPACE } else { at - SPACE - length };
        let room = start..start + length;
        let touches = |other: &FaultLabel| {
            other.room.start < room.end + 2 * SPACE && room.start < other.room.end + 2 * SPACE
        };
        let is_free = |row: &usize| !labels.iter().any(|it| it.row == *row && touches(it));
        if let Some(row) = (0..LABEL_ROWS).find(is_free).filter(|_| start >= 0) {
            labels.push(FaultLabel { text, at, room, row });
        }
    }
    labels
}
