//! Using spaces from any node.

mod bells;
mod entries;
mod lease;
mod link;
mod managing;
pub mod patient;
mod space;
mod transaction;
mod union;
mod waiting;
mod watch;

use std::{
    fmt,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use futures_util::future::try_join_all;
use rootcast::{Node, NodeId};
use tokio::time::{Instant, sleep};

use self::link::{Address, LONGEST_PAUSE, Link, time_for_try};
pub use self::{
    entries::Entries,
    space::Space,
    transaction::Transaction,
    union::Union,
    watch::{CallbackId, Watch},
};
use crate::{
    Error, ErrorKind, Listing,
    error::of_node,
    limits::{MAX_TIMEOUT, check_name_of},
    wire::{self, Answer, Login, Op},
};

/// Opens and creates spaces through one node, which it keeps running. Clones are cheap.
#[derive(Clone)]
pub struct Client {
    link: Arc<Link>,
    login: Option<Arc<Login>>,
    timeout: Duration,
}

impl Client {
    /// One with no user, and a timeout of 10 s.
    pub fn new(node: &Node) -> Self {
        Self { link: Link::new(node.reserved()), login: None, timeout: Duration::from_secs(10) }
    }

    /// Calls as this user. A host that does not know the name registers it with this password.
    #[must_use]
    pub fn with_user(self, user: impl Into<String>, password: impl Into<String>) -> Self {
        Self { login: Some(Login { user: user.into(), password: password.into() }.into()), ..self }
    }

    /// How long a call that has had no answer is repeated. More than an hour counts as an hour.
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout: timeout.min(MAX_TIMEOUT), ..self }
    }

    /// Finds a space by its name, and opens the version that is its latest now. It waits for a host
    /// for the timeout.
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
        let address = Address { topic: wire::host_topic(host), space: name.into(), version: None };
        self.call(&address, Op::Create).await.map_err(|error| match error.kind() {
            ErrorKind::NoHost => {
                ErrorKind::NoHost.because(format!("no host of spaces runs on the node {host}"))
            }
            _ => error,
        })?;
        self.open(name).await
    }

    /// The spaces that this user may read or write, of all the hosts that answer, sorted by name.
    ///
    /// Cancel-safe.
    pub async fn list(&self) -> Result<Vec<Listing>, Error> {
        let deadline = Instant::now() + self.timeout;
        self.login.iter().try_for_each(|login| login.check())?;
        loop {
            match self.list_once(time_for_try(deadline)).await {
                Err(error) if error.kind() == ErrorKind::Timeout && Instant::now() < deadline => {
                    sleep(LONGEST_PAUSE).await;
                }
                outcome => return outcome,
            }
        }
    }

    async fn list_once(&self, timeout: Duration) -> Result<Vec<Listing>, Error> {
        let ask = wire::encode(&self.ask(&Address::default(), Op::List, &self.link.ticket()));
        let replies = self.link.node.request_all(wire::HOSTS, ask, timeout).await;
        let (mut replies, mut listings, mut refusal) =
            (replies.map_err(of_node)?, Vec::new(), None);
        while let Some(reply) = replies.next().await {
            let Ok(reply) = reply else { continue };
            let host = reply.responder();
            match wire::decode(reply.payload()) {
                Some(Answer::Names(names)) => {
                    listings.extend(names.into_iter().map(|name| Listing { name, host }));
                }
                Some(Answer::Refused(kind, why)) => refusal = Some(kind.because(why)),
                Some(Answer::Again(kind, why)) => return Err(kind.because(why)),
                _ => {}
            }
        }
        listings.sort();
        // Users belong to a host, so one host's refusal need not hide the spaces of another.
        refusal.filter(|_| listings.is_empty()).map_or(Ok(listings), Err)
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let user = self.login.as_ref().map(|login| &login.user);
        f.debug_struct("Client").field("user", &user).finish_non_exhaustive()
    }
}

/// Nothing here is left half done by a panic.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The fields of the one kind of answer that a call can have.
macro_rules! expect_answer {
    ($answer:expr, $shape:pat => $value:expr) => {
        match $answer {
            $shape => Ok($value),
            _ => Err($crate::client::link::unreadable()),
        }
    };
}
use expect_answer;
