//! Progress bars. One shows only if standard error is a terminal, and is wiped when it is dropped.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

pub fn progress_bar(length: u64, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).unwrap_or(ProgressStyle::default_bar());
    ProgressBar::new(length).with_style(style).with_finish(ProgressFinish::AndClear)
}
