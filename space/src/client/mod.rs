//! Using spaces from any node.

mod callers;
mod cancellable_take;
mod entries;
mod lease;
mod lock;
mod managing;
mod routes;
mod rpc;
mod space;
mod transaction;
mod union;
mod waiting;
mod watch;

use std::{fmt, sync::Arc, time::Duration};

use futures_util::future::{join_all, try_join_all};
use rootcast::{Node, NodeId, internal};
use rootcast_store_client::StoreClient;

pub use self::{
    cancellable_take::HeldTuples,
    entries::Entries,
    lock::Lock,
    space::Space,
    transaction::Transaction,
    union::Union,
    watch::{CallbackId, Watch},
};
use self::{
    routes::Target,
    rpc::{ClientShared, SpaceAddress, is_host_unavailable},
};
use crate::{
    Error, ErrorKind, Listing, Refusal, SpaceStats,
    limits::{MAX_TIMEOUT, check_name_of},
    wire::{Login, Op, SpaceAnswer},
};

/// Opens and creates spaces through one node, which it keeps running. Clones are cheap.
#[derive(Clone)]
pub struct Client {
    shared: Arc<ClientShared>,
    login: Option<Arc<Login>>,
    registers: bool,
    timeout: Duration,
}

impl Client {
    /// Makes a client with no user, and a timeout of 10 s.
    pub fn new(node: &Node) -> Self {
        Self {
            shared: ClientShared::new(node.clone()),
            login: None,
            registers: true,
            timeout: Duration::from_secs(10),
        }
    }

    /// Calls as this user. A host that does not know the name registers it with this password, when
    /// a space is opened or created there.
    #[must_use]
    pub fn with_user(self, user: impl Into<String>, password: impl Into<String>) -> Self {
        Self { login: Some(Login { user: user.into(), password: password.into() }.into()), ..self }
    }

    /// Has [`open`](Self::open) and [`create`](Self::create) fail with
    /// [`Unauthorized`](ErrorKind::Unauthorized) at a host that
    /// does not know the user, so that a mistyped name or password is never registered.
    #[must_use]
    pub fn without_registering(self) -> Self {
        Self { registers: false, ..self }
    }

