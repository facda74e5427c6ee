//! HTTPS, from the PEM files of a certificate chain and its key.

use std::{fmt::Display, fs::File, path::Path, sync::Arc};

use rustls::{
    ServerConfig,
    crypto::ring,
    pki_types::{CertificateDer, PrivateKeyDer, pem, pem::PemObject},
};
use tokio_rustls::TlsAcceptor;

use crate::SetupError;

const MAX_BYTES: u64 = 1 << 20;

#[allow(deprecated, reason = "rustls marks ring only for having no post-quantum key exchange")]
pub(crate) fn acceptor(chain_file: &Path, key_file: &Path) -> Result<TlsAcceptor, SetupError> {
    let chain = CertificateDer::pem_slice_iter(&read(chain_file)?).collect::<Result<Vec<_>, _>>();
    let chain = chain.map_err(|error| bad(chain_file, error))?;
    if chain.is_empty() {
        return Err(bad(chain_file, "it holds no certificate in PEM form"));
    }
    let key = PrivateKeyDer::from_pem_slice(&read(key_file)?).map_err(|error| match error {
        pem::Error::NoItemsFound => bad(key_file, "it holds no unencrypted key in PEM form"),
        // The error would quote the file.
        _ => bad(key_file, "its PEM is damaged"),
    })?;
    let config = ServerConfig::builder_with_provider(ring::default_provider().into())
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key));
    let config = config.map_err(|error| match error {
        rustls::Error::InconsistentKeys(_) => {
            bad(key_file, format_args!("it is not the key of {}", chain_file.display()))
        }
        rustls::Error::InvalidCertificate(_) => bad(chain_file, error),
        _ => bad(key_file, error),
    })?;
    Ok(Arc::new(config).into())
}

fn read(path: &Path) -> Result<Vec<u8>, SetupError> {
    let text = File::open(path).and_then(|file| rootcast_text::read_pem(file, MAX_BYTES));
    text.map(String::into_bytes).map_err(|error| bad(path, error))
}

fn bad(path: &Path, why: impl Display) -> SetupError {
    SetupError::BadFile(path.into(), why.to_string())
}
