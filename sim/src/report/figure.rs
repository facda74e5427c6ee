//! What surrounds every picture: its title, legend and caption. Also the colours.

use maud::{Markup, html};
use plotters::style::RGBColor;

// The hues are Okabe and Ito's, which colour-blind readers can tell apart.
pub const BLUE: RGBColor = RGBColor(0x00, 0x72, 0xb2);
pub const SKY: RGBColor = RGBColor(0x56, 0xb4, 0xe9);
pub const ORANGE: RGBColor = RGBColor(0xe6, 0x9f, 0x00);
pub const VERMILION: RGBColor = RGBColor(0xd5, 0x5e, 0x00);
pub const INK: RGBColor = RGBColor(0x1f, 0x29, 0x33);
pub const GREY: RGBColor = RGBColor(0x61, 0x6e, 0x7c);
pub const FAINT: RGBColor = RGBColor(0xe4, 0xe7, 0xeb);

pub fn css(RGBColor(red, green, blue): RGBColor) -> String {
    format!("#{red:02x}{green:02x}{blue:02x}")
}

/// An entry of a legend. Its sample is SVG around the origin, at most 20 by 14.
pub fn key(name: &str, sample: Markup) -> Markup {
    html! { li { svg viewBox="-10 -7 20 14" aria-hidden="true" { (sample) } (name) } }
}

pub fn frame(title: &str, keys: Markup, picture: Markup, caption: &str) -> Markup {
    html! {
        figure {
            div.heading { h3 { (title) } ul.legend { (keys) } }
            div role="img" aria-label=(title) { (picture) }
            figcaption { (caption) }
        }
    }
}

/// The placeholder for a picture that has no data.
pub fn absent(why: &str) -> Markup {
    html! { p.absent { (why) } }
}
