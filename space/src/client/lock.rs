//! A lock with a lease and a fencing number. It is the tuple `["lock", key]`, which is written unless it is
//! there, and whose time to live its holder renews.

use std::{fmt, time::Duration};

use rootcast_clock::{Instant, sleep_until, timeout, timeout_at};
use tokio::{runtime::Handle, sync::watch};
use tokio_util::task::AbortOnDropHandle;

use super::{Space, rpc::is_host_unavailable};
use crate::{
    ChangeKind, Error, ErrorKind, Template, Tuple, TupleId,
    error::invalid,
    limits::{MAX_TIMEOUT, RENEWAL_INTERVAL},
    template, tuple,
};

const MIN_LEASE: Duration = Duration::from_secs(1);
/// A lease is renewed this many times in its length.
const RENEWALS: u32 = 5;
/// A holder that cannot renew gives up when one part in so many of its lease is left.
const MARGIN: u32 = 5;
const RETRY_PAUSE: Duration = Duration::from_millis(100);

/// A lock that is held. It is renewed in the background, and released when it is dropped.
///
/// A holder that is stopped or cut off loses the lock when its lease ends, and may not notice in time.
/// So pass the [fencing number](Self::fencing_number) to whatever the lock guards, and have that refuse a
/// number below the highest that it has seen.
///
/// ```
/// # use rootcast_space::{Client, Host, Store};
/// use std::time::Duration;
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), rootcast::BoxError> {
/// # let folder = tempfile::tempdir()?;
/// # let node = rootcast::Node::builder().listen("127.0.0.1:0").start().await?;
/// # let host = Host::builder(Store::open(&folder)?).space("config").start(&node).await?;
/// # let config = Client::new(&node).open("config").await?;
/// # let lead = async |_: i64| ();
/// let lock = config.lock("leader", Duration::from_secs(10)).await?;
/// tokio::select! {
///     () = lock.lost() => println!("another may lead now"),
///     () = lead(lock.fencing_number()) => lock.release().await?,
/// }
/// # host.shutdown().await;
/// # Ok(node.shutdown().await?)
/// # }
/// ```
#[must_use = "dropping a lock releases it"]
pub struct Lock {
    /// `None` once it is released.
    space: Option<Space>,
    id: TupleId,
    /// Until when it is certainly held. The sender is dropped once it is lost.
    held_until: watch::Receiver<Instant>,
    runtime: Handle,
    renewing: AbortOnDropHandle<()>,
}

impl Space {
    /// Takes the lock `key` of this space, or returns `None` if another holds it.
    ///
    /// A holder that goes silent loses it after `lease`, which is from 1 s to an hour. To outlast a
    /// failover of the store, it needs about twice as long as that takes: 3 s under `lan`, and 15 s
    /// under `wan`.
    ///
    /// If it is cancelled or ends with an unknown outcome, nobody may get the lock for one lease.
    pub async fn try_lock(&self, key: &str, lease: Duration) -> Result<Option<Lock>, Error> {
        self.refuse_in_transaction("lock")?;
        if !(MIN_LEASE..=MAX_TIMEOUT).contains(&lease) {
            return Err(invalid("a lock's lease is from 1 s to an hour"));
        }
        let (tuple, mut sent_at) = (tuple!["lock", key].with_ttl(lease), Instant::now());
        let Some(id) = self.write_unless(&tuple, &template!["lock", key]).await? else {
            return Ok(None);
        };
        // After a slow call, too little of the lease may be certain.
        while sent_at.elapsed() > lease / 2 {
            sent_at = Instant::now();
            if !self.update(id, &tuple).await? {
                return Ok(None);
            }
        }
        let (sender, held_until) = watch::channel(safe_until(sent_at, lease));
        let renewing = tokio::spawn(renew(self.clone(), (id, tuple), lease, sender));
        let (runtime, renewing) = (Handle::current(), AbortOnDropHandle::new(renewing));
        Ok(Some(Lock { space: Some(self.clone()), id, held_until, runtime, renewing }))
    }

    /// As [`try_lock`](Self::try_lock), but waits until it has the lock, also while the host is away.
    /// Those who wait get it in no particular order. It needs the rights to read and to write.
    pub async fn lock(&self, key: &str, lease: Duration) -> Result<Lock, Error> {
        let mut releases = None;
        loop {
            let attempt = async {
                let lock = self.try_lock(key, lease).await?;
                match &mut releases {
                    _ if lock.is_some() => {}
                    // The next attempt finds a release from before the watch.
                    None => {
                        releases =
                            Some(self.watch(&template!["lock", key], &[ChangeKind::Delete]).await?)
                    }
                    // A tuple that is updated into another is not deleted.
                    Some(watch) => {
                        _ = timeout(RENEWAL_INTERVAL, watch.next())
                            .await
                            .ok()
                            .flatten()
                            .transpose()?
                    }
                }
                Ok::<_, Error>(lock)
            };
            match attempt.await {
                Ok(Some(lock)) => return Ok(lock),
                Ok(None) => {}
                Err(error) if is_temporary(&error) => rootcast_clock::sleep(RETRY_PAUSE).await,
                Err(error) => return Err(error),
            }
        }
    }
}

fn is_temporary(error: &Error) -> bool {
    is_host_unavailable(error)
        || matches!(error.kind(), ErrorKind::OutcomeUnknown | ErrorKind::Locked)
}

/// The store counts a lease from when it gets the call, which is after that was sent.
fn safe_until(sent_at: Instant, lease: Duration) -> Instant {
    sent_at + (lease - lease / MARGIN)
}

async fn renew(
    space: Space,
    (id, tuple): (TupleId, Tuple),
    lease: Duration,
    held_until: watch::Sender<Instant>,
) {
    let mut next = Instant::now() + lease / RENEWALS;
    loop {
        let (deadline, renewal) = (*held_until.borrow(), async {
            sleep_until(next).await;
            (Instant::now(), space.update(id, &tuple).await)
        });
        match timeout_at(deadline, renewal).await {
            // After a stop or a sleep, a lock that has counted as lost stays so.
            Ok((sent_at, Ok(true))) if Instant::now() < deadline => {
                held_until.send_replace(safe_until(sent_at, lease));
                next = sent_at + lease / RENEWALS;
            }
            Ok((_, Err(error))) if is_temporary(&error) => next = Instant::now() + RETRY_PAUSE,
            _ => return,
        }
    }
}

impl Lock {
    /// Each holder of a lock has a higher one than all before it, also across failovers and restores.
    pub fn fencing_number(&self) -> i64 {
        self.id.into()
    }

    /// Whether it is certainly still held. Once this is false, it stays so.
    pub fn is_held(&self) -> bool {
        self.held_until.has_changed().is_ok() && Instant::now() < *self.held_until.borrow()
    }

    /// Waits until it may be lost: its tuple is gone, or it could not be renewed and a fifth of its lease is
    /// left.
    ///
    /// Cancel-safe.
    pub async fn lost(&self) {
        self.held_until.clone().wait_for(|_| false).await.ok();
    }

    /// Returns once another can take it. After an error, that is so within its lease.
    pub async fn release(mut self) -> Result<(), Error> {
        let template = Template::by_id(self.id);
        let Some(space) = self.space.clone() else { return Ok(()) };
        self.renewing.abort();
        let released = space.delete(&template).await;
        self.space = None;
        released.map(drop)
    }
}

impl Drop for Lock {
    /// If this call fails, the lease ends by itself.
    fn drop(&mut self) {
        if let (Some(space), template) = (self.space.take(), Template::by_id(self.id)) {
            self.runtime.spawn(async move { space.delete(&template).await });
        }
    }
}

impl fmt::Debug for Lock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lock")
            .field("fencing_number", &self.fencing_number())
            .finish_non_exhaustive()
    }
}
