//! `HOST:PORT` as a user gives it, and the socket addresses that it stands for.

use std::{fmt, io, net::SocketAddr, time::Duration};

use rootcast_engine::excerpt;

use crate::Error;

/// The longest name in DNS with its final dot, a colon and a port.
const MAX_BYTES: usize = 260;
/// A name that is slow to resolve is not a loopback name, and must not hold up a start.
const LOOPBACK_LOOKUP: Duration = Duration::from_secs(2);

/// The canonical form of an address: a dual-stack socket reports IPv4 peers as IPv4-mapped IPv6.
pub(super) fn canonical(mut addr: SocketAddr) -> SocketAddr {
    addr.set_ip(addr.ip().to_canonical());
    addr
}

/// Where a connection's packets come from.
pub(super) fn remote(quic: &quinn::Connection) -> SocketAddr {
    canonical(quic.remote_address())
}

/// An IP address or a name, with a port. It is well formed, but may not resolve.
#[derive(Clone, Debug)]
pub(crate) struct HostPort(String);

impl HostPort {
    pub(crate) fn to_listen_on(text: &str) -> Result<Self, Error> {
        port_of(text).map(|_| Self(text.to_owned()))
    }

    pub(crate) fn to_dial(text: &str) -> Result<Self, Error> {
        match port_of(text)? {
            0 => Err(bad(text, "port 0 cannot be dialled")),
            _ => Ok(Self(text.to_owned())),
        }
    }

    pub(super) async fn resolve(&self) -> io::Result<Vec<SocketAddr>> {
        Ok(tokio::net::lookup_host(&self.0).await?.map(canonical).collect())
    }

    /// The address to bind. Of a name's addresses it takes IPv4, which more peers can reach.
    pub(crate) async fn resolve_one(&self, open: bool) -> Result<SocketAddr, Error> {
        self.resolve_preferring(false, open).await
    }

    /// The address to advertise for a socket that is bound to `listen`.
    pub(crate) async fn resolve_advertised(
        &self,
        listen: Option<SocketAddr>,
        open: bool,
    ) -> Result<SocketAddr, Error> {
        let guest = "only a member has an address to advertise; give it one to listen on";
        let listen = listen.ok_or_else(|| bad(&self.0, guest))?;
        let is_ipv6_only = listen.is_ipv6() && !listen.ip().is_unspecified();
        let addr = self.resolve_preferring(is_ipv6_only, true).await?;
        if addr.ip().is_unspecified() || addr.ip().is_multicast() {
            return Err(bad(&self.0, "peers cannot dial a wildcard or multicast address"));
        }
        if !open {
            self.check_loopback(addr)?;
        }
        Ok(addr)
    }

    async fn resolve_preferring(&self, ipv6: bool, open: bool) -> Result<SocketAddr, Error> {
        let found = self.resolve().await.map_err(|error| bad(&self.0, error))?;
        let first = found.into_iter().min_by_key(|addr| addr.is_ipv6() != ipv6);
        let addr = first.ok_or_else(|| bad(&self.0, "the name has no address"))?;
        if !open {
            self.check_loopback(addr)?;
        }
        Ok(addr)
    }

    /// Fails if the address is known to lie beyond this host. A name that does not resolve yet
    /// passes, so whoever resolves it later must check again.
    pub(crate) async fn require_loopback(&self) -> Result<(), Error> {
        match tokio::time::timeout(LOOPBACK_LOOKUP, self.resolve()).await {
            Ok(Ok(found)) => found.into_iter().try_for_each(|addr| self.check_loopback(addr)),
            _ => Ok(()),
        }
    }

    /// Fails if `addr`, which this address resolved to, lies beyond this host.
    pub(super) fn check_loopback(&self, addr: SocketAddr) -> Result<(), Error> {
        match addr.ip().is_loopback() {
            true => Ok(()),
            false => Err(Error::NeedsOpen { address: self.0.clone() }),
        }
    }
}

impl fmt::Display for HostPort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

fn port_of(text: &str) -> Result<u16, Error> {
    if text.len() > MAX_BYTES {
        let reason = format!("it has {} bytes, and the limit is {MAX_BYTES}", text.len());
        return Err(bad(&excerpt(text).to_string(), reason));
    }
    if let Ok(addr) = text.parse::<SocketAddr>() {
        return Ok(addr.port());
    }
    let malformed = || bad(text, "expected HOST:PORT, such as 127.0.0.1:7420 or [::1]:7420");
    let (host, port) = text.rsplit_once(':').ok_or_else(malformed)?;
    let in_name = |byte: u8| byte.is_ascii_alphanumeric() || b"-._".contains(&byte);
    // Digits and dots alone are a mistyped IP address, not a name.
    let in_ip = |byte: u8| byte.is_ascii_digit() || byte == b'.';
    if !host.bytes().all(in_name) || host.bytes().all(in_ip) {
        return Err(malformed());
    }
    port.parse().map_err(|_| bad(text, "the port must be a number up to 65535"))
}

fn bad(text: &str, reason: impl ToString) -> Error {
    Error::BadAddress { address: text.to_owned(), reason: reason.to_string() }
}
