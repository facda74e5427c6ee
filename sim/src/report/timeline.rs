//! The charts over time, which share their x axis and the marks of the faults.

use maud::{Markup, html};
use plotters::{prelude::Ranged, style::RGBColor};

use super::{
    axis::ChartAxis,
    chart::{Chart, ChartLayer, ChartStep, LayerStyle, peak},
    figure::{BLUE, INK, ORANGE, SKY, absent},
    format::number,
};
use crate::{Plots, TimeSlice};

/// Latency is drawn on a logarithmic scale if the longest is this many times the shortest.
const LOGARITHMIC_SPREAD: f64 = 30.0;
/// Arrivals are cut off at this many times what is owed, or catching up would dwarf the outage.
const TALLEST_PEAK: f64 = 4.0;

pub fn figures(plots: &Plots) -> Markup {
    if plots.series.is_empty() || plots.slice.is_zero() {
        return absent("The traffic took no time, so there is no course to show.");
    }
    let timeline = Timeline(plots);
    html! {
        @if plots.series.iter().all(|slice| slice.expected == 0 && slice.arrivals == 0) {
            (absent("No delivery was owed or made, so there is no delivery or latency to show."))
        } @else {
            (timeline.delivery())
            (timeline.arrivals())
            (timeline.latency())
        }
        (timeline.nodes_up())
    }
}

struct Timeline<'a>(&'a Plots);

impl Timeline<'_> {
    fn delivery(&self) -> Markup {
        let made = self.line("owed deliveries made", BLUE, 2, |slice| {
            (slice.expected > 0).then(|| 100.0 * slice.delivered as f64 / slice.expected as f64)
        });
        if made.steps.is_empty() {
            return absent("No delivery was owed, so there is no share of them to show.");
        }
        let caption = "The share of owed deliveries that were made, however late, by the time of \
            publishing: under 100% is a loss.";
        self.chart("Delivery", caption, ChartAxis::up_to("delivered (%)", 100.0), vec![made])
    }

    fn arrivals(&self) -> Markup {
        let rate = |count: u64| Some(count as f64 / self.0.slice.as_secs_f64());
        let layers = vec![
            self.line("owed, as published", ORANGE, 3, |slice| rate(slice.expected)),
            self.line("arrived", BLUE, 2, |slice| rate(slice.arrivals)),
        ];
        let (owed, most) = (peak(&layers[..1]), peak(&layers));
        let top = if owed > 0.0 { most.min(owed * TALLEST_PEAK) } else { most };
        let y = ChartAxis::up_to("deliveries a second", top);
        let cut = format!(" (the highest, of {} a second, is cut off)", number(most));
        let caption = format!(
            "Deliveries by the time they were made: a dip under what is owed is an outage, and a \
             peak after it is subscribers catching up{}.",
            if most > y.range().end { &cut } else { "" },
        );
        self.chart("Arrivals", &caption, y, layers)
    }

    fn latency(&self) -> Markup {
        let layers = vec![
            self.line("p99", ORANGE, 3, |slice| slice.latency_ms.p99),
            self.line("p50", BLUE, 2, |slice| slice.latency_ms.p50),
            self.line("max", INK, 1, |slice| slice.latency_ms.max),
        ];
        if layers.iter().all(|layer| layer.steps.is_empty()) {
            return absent("Nothing was delivered, so there is no latency to show.");
        }
        let values = layers.iter().flat_map(|layer| &layer.steps).map(|step| step.value);
        let least = values.filter(|value| *value > 0.0).fold(f64::INFINITY, f64::min);
        let most = peak(&layers);
        let y = if most >= least * LOGARITHMIC_SPREAD {
            let floor = 10f64.powf(least.log10().floor()).min(least / 1.5);
            ChartAxis::logarithmic("latency (ms, log scale)", floor..most * 1.5)
        } else {
            ChartAxis::up_to("latency (ms)", most)
        };
        let caption = "How long the messages published at each time took to arrive: half took \
            at most p50, and 99 in 100 at most p99.";
        self.chart("Latency", caption, y, layers)
    }

    fn nodes_up(&self) -> Markup {
        let layers = vec![self.line("nodes up", SKY, 3, |slice| Some(slice.nodes_up as f64))];
        let caption = "The line falls as nodes crash or leave, and rises as they come back.";
        self.chart("Nodes up", caption, ChartAxis::up_to("nodes", peak(&layers)).whole(), layers)
    }

    fn line(
        &self,
        name: &'static str,
        colour: RGBColor,
        width: u32,
        value: impl Fn(&TimeSlice) -> Option<f64>,
    ) -> ChartLayer {
        let step = |slice: &TimeSlice| {
            let over = slice.at.as_secs_f64()..(slice.at + self.0.slice).as_secs_f64();
            Some(ChartStep { over, value: value(slice)? })
        };
        let steps = self.0.series.iter().filter_map(step).collect();
        ChartLayer { name, colour, look: LayerStyle::Line { width }, steps }
    }

    fn chart(&self, title: &str, caption: &str, y: ChartAxis, layers: Vec<ChartLayer>) -> Markup {
        let Plots { slice, series, faults, .. } = self.0;
        let ends = series.iter().map(|it| it.at + *slice);
        let end = ends.chain(faults.iter().map(|fault| fault.at)).max().unwrap_or_default();
        let x = ChartAxis::linear("time since the traffic began (s)", 0.0..end.as_secs_f64());
        Chart { title, caption, x, y, layers, faults }.figure()
    }
}
