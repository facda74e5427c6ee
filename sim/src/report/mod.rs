//! A run as one HTML page, and its time series as CSV.
//!
//! The page needs no network and no script, and the same run gives the same bytes.

mod axis;
mod chart;
mod faults;
mod figure;
mod format;
mod hops;
mod load;
mod overview;
mod series;
#[cfg(test)]
mod tests;
mod timeline;
mod tree;

use maud::{DOCTYPE, PreEscaped, html};

use crate::{Plots, RunSummary, Scenario};
pub use series::write_series;

/// The page for a run. The title and the violations are shown as text, whatever they hold.
pub fn report(title: &str, scenario: &Scenario, summary: &RunSummary, plots: &Plots) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · rootcast simulation" }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                header {
                    p.kicker { "rootcast simulation · seed " (summary.seed) }
                    h1 { (title) }
                    p { (overview::setting(scenario)) }
                }
                (overview::verdict(summary))
                (overview::headlines(summary))
                section { h2 { "Over time" } (faults::list(&plots.faults)) (timeline::figures(plots)) }
                section { h2 { "Routing" } (hops::figure(&plots.hops)) }
                section { h2 { "Load" } (load::figure(&plots.loads)) }
                section { h2 { "Tree" } (tree::figure(plots.tree.as_ref())) }
                footer { "Digest of the run: " code { (summary.digest) } }
            }
        }
    };
    page.into_string()
}
