//! A scenario file, read once, and the scenarios that overrides make of it.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
};

use super::{
    Matrix, Override, Scenario,
    document::{Document, Origin, Value},
    keys, limits,
    mistake::{Mistake, read_text},
    read,
    section::Section,
};

/// A file that is TOML. [`scenario`](Self::scenario) finds out whether it is a scenario too.
#[derive(Debug)]
pub struct ScenarioFile {
    document: Document,
    path: Option<PathBuf>,
    matrices: Mutex<BTreeMap<PathBuf, Arc<Matrix>>>,
}

impl ScenarioFile {
    /// Reads the file at `path`.
    pub fn read(path: &Path) -> Result<Self, Mistake> {
        let text = read_text(path, limits::SCENARIO_BYTES)?;
        Ok(Self { path: Some(path.to_owned()), ..Self::parse(&path.to_string_lossy(), &text)? })
    }

    /// Takes the text of a file, which mistakes will call `name`.
    pub fn parse(name: &str, text: &str) -> Result<Self, Mistake> {
        Ok(Self { document: Document::parse(name, text)?, path: None, matrices: Mutex::default() })
    }

    /// The scenario with the overrides applied in order. A matrix is read only the first time that
    /// it is named, so a call that has succeeded gives the same again.
    pub fn scenario(&self, overrides: &[Override]) -> Result<Scenario, Mistake> {
        let mut root = self.document.root.clone();
        if let Value::Table(table) = &mut root.value {
            overrides.iter().try_for_each(|it| it.apply(table))?;
        }
        let top = Section::open(&self.document, &root, &keys::TOP, String::new());
        top.and_then(|top| read::scenario(&top, &|name, origin| self.matrix(name, origin)))
            .map_err(|mistake| mistake.given(overrides))
    }

    /// The files that have been read so far: this one, and its matrices.
    pub fn inputs(&self) -> Vec<PathBuf> {
        let matrices = self.matrices.lock().unwrap_or_else(PoisonError::into_inner);
        self.path.iter().chain(matrices.keys()).cloned().collect()
    }

    fn matrix(&self, name: &str, origin: &Origin) -> Result<Arc<Matrix>, Mistake> {
        let path = match (origin, self.path.as_deref().and_then(Path::parent)) {
            (Origin::Offset(_), Some(folder)) => folder.join(name),
            _ => PathBuf::from(name),
        };
        let mut matrices = self.matrices.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(matrix) = matrices.get(&path) {
            return Ok(matrix.clone());
        }
        let text = read_text(&path, limits::MATRIX_BYTES).map_err(|mistake| {
            Mistake::new(self.document.place(origin), format_args!("network.rtt_matrix {mistake}"))
        })?;
        let matrix = Arc::new(Matrix::parse(&path.to_string_lossy(), &text)?);
        matrices.insert(path, matrix.clone());
        Ok(matrix)
    }
}
