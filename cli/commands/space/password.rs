//! Password files. An error message never quotes their contents.

use std::{fmt::Display, fs::File, io::Read, path::PathBuf};

use rootcast_space::check_name;

use super::blocking;
use crate::{
    config::{Config, Sourced},
    failure::{Failure, printable},
};

const MAX_PASSWORD: usize = 1024;
/// Room for the longest password in UTF-16.
const MAX_FILE: u64 = 4096;

/// The command's own user and password, if it has them.
pub async fn login(config: &Config) -> Result<Option<(String, String)>, Failure> {
    match (&config.user, &config.password_file) {
        (None, None) => Ok(None),
        (Some(user), Some(file)) => {
            check_name(&user.value).map_err(|error| usage_error(user, error))?;
            Ok(Some((user.value.clone(), read(file).await?)))
        }
        (Some(user), None) => {
            Err(usage_error(user, "a user needs a password; pass --password-file"))
        }
        (None, Some(file)) => Err(usage_error(file, "a password file needs a user; pass --user")),
    }
}

/// The file may be a pipe, which can block.
pub async fn read(file: &Sourced<PathBuf>) -> Result<String, Failure> {
    let file = file.clone();
    blocking(move || {
        let refuse = |why: &dyn Display| {
            let path = file.value.display();
            usage_error(&file, format_args!("cannot read the password file {path}: {why}"))
        };
        let mut bytes = Vec::new();
        let read = File::open(&file.value).and_then(|it| it.take(MAX_FILE).read_to_end(&mut bytes));
        read.map_err(|error| refuse(&error))?;
        parse(&bytes).map_err(|why| refuse(&why))
    })
    .await
}

/// Spaces are part of a password; a byte-order mark, the ends of lines and blank lines are not.
fn parse(bytes: &[u8]) -> Result<String, String> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    let lines = Vec::from_iter(text.split(['\r', '\n']).filter(|line| !line.trim().is_empty()));
    match lines[..] {
        [] => Err("it is empty".into()),
        [line] if line.len() > MAX_PASSWORD => {
            Err(format!("a password has at most {MAX_PASSWORD} bytes"))
        }
        _ if is_malformed || text.contains('\0') => Err("it is not UTF-8 text".into()),
        [line] => Ok(line.into()),
        _ => Err("it has more than one line".into()),
    }
}

fn usage_error<T>(setting: &Sourced<T>, cause: impl Display) -> Failure {
    let origin = setting.origin.as_ref().map(|origin| format!("{origin}: ")).unwrap_or_default();
    Failure::Usage(printable(&format!("{origin}{cause}")))
}
