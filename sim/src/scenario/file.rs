//! A scenario file, read once, and the scenarios that overrides make of it.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
};

use super::{
    Override, RttMatrix, Scenario,
    document::{ScenarioDocument, TomlValue, ValueOrigin},
    error::{ScenarioError, read_text},
    keys, limits, read,
    section::TableReader,
};

/// A file that is TOML. [`scenario`](Self::scenario) finds out whether it is a scenario too.
#[derive(Debug)]
pub struct ScenarioFile {
    document: ScenarioDocument,
    path: Option<PathBuf>,
    matrices: Mutex<BTreeMap<PathBuf, Arc<RttMatrix>>>,
}

impl ScenarioFile {
    /// Reads the file at `path`.
    pub fn read(path: &Path) -> Result<Self, ScenarioError> {
        let text = read_text(path, limits::SCENARIO_BYTES)?;
        Ok(Self { path: Some(path.to_owned()), ..Self::parse(&path.to_string_lossy(), &text)? })
    }

    /// Takes the text of a file, which errors will call `name`.
    pub fn parse(name: &str, text: &str) -> Result<Self, ScenarioError> {
        Ok(Self {
            document: ScenarioDocument::parse(name, text)?,
            path: None,
            matrices: Mutex::default(),
        })
    }

    /// The scenario with the overrides applied in order. A matrix is read only the first time that
    /// it is named, so a call that has succeeded gives the same again.
    pub fn scenario(&self, overrides: &[Override]) -> Result<Scenario, ScenarioError> {
        let mut root = self.document.root.clone();
        if let TomlValue::Table(table) = &mut root.value {
            overrides.iter().try_for_each(|it| it.apply(table))?;
        }
        let top = TableReader::open(&self.document, &root, &keys::TOP, String::new());
        top.and_then(|top| read::scenario(&top, &|name, origin| self.matrix(name, origin)))
            .map_err(|error| error.given(overrides))
    }

    /// The files that have been read so far: this one, and its matrices.
    pub fn inputs(&self) -> Vec<PathBuf> {
        let matrices = self.matrices.lock().unwrap_or_else(PoisonError::into_inner);
        self.path.iter().chain(matrices.keys()).cloned().collect()
    }

    fn matrix(&self, name: &str, origin: &ValueOrigin) -> Result<Arc<RttMatrix>, ScenarioError> {
        let path = match (origin, self.path.as_deref().and_then(Path::parent)) {
            (ValueOrigin::Offset(_), Some(folder)) => folder.join(name),
            _ => PathBuf::from(name),
        };
        let mut matrices = self.matrices.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(matrix) = matrices.get(&path) {
            return Ok(matrix.clone());
        }
        let text = read_text(&path, limits::MATRIX_BYTES).map_err(|error| {
            ScenarioError::new(
                self.document.location(origin),
                format_args!("network.rtt_matrix {error}"),
            )
        })?;
        let matrix = Arc::new(RttMatrix::parse(&path.to_string_lossy(), &text)?);
        matrices.insert(path, matrix.clone());
        Ok(matrix)
    }
}
