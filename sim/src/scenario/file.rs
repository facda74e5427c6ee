//! A scenario file, read once, and the scenarios that overrides make of it.

use std::{
    collections::BTreeMap,
    fs::File,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
};

use rootcast_text::toml_file;
use toml::{Spanned, de::DeValue};

use super::{
    error::ScenarioError,
    field::{Field, ScenarioSource, Section},
    limits,
    model::Scenario,
    overrides::Override,
    quantity::Scalar,
    read,
    tables::{LISTS, SCHEMA},
};
use crate::RttMatrix;

/// The text of a scenario file. [`scenario`](Self::scenario) parses and checks it.
#[derive(Debug)]
pub struct ScenarioFile {
    name: String,
    text: String,
    path: Option<PathBuf>,
    matrices: Mutex<BTreeMap<PathBuf, Arc<RttMatrix>>>,
}

impl ScenarioFile {
    /// Reads the file at `path`.
    pub fn read(path: &Path) -> Result<Self, ScenarioError> {
        let text = read_text(path, limits::SCENARIO_BYTES)?;
        Ok(Self { path: Some(path.to_owned()), ..Self::parse(&path.to_string_lossy(), &text)? })
    }

    /// Takes the text of a file, which errors will call `name`, and checks that it is TOML.
    pub fn parse(name: &str, text: &str) -> Result<Self, ScenarioError> {
        let source = ScenarioSource { name, text, overrides: &[] };
        toml_file::parse(text, Scalar::cannot_hold).map_err(|error| source.locate(error))?;
        Ok(Self { name: name.into(), text: text.into(), path: None, matrices: Mutex::default() })
    }

    /// The scenario with the overrides applied in order. A matrix is read only the first time that
    /// it is named, so a call that has succeeded gives the same again.
    pub fn scenario(&self, overrides: &[Override]) -> Result<Scenario, ScenarioError> {
        let source = ScenarioSource { name: &self.name, text: &self.text, overrides };
        let root = toml_file::parse(&self.text, Scalar::cannot_hold);
        let mut root = root.map_err(|error| source.locate(error))?;
        // A single `[topics]` counts as a list of one.
        for name in LISTS {
            if let Some(table) = root.get_mut(name).filter(|value| !value.get_ref().is_array()) {
                let list = DeValue::Array([table.clone()].into_iter().collect());
                *table = Spanned::new(table.span(), list);
            }
        }
        for (index, argument) in overrides.iter().enumerate() {
            let outcome = argument.apply(&mut root, source.offset_of_override(index));
            outcome.map_err(|cause| ScenarioError::new(argument.quoted(), cause))?;
        }
        let table = SCHEMA.deserialize(root).map_err(|error| source.locate(error));
        let scenario = table.and_then(|table| {
            let top = Section { source: &source, table: &table, prefix: "".into(), offset: None };
            read::scenario(&top, &|name, field| self.matrix(name, field))
        });
        scenario.map_err(|error| error.with_arguments(overrides.iter().map(Override::quoted)))
    }

    /// The files that have been read so far: this one, and its matrices.
    pub fn inputs(&self) -> Vec<PathBuf> {
        let matrices = self.matrices.lock().unwrap_or_else(PoisonError::into_inner);
        self.path.iter().chain(matrices.keys()).cloned().collect()
    }

    /// A name in the file is relative to the file's folder, and one from `--set` to the working directory.
    fn matrix(&self, name: &str, field: Field) -> Result<Arc<RttMatrix>, ScenarioError> {
        let folder = self.path.as_deref().and_then(Path::parent).filter(|_| !field.is_overridden());
        let path = folder.map_or_else(|| name.into(), |folder| folder.join(name));
        let mut matrices = self.matrices.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(matrix) = matrices.get(&path) {
            return Ok(matrix.clone());
        }
        let text = read_text(&path, limits::MATRIX_BYTES).map_err(|error| field.error(error))?;
        let matrix = Arc::new(RttMatrix::parse(&path.to_string_lossy(), &text)?);
        matrices.insert(path, matrix.clone());
        Ok(matrix)
    }
}

fn read_text(path: &Path, max_bytes: u64) -> Result<String, ScenarioError> {
    let text = File::open(path).and_then(|file| rootcast_text::read(file, max_bytes));
    text.map_err(|error| {
        ScenarioError::new(path.display(), format_args!("cannot read it: {error}"))
    })
}
