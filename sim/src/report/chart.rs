//! Draws a chart. All data are steps: a value that holds from one point of the x axis to another.

use std::{io, ops::Range};

use maud::{Markup, PreEscaped, html};
use plotters::{
    coord::Shift,
    prelude::*,
    style::text_anchor::{HPos, Pos, VPos},
};

use super::{
    axis::Axis,
    faults::{self, Label},
    figure::{self, FAINT, GREY, INK, VERMILION, css},
};
use crate::Struck;

pub struct Chart<'a> {
    pub title: &'a str,
    pub caption: &'a str,
    pub x: Axis,
    pub y: Axis,
    /// From back to front.
    pub layers: Vec<Layer>,
    /// The faults to mark, if the x axis is in seconds of the traffic.
    pub faults: &'a [Struck],
}

pub struct Layer {
    pub name: &'static str,
    pub colour: RGBColor,
    pub look: Look,
    /// From left to right. A line breaks where two of them do not touch.
    pub steps: Vec<Step>,
}

#[derive(Clone, Copy)]
pub enum Look {
    Line { width: u32 },
    Filled,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub over: Range<f64>,
    pub value: f64,
}

/// The greatest value of any layer, or zero.
pub fn peak(layers: &[Layer]) -> f64 {
    layers.iter().flat_map(|layer| &layer.steps).map(|step| step.value).fold(0.0, f64::max)
}

/// A size of screen. Text would shrink with a picture, so each has its own, and the style sheet
/// shows one.
struct Screen {
    class: &'static str,
    width: u32,
    height: u32,
    x_ticks: usize,
}

const SCREENS: [Screen; 2] = [
    Screen { class: "wide", width: 920, height: 250, x_ticks: 14 },
    Screen { class: "narrow", width: 360, height: 230, x_ticks: 6 },
];
const LEFT: u32 = 74;
const RIGHT: u32 = 26;
const LANE: i32 = 17;
const BAND_OPACITY: f64 = 0.12;
/// Plotters divides this by 1.24, which gives 12.5 pixels.
const FONT: (&str, f64) = ("sans-serif", 15.5);

type Drawn = Result<(), DrawingAreaErrorKind<io::Error>>;

impl Chart<'_> {
    pub fn figure(&self) -> Markup {
        let pictures = html! {
            @for screen in &SCREENS { div class=(screen.class) { (PreEscaped(self.svg(screen))) } }
        };
        figure::frame(self.title, self.keys(), pictures, self.caption)
    }

    fn keys(&self) -> Markup {
        let block = |colour, opacity: f64| {
            html! { path d="M-9-6h18v12h-18z" fill=(css(colour)) opacity=(opacity) {} }
        };
        html! {
            @for Layer { name, colour, look, .. } in &self.layers {
                (figure::key(name, match look {
                    Look::Line { width } => html! { path d="M-9 0h18" stroke=(css(*colour)) stroke-width=(width + 1) {} },
                    Look::Filled => block(*colour, 1.0),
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

    fn svg(&self, screen: &Screen) -> String {
        let plot = LEFT as i32..(screen.width - RIGHT) as i32;
        let pixel = |seconds| self.x.map(&seconds, (plot.start, plot.end - 1));
        let labels = faults::labels(self.faults, pixel, screen.width as i32);
        let lanes = labels.iter().map(|label| label.lane + 1).max().unwrap_or(0);
        let top = 8 + lanes as u32 * LANE as u32;

        let mut svg = String::new();
        let size = (screen.width, screen.height + top);
        let area = SVGBackend::with_string(&mut svg, size).into_drawing_area();
        self.draw(&area, screen, top)
            .and_then(|()| draw_labels(&area, &labels, top as i32))
            .expect("drawing into a string does no I/O");
        // This closes the element.
        drop(area);
        svg
    }

    fn draw(&self, area: &DrawingArea<SVGBackend, Shift>, screen: &Screen, top: u32) -> Drawn {
        let mut chart = ChartBuilder::on(area)
            .margin_top(top)
            .margin_right(RIGHT)
            .x_label_area_size(44)
            .y_label_area_size(LEFT)
            .build_cartesian_2d(self.x.clone(), self.y.clone())?;
        chart
            .configure_mesh()
            .disable_x_mesh()
            .x_labels(screen.x_ticks)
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
        for Layer { colour, look, steps, .. } in &self.layers {
            for run in steps.chunk_by(|left, right| left.over.end == right.over.start) {
                let mut outline = outline(run);
                match *look {
                    Look::Line { width } => {
                        plot.draw(&PathElement::new(outline, colour.stroke_width(width)))?;
                    }
                    Look::Filled => {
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
fn outline(run: &[Step]) -> Vec<(f64, f64)> {
    let levels = run.chunk_by(|left, right| left.value == right.value);
    let ends = |level: &[Step]| {
        [level[0].over.start, level[level.len() - 1].over.end].map(|x| (x, level[0].value))
    };
    levels.flat_map(ends).collect()
}

fn draw_labels(area: &DrawingArea<SVGBackend, Shift>, labels: &[Label], plot_top: i32) -> Drawn {
    let top = |label: &Label| plot_top - (label.lane as i32 + 1) * LANE;
    for label in labels {
        area.draw(&PathElement::new([(label.at, top(label)), (label.at, plot_top)], VERMILION))?;
    }
    for label in labels {
        // A stem from a higher lane passes behind the text.
        let Range { start, end } = label.room;
        area.draw(&Rectangle::new([(start, top(label)), (end, top(label) + 14)], WHITE.filled()))?;
        let (x, side) = if start > label.at { (start, HPos::Left) } else { (end, HPos::Right) };
        let style = FONT.into_font().color(&INK).pos(Pos::new(side, VPos::Center));
        area.draw_text(&label.text, &style, (x, top(label) + 7))?;
    }
    Ok(())
}
