//! The axes of a chart. Whatever the data, an axis has a length and a few round ticks.

use std::ops::Range;

use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, Ranged, ValueFormatter};

use super::format::{count, trimmed};

#[derive(Clone, Debug)]
pub struct ChartAxis {
    /// What it measures, and in what unit.
    pub label: &'static str,
    span: Range<f64>,
    scale: AxisScale,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum AxisScale {
    Linear,
    /// Linear, with ticks at whole numbers only.
    Whole,
    Logarithmic,
}

impl ChartAxis {
    pub fn linear(label: &'static str, span: Range<f64>) -> Self {
        let span = if span.is_empty() { span.start..span.start + 1.0 } else { span };
        Self { label, span, scale: AxisScale::Linear }
    }

    /// From zero to a little over `most`, so that no line runs along the edge.
    pub fn up_to(label: &'static str, most: f64) -> Self {
        Self::linear(label, 0.0..most * 1.06)
    }

    /// For a span of positive numbers that is not empty.
    pub fn logarithmic(label: &'static str, span: Range<f64>) -> Self {
        Self { label, span, scale: AxisScale::Logarithmic }
    }

    /// The same axis, with ticks at whole numbers only.
    pub fn whole(self) -> Self {
        Self { scale: AxisScale::Whole, ..self }
    }
}

impl Ranged for ChartAxis {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, (first, last): (i32, i32)) -> i32 {
        let Range { start, end } = self.span;
        let value = value.clamp(start, end);
        let share = match self.scale {
            AxisScale::Linear | AxisScale::Whole => (value - start) / (end - start),
            AxisScale::Logarithmic => (value / start).log(end / start),
        };
        first + (share * f64::from(last - first)).round() as i32
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        if hint.weight().allow_light_points() {
            return Vec::new();
        }
        let Range { start, end } = self.span;
        let most = hint.max_num_points().max(1);
        if self.scale == AxisScale::Logarithmic {
            let powers = start.log10().ceil() as i32..=end.log10().floor() as i32;
            let stride = powers.clone().count().div_ceil(most).max(1);
            return powers.step_by(stride).map(|power| 10f64.powi(power)).collect();
        }
        let least = (end - start) / most as f64;
        let least = if self.scale == AxisScale::Whole { least.max(1.0) } else { least };
        let decade = 10f64.powf(least.log10().floor());
        let factor = [1.0, 2.0, 5.0].into_iter().find(|factor| factor * decade >= least);
        let step = factor.unwrap_or(10.0) * decade;
        let ticks = (start / step).ceil() as i64..=(end / step).floor() as i64;
        ticks.take(most + 1).map(|tick| tick as f64 * step).collect()
    }

    fn range(&self) -> Range<f64> {
        self.span.clone()
    }
}

impl ValueFormatter<f64> for ChartAxis {
    fn format(value: &f64) -> String {
        match *value {
            1e9.. => format!("{}G", trimmed(value / 1e9, 3)),
            1e6.. => format!("{}M", trimmed(value / 1e6, 3)),
            1e3.. => count(value.round() as u64),
            _ => trimmed(*value, 6),
        }
    }
}
