//! Using spaces from any node.

mod cancellable_take;
mod entries;
mod lease;
mod managing;
mod rpc;
mod space;
mod transaction;
mod union;
mod waiting;
mod wakeups;
mod watch;

use std::{fmt, sync::Arc, time::Duration};

use futures_util::future::try_join_all;
use rootcast::{Node, NodeId};
use rootcast_clock::{Instant, sleep};

use self::rpc::{ClientShared, LONGEST_PAUSE, SpaceAddress, attempt_timeout};
pub use self::{
    cancellable_take::HeldTuples,
    entries::Entries,
    space::Space,
    transaction::Transaction,
    union::Union,
    watch::{CallbackId, Watch},
};
use crate::{
    Error, ErrorKind, Listing, Refusal,
    error::from_node_error,
    limits::{MAX_TIMEOUT, check_name_of},
    wire::{self, Login, Op, SpaceAnswer},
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
            shared: ClientShared::new(node.reserved()),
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

    /// How long a call that has had no answer is repeated. More than an hour counts as an hour.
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

    /// Creates a space at the host on that node, and opens it. Its creator manages it. It waits for
    /// that host for the timeout, unless the node is this client's own.
    ///
    /// Not cancel-safe: the space may be created all the same.
    pub async fn create(&self, host: NodeId, name: &str) -> Result<Space, Error> {
        check_name_of("space", name)?;
        let address = SpaceAddress::of_host(host, name);
        let op = if self.registers { Op::Create } else { Op::CreateAsKnownUser };
        self.call(&address, op).await.map_err(|error| match error.kind() {
            ErrorKind::NoHost => {
                ErrorKind::NoHost.because(format!("no host of spaces runs on the node {host}"))
            }
            _ => error,
        })?;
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
        let deadline = Instant::now() + self.timeout;
        self.login.iter().try_for_each(|login| login.check())?;
        loop {
            match self.list_once(attempt_timeout(deadline)).await {
                Err(error) if error.kind() == ErrorKind::Timeout && Instant::now() < deadline => {
                    sleep(LONGEST_PAUSE).await;
                }
                outcome => return outcome,
            }
        }
    }

    async fn list_once(&self, timeout: Duration) -> Result<(Vec<Listing>, Vec<Refusal>), Error> {
        let request = wire::encode(&self.new_request(
            &SpaceAddress::default(),
            Op::List,
            &self.shared.begin_call(),
        ));
        let replies = self.shared.node.request_all(wire::HOSTS, request, timeout).await;
        let (mut replies, mut listings, mut refusals) =
            (replies.map_err(from_node_error)?, Vec::new(), Vec::new());
        while let Some(reply) = replies.next().await {
            let Ok(reply) = reply else { continue };
            let host = reply.responder();
            match wire::decode(reply.payload()) {
                Some(SpaceAnswer::Names(names)) => {
                    listings.extend(names.into_iter().map(|name| Listing { name, host }));
                }
                Some(SpaceAnswer::Refused(kind, why)) => {
                    refusals.push(Refusal { host, error: kind.because(why) });
                }
                Some(SpaceAnswer::Retry(kind, why)) => return Err(kind.because(why)),
                _ => refusals.push(Refusal { host, error: rpc::unreadable() }),
            }
        }
        listings.sort();
        refusals.sort_by_key(Refusal::host);
        Ok((listings, refusals))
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
