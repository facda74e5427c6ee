//! A node's key on disk: PKCS#8 in PEM, as OpenSSL has it. A file that exists is never written to.

use std::{
    fs::{self, File, TryLockError},
    io::{self, ErrorKind, Write},
    path::Path,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use rustls::pki_types::{PrivateKeyDer, pem::PemObject};

use super::{NodeIdentity, identity::new_pkcs8, text_file};
use crate::{Error, NodeId};

/// While this lives, no other node on the host can use the file.
pub(crate) struct KeyFile(File);

impl KeyFile {
    /// Reads and locks the file, after making it if there is none. It blocks.
    pub(crate) fn open(path: &Path) -> Result<(NodeIdentity, Self), Error> {
        let bad = |reason| Error::bad_file(path, reason);
        if path.to_string_lossy().contains("PRIVATE KEY-----") {
            let reason = "a key was given in place of the name of a key file".into();
            return Err(Error::bad_file(Path::new("(not shown)"), reason));
        }
        match fs::metadata(path) {
            Ok(found) if found.is_file() => {}
            Ok(found) if found.is_dir() => return Err(bad("it is a folder".into())),
            Ok(_) => return Err(bad("it is not a regular file".into())),
            Err(error) if error.kind() == ErrorKind::NotFound => {
                // The whole error would name the temporary file, which is gone.
                create(path, &new_pkcs8()?).map_err(|error| match error.kind() {
                    ErrorKind::NotFound => {
                        bad("it cannot be created: its folder is missing".into())
                    }
                    kind => bad(format!("it cannot be created: {kind}")),
                })?;
            }
            Err(error) => return Err(bad(error.to_string())),
        }
        let file = File::open(path).map_err(|error| bad(error.to_string()))?;
        let identity = read(&file).map_err(|reason| {
            bad(format!("{reason}; restore the key file, or remove it to get a new id"))
        })?;
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => {
                let evidence = format!("it holds the lock on {}", path.display());
                return Err(Error::KeyInUse { id: NodeId(identity.id()), evidence });
            }
            // Some network file systems have no locks. Peers still notice a second node.
            Err(TryLockError::Error(error)) => {
                tracing::warn!(path = %path.display(), %error, "cannot lock the key file");
            }
        }
        Ok((identity, Self(file)))
    }
}

impl Drop for KeyFile {
    /// Closing would not do: a child process shares the lock between its fork and its exec.
    fn drop(&mut self) {
        self.0.unlock().ok();
    }
}

fn read(file: &File) -> Result<NodeIdentity, String> {
    let text = rootcast_text::read_pem(file, text_file::MAX_BYTES).map_err(|it| it.to_string())?;
    let lines = text_file::lines(&text)?.into_iter().map(|(_, line)| line);
    let text = Vec::from_iter(lines).join("\n");
    if text.contains("ENCRYPTED") {
        return Err("the key is encrypted".into());
    }
    // The library's own errors may quote the file.
    let key = PrivateKeyDer::from_pem_slice(text.as_bytes());
    let key = key.map_err(|_| "it holds no whole PEM block labelled PRIVATE KEY")?;
    let identity = NodeIdentity::from_pkcs8(key.secret_der());
    identity.ok_or_else(|| "the key is damaged, or is not an Ed25519 key".into())
}

/// The file appears whole or not at all, with mode 0600. If another has appeared, that one is kept.
fn create(path: &Path, document: &[u8]) -> io::Result<()> {
    let folder = path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
    let mut temp_file = tempfile::NamedTempFile::new_in(folder)?;
    // The document fills exactly one line of PEM.
    let body = BASE64_STANDARD.encode(document);
    write!(temp_file, "-----BEGIN PRIVATE KEY-----\n{body}\n-----END PRIVATE KEY-----\n")?;
    temp_file.as_file().sync_all()?;
    match temp_file.persist_noclobber(path) {
        Err(failure) if failure.error.kind() != ErrorKind::AlreadyExists => Err(failure.error),
        // The name is durable only when its folder is.
        _ if cfg!(unix) => File::open(folder)?.sync_all(),
        _ => Ok(()),
    }
}
