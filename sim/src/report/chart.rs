//! Draws a chart. All data are steps: a value that holds from one point of the x axis to another.

use std::{io, ops::Range};

use maud::{Markup, PreEscaped, html};
use plotters::{
    coord::Shift,
    prelude::*,
    style::text_anchor::{HPos, Pos, VPos},
};

use super::{
    axis::ChartAxis,
    faults::{self, FaultLabel},
    figure::{self, FAINT, GREY, INK, VERMILION, css},
};
use crate::InjectedFault;

pub struct Chart<'a> {
    pub title: &'a str,
    pub caption: &'a str,
    pub x: ChartAxis,
    pub y: ChartAxis,
    /// From back to front.
    pub layers: Vec<ChartLayer>,
    /// The faults to mark, if the x axis is in seconds of the traffic.
    pub faults: &'a [InjectedFault],
}

pub struct ChartLayer {
    pub name: &'static str,
    pub colour: RGBColor,
    pub look: LayerStyle,
    /// From left to right. A line breaks where two of them do not touch.
    pub steps: Vec<ChartStep>,
}

#[derive(Clone, Copy)]
pub enum LayerStyle {
    Line { width: u32 },
    Filled,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ChartStep {
    pub over: Range<f64>,
    pub value: f64,
}

/// The greatest value of any layer, or zero.
pub fn peak(layers: &[ChartLayer]) -> f64 {
    layers.iter().flat_map(|layer| &layer.steps).map(|step| step.value).fold(0.0, f64::max)
}

/// A screen size. Scaling one SVG would shrink its text, so each size has its own SVG, and the
/// style sheet shows the one that fits.
struct Viewport {
    class: &'static str,
    width: u32,
    height: u32,
    x_ticks: usize,
}

const VIEWPORTS: [Viewport; 2] = [
    Viewport { class: "wide", width: 920, height: 250, x_ticks: 14 },
    Viewport { class: "narrow", width: 360, height: 230, x_ticks: 6 },
];
const LEFT: u32 = 74;
const RIGHT: u32 = 26;
const ROW_HEIGHT: i32 = 17;
const BAND_OPACITY: f64 = 0.12;
/// Plotters divides this by 1.24, which gives 12.5 pixels.
const FONT: (&str, f64) = ("sans-serif", 15.5);

type DrawResult = Result<(), DrawingAreaErrorKind<io::Error>>;

impl Chart<'_> {
    pub fn figure(&self) -> Markup {
        let pictures = html! {
            @for viewport in &VIEWPORTS { div class=(viewport.class) { (PreEscaped(self.svg(viewport))) } }
        };
        figure::frame(self.title, self.keys(), pictures, self.caption)
    }

    fn keys(&self) -> Markup {
        let block = |colour, opacity: f64| {
            html! { path d="M-9-6h18v12h-18z" fill=(css(colour)) opacity=(opacity) {} }
        };
        html! {
            @for ChartLayer { name, colour, look, .. } in &self.layers {
                (figure::key(name, match look {
                    LayerStyle::Line { width } => html! { path d="M-9 0h18" stroke=(css(*colour)) stroke-width=(width + 1) {} },
                    LayerStyle::Filled => block(*colour, 1.0),
                }))
            }
            @if !self.faults.is_empty() {
                (figure::key("fault", html! {
                    (block(VERMILION, BAND_OPACITY))
                    path d="M-9-6v12" stroke=(css(VERMILION)) {}
                }))
            }
        }
    }

    fn svg(&self, viewport: &Viewport) -> String {
        let plot = LEFT as i32..(viewport.width - RIGHT) as i32;
        let pixel = |seconds| self.x.map(&seconds, (plot.start, plot.end - 1));
        let labels = faults::labels(self.faults, pixel, viewport.width as i32);
        let rows = labels.iter().map(|label| label.row + 1).max().unwrap_or(0);
        let top = 8 + rows as u32 * ROW_HEIGHT as u32;

        let mut svg = String::new();
        let size = (viewport.width, viewport.height + top);
        let area = SVGBackend::with_string(&mut svg, size).into_drawing_area();
        self.draw(&area, viewport, top)
            .and_then(|()| draw_labels(&area, &labels, top as i32))
            .expect("drawing into a string does no I/O");
        // This closes the element.
        drop(area);
        svg
    }

    fn draw(
        &self,
        area: &DrawingArea<SVGBackend, Shift>,
        viewport: &Viewport,
        top: u32,
    ) -> DrawResult {
        let mut chart = ChartBuilder::on(area)
            .margin_top(top)
            .margin_right(RIGHT)
            .x_label_area_size(44)
            .y_label_area_size(LEFT)
            .build_cartesian_2d(self.x.clone(), self.y.clone())?;
        chart
            .configure_mesh()
            .disable_x_mesh()
            .x_labels(viewport.x_ticks)
            .y_labels(7)
            .x_desc(self.x.label)
            .y_desc(self.y.label)
            .set_all_tick_mark_size(4)
            .bold_line_style(FAINT)
            .axis_style(GREY)
            .label_style(FONT.into_font().color(&GREY))
            .axis_desc_style(FONT.into_font().color(&INK))
            .draw()?;

        let plot = chart.plotting_area();
        let Range { start: floor, end: ceiling } = self.y.range();
        for band in faults::bands(self.faults) {
            let corners = [(band.start, ceiling), (band.end, floor)];
            plot.draw(&Rectangle::new(corners, VERMILION.mix(BAND_OPACITY).filled()))?;
        }
        for at in self.faults.iter().map(|fault| fault.at.as_secs_f64()) {
            plot.draw(&PathElement::new([(at, floor), (at, ceiling)], VERMILION))?;
        }
        for ChartLayer { colour, look, steps, .. } in &self.layers {
            for run in steps.chunk_by(|left, right| left.over.end == right.over.start) {
                let mut outline = outline(run);
                match *look {
                    LayerStyle::Line { width } => {
                        plot.draw(&PathElement::new(outline, colour.stroke_width(width)))?;
                    }
                    LayerStyle::Filled => {
                        let ends = [run[run.len() - 1].over.end, run[0].over.start];
                        outline.extend(ends.map(|x| (x, floor)));
                        plot.draw(&Polygon::new(outline, colour.filled()))?;
                    }
                }
            }
        }
        Ok(())
    }
}

/// The corners along the top of steps that touch.
fn outline(run: &[ChartStep]) -> Vec<(f64, f64)> {
    let levels = run.chunk_by(|left, right| left.value == right.value);
    let ends = |level: &[ChartStep]| {
        [level[0].over.start, level[level.len() - 1].over.end].map(|x| (x, level[0].value))
    };
    levels.flat_map(ends).collect()
}

fn draw_labels(
    area: &DrawingArea<SVGBackend, Shift>,
    labels: &[FaultLabel],
    plot_top: i32,
) -> DrawResult {
    let top = |label: &FaultLabel| plot_top - (label.row as i32 + 1) * ROW_HEIGHT;
    for label in labels {
        area.draw(&PathElement::new([(label.at, top(label)), (label.at, plot_top)], VERMILION))?;
    }
    for label in labels {
        // A white background hides the lines of higher labels behind the text.
        let Range { start, end } = label.room;
        area.draw(&Rectangle::new([(start, top(label)), (end, top(label) + 14)], WHITE.filled()))?;
        let (x, side) = if start > label.at { (start, HPos::Left) } else { (end, HPos::Right) };
        let style = FONT.into_font().color(&INK).pos(Pos::new(side, VPos::Center));
        area.draw_text(&label.text, &style, (x, top(label) + 7))?;
    }
    Ok(())
}
