//! Password files. An error message never quotes their contents.

use std::{fmt::Display, fs::File, path::PathBuf};

use rootcast_space::check_name;

use crate::{
    config::{Config, Sourced},
    failure::{Failure, printable},
    input::blocking,
};

const MAX_PASSWORD: usize = 1024;
/// Room for the longest password in UTF-16, and for blank lines around it.
const MAX_FILE: u64 = 1 << 20;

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
        let text = File::open(&file.value).and_then(|it| rootcast_text::read(it, MAX_FILE));
        parse(&text.map_err(|error| refuse(&error))?).map_err(|why| refuse(&why))
    })
    .await
}

/// Spaces are part of a password. Line ends and blank lines are not.
fn parse(text: &str) -> Result<String, String> {
    let lines = Vec::from_iter(text.split(['\r', '\n']).filter(|line| !line.trim().is_empty()));
    match lines[..] {
        [] => Err("it is empty".into()),
        [line] if line.len() > MAX_PASSWORD => {
            Err(format!("a password has at most {MAX_PASSWORD} bytes"))
        }
        [line] => Ok(line.into()),
        _ => Err("it has more than one line".into()),
    }
}

fn usage_error<T>(setting: &Sourced<T>, cause: impl Display) -> Failure {
    let origin = setting.origin.as_ref().map(|origin| format!("{origin}: ")).unwrap_or_default();
    Failure::Usage(printable(&format!("{origin}{cause}")))
}
