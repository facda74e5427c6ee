//! What is wrong with a scenario or a matrix, and where.

use std::fmt::Display;

/// One line that names the location and the cause.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ScenarioError(String);

impl ScenarioError {
    pub(super) fn new(location: impl Display, cause: impl Display) -> Self {
        Self(format!("{location}: {cause}").replace(char::is_control, " "))
    }

    /// Adds the `--set` arguments that the error does not name yet, since a line of the file may be
    /// wrong only because of them.
    pub(super) fn with_arguments(self, arguments: impl Iterator<Item = String>) -> Self {
        match Vec::from_iter(arguments.filter(|it| !self.0.contains(it))).join(" ") {
            others if others.is_empty() => self,
            others => Self(format!("{self} (with {others})")),
        }
    }
}
