//! The histogram of hop counts.

use maud::Markup;

use super::{
    axis::ChartAxis,
    chart::{Chart, ChartLayer, ChartStep, LayerStyle, peak},
    figure::{BLUE, absent},
    format::counted,
};

pub fn figure(hops: &[u64]) -> Markup {
    let Some(longest) = hops.iter().rposition(|lookups| *lookups > 0) else {
        return absent("No lookup was routed, so there are no hop counts to show.");
    };
    let bar = |(hops, lookups): (usize, &u64)| ChartStep {
        over: hops as f64 - 0.4..hops as f64 + 0.4,
        value: *lookups as f64,
    };
    let steps = hops[..=longest].iter().enumerate().map(bar).collect();
    let layers =
        vec![ChartLayer { name: "lookups", colour: BLUE, look: LayerStyle::Filled, steps }];
    let caption = format!(
        "Each bar counts the lookups of random keys that took so many hops to the end of their \
         route; the longest took {}.",
        counted(longest as u64, "hop"),
    );
    Chart {
        title: "Hop counts",
        caption: &caption,
        x: ChartAxis::linear("length of the route (hops)", -0.6..longest.max(3) as f64 + 0.6)
            .whole(),
        y: ChartAxis::up_to("lookups", peak(&layers)).whole(),
        layers,
        faults: &[],
    }
    .figure()
}
