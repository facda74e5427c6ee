//! The picture of a topic's tree. It is written as a few long paths, because a plotting library's
//! element for each node and edge would take five times the bytes.

mod layout;

use maud::{Markup, html};

use super::{
    figure::{self, BLUE, FAINT, GREY, ORANGE, VERMILION, absent, css},
    format::{count, counted},
};
use crate::{TreeSnapshot, TreeVertex};
use layout::{RADIUS, TreeLayout};

/// More rings than this would run into each other, and are not drawn.
const MOST_RINGS: usize = 30;
const ROOT_MARK: f64 = 10.0;

/// What a node is in a tree. Each has its own shape as well as its own colour.
#[derive(Clone, Copy, PartialEq)]
enum TreeRole {
    Subscriber,
    Relay,
    Guest,
    Root,
}

impl TreeRole {
    /// From back to front.
    const ALL: [Self; 4] = [Self::Subscriber, Self::Relay, Self::Guest, Self::Root];

    fn of(vertex: &TreeVertex) -> Self {
        match vertex {
            TreeVertex { parent: None, .. } => Self::Root,
            TreeVertex { is_guest: true, .. } => Self::Guest,
            TreeVertex { is_subscriber: true, .. } => Self::Subscriber,
            TreeVertex { .. } => Self::Relay,
        }
    }

    fn key(self, vertices: &[TreeVertex]) -> Markup {
        let nodes = vertices.iter().filter(|vertex| Self::of(vertex) == self).count() as u64;
        let name = match self {
            Self::Root if vertices[0].is_subscriber => "root, which subscribes".to_owned(),
            Self::Root => "root".to_owned(),
            Self::Subscriber => counted(nodes, "subscribing member"),
            Self::Relay => counted(nodes, "relay"),
            Self::Guest => counted(nodes, "guest"),
        };
        html! { @if nodes > 0 { (figure::key(&name, self.marks([(0.0, 0.0)], 5.0))) } }
    }

    fn marks(self, points: impl IntoIterator<Item = (f64, f64)>, radius: f64) -> Markup {
        let (r, d) = (radius, 2.0 * radius);
        let (colour, shape) = match self {
            Self::Subscriber => (BLUE, format!("m-{r} 0a1 1 0 0 0 {d} 0a1 1 0 0 0-{d} 0z")),
            Self::Relay => (GREY, format!("m-{r}-{r}h{d}v{d}h-{d}z")),
            Self::Guest => (ORANGE, format!("m0-{r}l{r} {d}h-{d}z")),
            Self::Root => (VERMILION, format!("m0-{r}l{r} {r}l-{r} {r}l-{r}-{r}z")),
        };
        let marks = points.into_iter().map(|(x, y)| format!("M{x:.1} {y:.1}{shape}"));
        // A hollow relay reads as a node that only passes messages on.
        let fill = if self == Self::Relay { "#fff".to_owned() } else { css(colour) };
        let width = format!("{:.1}", radius / 4.0);
        html! {
            path d=(marks.collect::<String>()) fill=(fill) stroke=(css(colour)) stroke-width=(width) {}
        }
    }
}

pub fn figure(tree: Option<&TreeSnapshot>) -> Markup {
    let Some(TreeSnapshot { topic, vertices }) = tree else {
        return absent(
            "There is no tree to show: the run had no topic, or the first had no subscriber left.",
        );
    };
    let Some(depth) = layout::depths(vertices).into_iter().max() else {
        return absent(&format!("Topic {topic} had no tree at the end of the run."));
    };
    let drawn = layout::sample(vertices);
    let left_out = match vertices.len() - drawn.len() {
        0 => String::new(),
        left_out => format!(
            "; {} are left out, and the {} drawn are a random sample with its ways to the root",
            count(left_out as u64),
            count(drawn.len() as u64),
        ),
    };
    let caption = format!(
        "Messages flow outwards from the root, one hop to a ring, and at the end of the run the \
         tree had {} and was {} deep{left_out}.",
        counted(vertices.len() as u64, "node"),
        counted(depth as u64, "hop"),
    );
    let keys = html! { @for role in TreeRole::ALL.into_iter().rev() { (role.key(vertices)) } };
    figure::frame(&format!("The tree of topic {topic}"), keys, picture(&drawn), &caption)
}

fn picture(vertices: &[TreeVertex]) -> Markup {
    let TreeLayout { ring, depth, mark, points } = TreeLayout::of(vertices);
    let edges = vertices.iter().zip(&points).filter_map(|(vertex, (x, y))| {
        let (from_x, from_y) = points[vertex.parent?];
        Some(format!("M{from_x:.1} {from_y:.1}L{x:.1} {y:.1}"))
    });
    let points_of = |role| {
        let placed = vertices.iter().zip(&points);
        placed.filter(move |(vertex, _)| TreeRole::of(vertex) == role).map(|(_, point)| *point)
    };
    let farthest = points.iter().map(|(x, y)| x.hypot(*y)).fold(0.0, f64::max);
    let (half_width, half_height) = (RADIUS + 12.0, farthest.ceil() + 12.0);
    let view = format!("-{half_width} -{half_height} {} {}", 2.0 * half_width, 2.0 * half_height);
    // Rounding to halves keeps the numbers in the SVG short.
    let mark = (mark * 2.0).round() / 2.0;
    html! {
        svg.tree viewBox=(view) {
            @if depth <= MOST_RINGS {
                @for hops in 1..=depth {
                    circle r=(format!("{:.1}", hops as f64 * ring)) fill="none" stroke=(css(FAINT)) {}
                }
            }
            path d=(edges.collect::<String>()) stroke=(css(GREY)) stroke-width=(mark / 8.0) opacity="0.7" {}
            @for role in TreeRole::ALL {
                (role.marks(points_of(role), if role == TreeRole::Root { ROOT_MARK } else { mark }))
            }
        }
    }
}
