//! Notices when a member that listens on every address has been given another IP address.

use std::{
    net::{IpAddr, SocketAddr, UdpSocket},
    time::Duration,
};

use rootcast_engine::Time;

use super::route;

const CHECK_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(super) struct OwnIp {
    /// The last peer on another machine, and the IP address that packets to it have left from.
    route: Option<(SocketAddr, IpAddr)>,
    check_at: Time,
}

/// This machine has lost the first address, and reaches its peers from the second.
pub(crate) struct IpChange {
    pub(crate) old: IpAddr,
    pub(crate) new: IpAddr,
}

impl OwnIp {
    pub fn note_peer(&mut self, peer: SocketAddr) {
        match &mut self.route {
            _ if peer.ip().is_loopback() => {}
            Some((last, own)) if peer.is_ipv4() == own.is_ipv4() && peer.ip() != *own => {
                *last = peer
            }
            Some(_) => {}
            None => self.route = route::source_ip(peer).map(|own| (peer, own)),
        }
    }

    pub fn check(&mut self, now: Time) -> Option<IpChange> {
        let (peer, own) = self.route.as_mut().filter(|_| self.check_at <= now)?;
        self.check_at = now + CHECK_INTERVAL;
        let new = route::source_ip(*peer).filter(|new| new != own)?;
        // A machine with several addresses can still be dialled at the old one.
        let is_lost = UdpSocket::bind((*own, 0)).is_err();
        is_lost.then(|| IpChange { old: std::mem::replace(own, new), new })
    }
}
