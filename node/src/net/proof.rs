//! Proving the cluster's secret without showing it.
//!
//! A proof is a hash, keyed with the secret, of the prover's side and of a value that only the two
//! ends of one TLS session have. It is worth nothing on another connection, or when sent back.

use quinn::Side;
use rootcast_engine::admission::AdmissionRefusal;
use serde::{Deserialize, Serialize};

use super::secret::{MAX_SECRETS, Secret};

const EXPORTER_LABEL: &[u8] = b"EXPORTER-rootcast-admission";

/// One for each secret that the prover holds.
#[derive(Serialize, Deserialize)]
pub(super) struct Proofs([Option<[u8; 32]>; MAX_SECRETS]);

/// What the proofs on one connection are made from.
pub(super) struct ChannelBinding {
    secrets: Vec<Secret>,
    exported: [u8; 32],
    side: Side,
}

impl ChannelBinding {
    pub(super) fn new(secrets: Vec<Secret>, quic: &quinn::Connection) -> Option<Self> {
        let mut exported = [0; 32];
        quic.export_keying_material(&mut exported, EXPORTER_LABEL, b"").ok()?;
        Some(Self { secrets, exported, side: quic.side() })
    }

    fn proof(&self, secret: &Secret, prover: Side) -> blake3::Hash {
        let role: &[u8] = if prover.is_client() { b"dialler" } else { b"acceptor" };
        secret.keyed_hash(&[&self.exported, role].concat())
    }

    /// The keys under which `sender` encrypts its names: one for each secret, or with no
    /// secret one that the TLS session alone gives.
    pub(super) fn name_keys(&self, sender: Side) -> Vec<blake3::Hash> {
        let role: &[u8] = if sender.is_client() { b"dialler's name" } else { b"acceptor's name" };
        let input = [&self.exported, role].concat();
        match &self.secrets[..] {
            [] => vec![blake3::hash(&input)],
            secrets => secrets.iter().map(|secret| secret.keyed_hash(&input)).collect(),
        }
    }

    pub(super) fn prove(&self) -> Proofs {
        let proof = |index| Some(self.proof(self.secrets.get(index)?, self.side).into());
        Proofs(std::array::from_fn(proof))
    }

    /// Passes if the two sides have a secret in common, or neither has any. Returns those in common.
    pub(super) fn check(&self, Proofs(theirs): &Proofs) -> Result<Vec<Secret>, AdmissionRefusal> {
        let is_proved = |secret: &&Secret| {
            // A `Hash` compares in constant time.
            let expected = self.proof(secret, !self.side);
            theirs.iter().flatten().any(|proof| expected == *proof)
        };
        let common = Vec::from_iter(self.secrets.iter().filter(is_proved).cloned());
        match (self.secrets.is_empty(), theirs.iter().all(Option::is_none)) {
            (true, true) => Ok(common),
            (true, false) => Err(AdmissionRefusal::UnwantedSecret),
            (false, true) => Err(AdmissionRefusal::MissingSecret),
            (false, false) if !common.is_empty() => Ok(common),
            (false, false) => Err(AdmissionRefusal::WrongSecret),
        }
    }
}
