//! Scenarios, and the files that describe them.
//!
//! [`ScenarioFile`] parses the TOML and applies the overrides, serde fills `tables`, and `read`
//! checks each value and makes the [`Scenario`].

mod error;
mod field;
mod file;
mod limits;
mod matrix;
mod model;
mod overrides;
mod quantity;
mod read;
mod tables;
#[cfg(test)]
mod tests;

pub use error::ScenarioError;
pub use file::ScenarioFile;
pub use model::{FaultKind, FaultSpec, MixedWorkload, OnOffTimes, Scenario, TopicSpec};
pub use overrides::Override;
pub use quantity::Scalar;
