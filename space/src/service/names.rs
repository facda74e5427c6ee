//! Keeping a space's name to one store. A store claims a name before it asks the others for it, so if two
//! create it at once, at least one finds the other.

use std::sync::{Arc, Mutex, Weak};

use bytes::Bytes;
use futures_util::StreamExt;
use rootcast_base::NodeId;
use rootcast_store::service::LocalState;
use rootcast_store_client::{Network, ask_replicas, wire::StoreId};

use crate::{
    Error, ErrorKind, lock,
    rows::{
        catalogue::{SpaceRecord, space_names},
        encode,
    },
    wire::{self, SPACE_SERVICE},
};

/// The names that this replica is about to create.
#[derive(Default)]
pub(crate) struct Names(Mutex<Vec<Weak<str>>>);

impl Names {
    /// The claim lasts until what this returns is dropped.
    pub(super) fn claim(&self, name: &str) -> Arc<str> {
        let (claim, mut claims) = (Arc::from(name), lock(&self.0));
        claims.retain(|claim| claim.strong_count() > 0);
        claims.push(Arc::downgrade(&claim));
        claim
    }

    /// Says which spaces this replica has or claims, of one name or of any.
    pub(super) async fn answer(&self, state: &LocalState, question: &[u8]) -> Option<Bytes> {
        let wanted: Option<String> = wire::decode(question)?;
        // A claim ends only after its space is stored, so it is looked at first.
        let claims = Vec::from_iter(lock(&self.0).iter().filter_map(Weak::upgrade));
        let claimed = claims.into_iter().map(|name| name.to_string());
        let claimed =
            Vec::from_iter(claimed.filter(|name| wanted.as_ref().is_none_or(|it| it == name)));
        let stored = state.read(|map| match wanted {
            Some(name) => Ok(Vec::from_iter(SpaceRecord::load(&map, &name)?.map(|_| name))),
            None => space_names(&map),
        });
        Some(encode(&[stored.await.ok()?, claimed].concat()))
    }
}

/// Fails if a live replica has one of these names, unless it `is_own`, given its node and its store.
pub(crate) async fn refuse_other_hosts(
    network: &dyn Network,
    is_own: impl Fn(NodeId, Option<StoreId>) -> bool,
    names: &[String],
) -> Result<(), Error> {
    let question = match names {
        [] => return Ok(()),
        [name] => Some(name),
        _ => None,
    };
    let mut answers = ask_replicas(network, SPACE_SERVICE, &wire::encode(&question));
    while let Some((node, replica, answer)) = answers.next().await {
        let theirs = wire::decode::<Vec<String>>(&answer).filter(|_| !is_own(node, replica.store));
        if let Some(name) = theirs.into_iter().flatten().find(|name| names.contains(name)) {
            return Err(ErrorKind::SeveralHosts.because(format_args!(
                "the space {name:?} has a live host already, the node {node} of the store {:?}",
                replica.name
            )));
        }
    }
    Ok(())
}