    /// How long a call is repeated while it makes no progress. More than an hour counts as an hour.
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout: timeout.min(MAX_TIMEOUT), ..self }
    }

    /// Finds a space by its name, and returns a handle that follows its latest version. It waits for
    /// a host for the timeout.
    ///
    /// Cancel-safe.
    pub async fn open(&self, name: &str) -> Result<Space, Error> {
        Space::open(self, name, None).await
    }

    /// Opens several spaces as one.
    ///
    /// Cancel-safe.
    pub async fn open_union(
        &self,
        names: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Union, Error> {
        let names = Vec::from_iter(names);
        Ok(try_join_all(names.iter().map(|name| self.open(name.as_ref())))
            .await?
            .into_iter()
            .collect())
    }

    /// Creates a space in the store that has a replica on that node, and opens it. Its creator manages it.
    /// It waits for that host for the timeout, unless the node is this client's own.
    ///
    /// Not cancel-safe: the space may be created all the same.
    pub async fn create(&self, host: NodeId, name: &str) -> Result<Space, Error> {
        self.create_at(Target::Node(internal::raw_node_id(host)), name).await
    }

    /// The same in the store of this name or, with `None`, in the cluster's only store.
    pub async fn create_in(&self, store: Option<&str>, name: &str) -> Result<Space, Error> {
        self.create_at(Target::Store(store.map(Into::into)), name).await
    }

    async fn create_at(&self, target: Target, name: &str) -> Result<Space, Error> {
        self.call(&SpaceAddress::at(target, name), Op::Create { registers: self.registers })
            .await?;
        self.open(name).await
    }

    /// Replaces a user's password at the host of a space, as [`Space::set_password`] does, without
    /// opening the space. So a user that has no right to it can still set its own.
    pub async fn set_password(&self, space: &str, user: &str, password: &str) -> Result<(), Error> {
        check_name_of("space", space)?;
        let login = Login { user: user.into(), password: password.into() };
        self.call(&SpaceAddress::of_space(space, None), Op::SetPassword(login)).await.map(drop)
    }

    /// The spaces that this user may read or write, of all the hosts that answer, sorted by name.
    ///
    /// Users belong to a host, so one host's refusal of the password is an error only if no space is
    /// listed, and is otherwise logged. [`list_with_refusals`](Self::list_with_refusals) returns each.
    ///
    /// Cancel-safe.
    pub async fn list(&self) -> Result<Vec<Listing>, Error> {
        let (listings, refusals) = self.list_with_refusals().await?;
        // A user may use no space at a host that does not know it.
        for Refusal { host, error } in refusals {
            match error.kind() {
                ErrorKind::NotFound => {}
                _ if listings.is_empty() => return Err(error),
                _ => tracing::warn!("the spaces of the host {host} are not listed: {error}"),
            }
        }
        Ok(listings)
    }

    /// As [`list`](Self::list), with the hosts that refused, sorted by id. It registers no user.
    ///
    /// Cancel-safe.
    pub async fn list_with_refusals(&self) -> Result<(Vec<Listing>, Vec<Refusal>), Error> {
        self.login.iter().try_for_each(|login| login.check())?;
        let (mut listings, mut refusals) = (Vec::new(), Vec::new());
        for (store, answer) in self.call_all(Op::List).await? {
            match answer
                .and_then(|it| expect_answer!(it, SpaceAnswer::Names(host, names) => (host, names)))
            {
                Ok((host, names)) => listings.extend(names.into_iter().map(|name| Listing {
                    name,
                    store: store.name().into(),
                    host: internal::node_id(host),
                })),
                Err(error) => refusals.extend(
                    store.leader().map(|it| Refusal { host: internal::node_id(it), error }),
                ),
            }
        }
        listings.sort();
        refusals.sort_by_key(Refusal::host);
        Ok((listings, refusals))
    }

    /// The figures of the spaces in the store of this name. It needs no user.
    ///
    /// Cancel-safe.
    pub async fn stats(&self, store: &str) -> Result<Vec<SpaceStats>, Error> {
        let (anonymous, target) =
            (Self { login: None, ..self.clone() }, Target::Store(Some(store.into())));
        let store = self.shared.routes.find(&target).await?;
        let answer = anonymous.call(&SpaceAddress::at(Target::Known(store), ""), Op::Stats).await?;
        expect_answer!(answer, SpaceAnswer::Stats(all) => all.into_iter().map(SpaceStats).collect())
    }

    /// Makes one call to each live store. Those that do not answer are an error only if none does.
    async fn call_all(
        &self,
        op: Op,
    ) -> Result<Vec<(StoreClient, Result<SpaceAnswer, Error>)>, Error> {
        let stores = self.shared.routes.all().await;
        self.shared.check_running()?;
        let call = async |store: StoreClient| {
            let answer =
                self.call(&SpaceAddress::at(Target::Known(store.clone()), ""), op.clone()).await;
            (store, answer)
        };
        let answers = join_all(stores.into_iter().map(call)).await.into_iter();
        let (silent, answered): (Vec<_>, Vec<_>) =
            answers.partition(|(_, answer)| answer.as_ref().is_err_and(is_host_unavailable));
        for (store, error) in silent.into_iter().filter_map(|(store, it)| Some((store, it.err()?)))
        {
            if answered.is_empty() {
                return Err(error);
            }
            tracing::warn!("the spaces of the store {:?} are not listed: {error}", store.name());
        }
        Ok(answered)
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let user = self.login.as_ref().map(|login| &login.user);
        f.debug_struct("Client").field("user", &user).finish_non_exhaustive()
    }
}

/// Extracts the fields of the expected kind of answer. Any other kind is an error.
macro_rules! expect_answer {
    ($answer:expr, $shape:pat => $value:expr) => {
        match $answer {
            $shape => Ok($value),
            _ => Err($crate::client::rpc::unreadable()),
        }
    };
}
use expect_answer;
