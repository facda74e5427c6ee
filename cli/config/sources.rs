//! Takes each key from its flag, or else from its environment variable, or else from the config file.

use std::{env, ffi::OsString, path::PathBuf};

use rootcast_base::excerpt;

use super::values::{FileSource, List, Parser, Sourced, Text};
use crate::failure::Failure;

/// Chooses among a flag, a variable and a value in this file.
pub struct Sources<'a>(pub &'a FileSource);

impl Sources<'_> {
    pub fn text(
        &self,
        key: &str,
        flag: Option<&str>,
        in_file: &Option<Text>,
    ) -> Option<Sourced<String>> {
        flag.map(|text| Sourced::flag(text.into())).or_else(|| self.texts(key, in_file).next())
    }

    pub fn path(
        &self,
        key: &str,
        flag: Option<PathBuf>,
        in_file: &Option<Text>,
    ) -> Option<Sourced<PathBuf>> {
        let in_file = in_file.as_ref().map(|text| self.0.sourced(key, text, self.0.resolve(text)));
        flag.map(Sourced::flag).or(variable(key).map(|it| it.map(PathBuf::from))).or(in_file)
    }

    /// A bad value is an error even if a stronger source overrides it.
    pub fn parsed<T>(
        &self,
        key: &str,
        flag: Option<T>,
        in_file: &Option<Text>,
        parser: Parser<T>,
    ) -> Result<Option<T>, Failure> {
        self.texts(key, in_file).try_fold(flag, |stronger, Sourced { value, origin }| {
            let parsed = parser(&value).map_err(|why| {
                let origin = origin.unwrap_or_default();
                Failure::Usage(format!("{origin}: invalid value \"{}\": {why}", excerpt(&value)))
            })?;
            Ok(stronger.or(Some(parsed)))
        })
    }

    /// The strongest source gives the whole list, and each of its values may have commas.
    pub fn join(&self, flags: &[String], in_file: &List) -> Vec<Sourced<String>> {
        if !flags.is_empty() {
            return flags.iter().map(|address| Sourced::flag(address.trim().into())).collect();
        }
        let lists = match text_variable("join") {
            Some(list) => vec![list],
            None => in_file.0.iter().map(|text| self.in_file("join", text)).collect(),
        };
        let split = lists.iter().flat_map(|Sourced { value, origin }| {
            let addresses = value.split(',').map(str::trim).filter(|it| !it.is_empty());
            addresses.map(|address| Sourced { value: address.into(), origin: origin.clone() })
        });
        split.collect()
    }

    /// What the variable and the file give, the stronger first.
    fn texts(&self, key: &str, in_file: &Option<Text>) -> impl Iterator<Item = Sourced<String>> {
        text_variable(key).into_iter().chain(in_file.as_ref().map(|text| self.in_file(key, text)))
    }

    fn in_file(&self, key: &str, text: &Text) -> Sourced<String> {
        self.0.sourced(key, text, text.get_ref().0.trim().into())
    }
}

fn text_variable(key: &str) -> Option<Sourced<String>> {
    variable(key).map(|it| it.map(|value| value.to_string_lossy().trim().into()))
}

/// An empty variable counts as unset, because deployment templates leave them empty. White space
/// around a value is dropped, such as the CR from a file of variables that was saved on Windows.
pub fn variable(key: &str) -> Option<Sourced<OsString>> {
    let name = variable_name(key);
    let value = env::var_os(&name)?;
    let value = value.to_str().map(|text| text.trim().into()).unwrap_or(value);
    (!value.is_empty()).then_some(Sourced { value, origin: Some(name) })
}

pub fn variable_name(key: &str) -> String {
    format!("ROOTCAST_{}", key.to_uppercase())
}
