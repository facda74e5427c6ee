//! A cluster's secret as text and in a file. Only [`Secret::reveal`] ever shows one.

use std::{
    fmt,
    fs::File,
    path::{Path, PathBuf},
    str::FromStr,
};

use super::{identity::random, text_file};
use crate::Error;

/// An old secret and the new one that replaces it.
pub(crate) const MAX_SECRETS: usize = 2;

/// What a node must hold to be let into a cluster: 256 random bits, written as 64 hexadecimal digits.
///
/// `Debug` hides it, and comparison takes constant time.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(blake3::Hash);

impl Secret {
    /// Draws a new secret. It fails only if the system gives no random numbers.
    pub fn generate() -> Result<Self, Error> {
        random::<32>().map(|bytes| Self(bytes.into()))
    }

    /// The secret as text, for a secret file or for [`parse`](str::parse).
    pub fn reveal(&self) -> String {
        self.0.to_hex().to_string()
    }

    pub(crate) fn keyed_hash(&self, input: &[u8]) -> blake3::Hash {
        blake3::keyed_hash(self.0.as_bytes(), input)
    }

    /// The one or two secrets in a file. It blocks.
    pub fn read_file(path: impl AsRef<Path>) -> Result<Vec<Self>, Error> {
        let path = path.as_ref();
        let bad = |reason| Error::bad_file(path, reason);
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_secret = |digits: &str| digits.len() >= 2 * blake3::OUT_LEN;
        let has_secret = name.split(|letter: char| !letter.is_ascii_hexdigit()).any(is_secret);
        let file = File::open(path).map_err(|error| match has_secret {
            true => Error::BadFile {
                path: "(not shown)".into(),
                reason: "a secret was given in place of the name of a secret file".into(),
            },
            false => bad(error.to_string()),
        })?;
        let parse = |(number, line): &(usize, &str)| {
            line.parse().map_err(|error| bad(format!("line {number}: {error}")))
        };
        let text = rootcast_text::read(file, text_file::MAX_BYTES);
        let text = text.map_err(|error| bad(error.to_string()))?;
        let lines = text_file::lines(&text).map_err(bad)?;
        let secrets = lines.iter().map(parse).collect::<Result<Vec<_>, _>>()?;
        match secrets.len() {
            ..=MAX_SECRETS => Ok(secrets),
            count => Err(bad(format!("it has {count} secrets, and a node holds at most two"))),
        }
    }
}

/// Those given and those in the files, each once. It blocks if there are files.
pub(crate) fn gather_secrets(
    mut given: Vec<Secret>,
    files: &[PathBuf],
) -> Result<Vec<Secret>, Error> {
    for path in files {
        given.extend(Secret::read_file(path)?);
    }
    let mut secrets = Vec::new();
    for secret in given {
        if !secrets.contains(&secret) {
            secrets.push(secret);
        }
    }
    match secrets.len() {
        ..=MAX_SECRETS => Ok(secrets),
        count => Err(Error::BadSettings {
            names: vec!["secret"],
            reason: format!("{count} different secrets were given, and a node holds at most two"),
        }),
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}

impl FromStr for Secret {
    type Err = ParseSecretError;

    /// Takes either letter case, and ignores white space around the digits.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        // The library's own error would quote a character.
        blake3::Hash::from_hex(text).map(Self).map_err(|_| {
            ParseSecretError(match text.chars().position(|digit| !digit.is_ascii_hexdigit()) {
                Some(index) => SecretFormatError::Character(index + 1),
                None => SecretFormatError::Length(text.len()),
            })
        })
    }
}

/// The text is not a [`Secret`]. The error does not repeat any of it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a secret is 64 hexadecimal digits, as `rootcast secret` prints, but {0}")]
pub struct ParseSecretError(SecretFormatError);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
enum SecretFormatError {
    #[error("character {0} is not one")]
    Character(usize),
    #[error("this has {0}")]
    Length(usize),
}
