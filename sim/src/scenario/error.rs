//! What is wrong with a scenario or a matrix, and where.

use std::{fmt::Display, fs::File, io::Read, path::Path};

use bytesize::ByteSize;
use rootcast_engine::excerpt;

use super::Override;

/// One line that names the location and the cause.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ScenarioError(String);

impl ScenarioError {
    pub(super) fn new(location: impl Display, cause: impl Display) -> Self {
        Self(format!("{location}: {cause}").replace(char::is_control, " "))
    }

    /// Names the overrides too, since a line of the file may be wrong only because of them.
    pub(super) fn given(self, overrides: &[Override]) -> Self {
        let arguments = overrides.iter().map(Override::quoted);
        let others: Vec<_> = arguments.filter(|it| !self.0.contains(it)).collect();
        if others.is_empty() {
            return self;
        }
        Self(format!("{self} (with {})", others.join(" ").replace(char::is_control, " ")))
    }
}

/// What to write in place of `wrong`: the nearest of `right` if one is near, or else all of them.
pub(super) fn advice(wrong: &str, right: &[&str]) -> String {
    let wrong = excerpt(wrong).to_string().to_lowercase();
    let likeness = right.iter().map(|name| (strsim::jaro(&wrong, name), name));
    match likeness.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((0.8.., name)) => format!("did you mean {name}?"),
        _ => format!("use one of {}", right.join(", ")),
    }
}

/// The number of the line that the byte at `offset` is on.
pub(super) fn line_at(text: &[u8], offset: usize) -> usize {
    1 + text.iter().take(offset).filter(|&&byte| byte == b'\n').count()
}

/// Reads no more than the limit allows, so an endless file is refused too.
pub(super) fn read_text(path: &Path, limit: u64) -> Result<String, ScenarioError> {
    let (name, mut bytes) = (path.display(), Vec::new());
    File::open(path)
        .and_then(|file| file.take(limit + 1).read_to_end(&mut bytes))
        .map_err(|error| ScenarioError::new(&name, format_args!("cannot read it: {error}")))?;
    if bytes.len() as u64 > limit {
        return Err(ScenarioError::new(
            name,
            format_args!("is past the limit of {}", ByteSize(limit)),
        ));
    }
    String::from_utf8(bytes).map_err(|error| {
        let line = line_at(error.as_bytes(), error.utf8_error().valid_up_to());
        let cause = "is not UTF-8; save the file as UTF-8, not as UTF-16 or in a code page";
        ScenarioError::new(format_args!("{name}:{line}"), cause)
    })
}
