//! The chart of what each node sent, from the busiest to the idlest.

use std::{iter, ops::Range};

use maud::Markup;

use super::{
    axis::ChartAxis,
    chart::{Chart, ChartLayer, ChartStep, LayerStyle, peak},
    figure::{BLUE, ORANGE, absent},
    format::bytes,
};
use crate::NodeLoad;

/// Up to this many nodes each have a column of the same width. More are drawn on a logarithmic
/// axis, where the few busy ones keep their own columns and the idle share theirs.
const EVEN_COLUMNS: usize = 200;
/// A shared column that starts at rank `r` averages `r / SHARING` nodes.
const SHARING: usize = 25;

pub fn figure(loads: &[NodeLoad]) -> Markup {
    let total = |load: &NodeLoad| load.payload + load.upkeep;
    let mut loads = loads.to_vec();
    loads.sort_by(|left, right| total(right).total_cmp(&total(left)));
    let Some(busiest) = loads.first().map(total).filter(|bytes| *bytes > 0.0) else {
        return absent("No node sent anything during the traffic, so there is no load to show.");
    };

    let nodes = loads.len();
    let is_even = nodes <= EVEN_COLUMNS;
    // On an even axis a node's column is centred on its rank. A logarithmic one begins at 1.
    let edge = |index: usize| index as f64 + if is_even { 0.5 } else { 1.0 };
    let layer = |name, colour, height: fn(&NodeLoad) -> f64| {
        let step = |column: Range<usize>| ChartStep {
            over: edge(column.start)..edge(column.end),
            value: loads[column.clone()].iter().map(height).sum::<f64>() / column.len() as f64,
        };
        ChartLayer {
            name,
            colour,
            look: LayerStyle::Filled,
            steps: columns(nodes).map(step).collect(),
        }
    };
    // Upkeep is drawn over the total, so the part that stays visible is the payload.
    let layers = vec![layer("payload", BLUE, total), layer("upkeep", ORANGE, |load| load.upkeep)];
    let span = edge(0)..edge(nodes);
    let (x, sharing) = if is_even {
        (ChartAxis::linear("nodes, busiest first (rank)", span).whole(), "")
    } else {
        let x = ChartAxis::logarithmic("nodes, busiest first (rank, log scale)", span);
        (x, ", and averaged over neighbouring ranks towards the right")
    };
    let caption = format!(
        "What each node sent, with payload stacked on upkeep{sharing}: the busiest sent {}/s and \
         the median node {}/s.",
        bytes(busiest),
        bytes(total(&loads[nodes / 2])),
    );
    let y = ChartAxis::up_to("sent (bytes a second)", peak(&layers));
    Chart { title: "Load per node", caption: &caption, x, y, layers, faults: &[] }.figure()
}

/// The nodes of each column, by their ranks.
fn columns(nodes: usize) -> impl Iterator<Item = Range<usize>> {
    let column = move |start: usize| {
        let width = if start < EVEN_COLUMNS { 1 } else { start / SHARING };
        (start < nodes).then(|| start..nodes.min(start + width))
    };
    iter::successors(column(0), move |last| column(last.end))
}
