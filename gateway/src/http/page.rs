//! The dashboard's files. They hold no data, so they need no token.

use axum::{
    http::{Uri, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
};
use include_dir::{Dir, include_dir};
use rootcast_base::excerpt;

use super::problem::Problem;

static FILES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/page");

/// Whether a path is that of the dashboard or of one of its files.
pub(crate) fn has(path: &str) -> bool {
    path == "/" || path.starts_with("/page/")
}

pub(crate) async fn index() -> Result<Response, Problem> {
    named("index.html")
}

pub(crate) async fn file(uri: Uri) -> Result<Response, Problem> {
    named(uri.path().trim_start_matches("/page/"))
}

fn named(name: &str) -> Result<Response, Problem> {
    let missing = || Problem::not_found(format_args!("the page has no file {}", excerpt(name)));
    let kind = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => return Err(missing()),
    };
    let file = FILES.get_file(name).ok_or_else(missing)?;
    Ok(([(CONTENT_TYPE, kind)], file.contents()).into_response())
}
