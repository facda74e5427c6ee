//! How large the packets to one address may be. Most of the cost of a byte is paid per packet.

use std::net::SocketAddr;

use super::{address::canonical, route};

/// The largest UDP payload over IPv4.
pub(super) const MAX_PACKET: u16 = 65_507;
/// What QUIC requires of every path.
pub(super) const MIN_PACKET: u16 = 1200;
/// What Ethernet carries over IPv6.
pub(super) const ETHERNET_PACKET: u16 = 1452;
/// Larger packets were no faster on loopback. Four fill one system call.
const LARGEST_USED: u16 = MAX_PACKET / 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct PacketSizes {
    pub initial: u16,
    /// How far QUIC probes for more.
    pub largest: u16,
}

impl PacketSizes {
    pub fn to(addr: SocketAddr) -> Self {
        let addr = canonical(addr);
        let is_local = addr.ip().is_loopback() || route::source_ip(addr) == Some(addr.ip());
        Self::on_route(addr, route::mtu(addr), is_local)
    }

    /// A path within the machine needs no probes. Any other starts with what every path carries.
    fn on_route(addr: SocketAddr, mtu: Option<u32>, is_local: bool) -> Self {
        let headers = if addr.is_ipv4() { 28 } else { 48 };
        let fits = mtu.map(|mtu| mtu.saturating_sub(headers).min(LARGEST_USED.into()) as u16);
        match fits {
            Some(size) if is_local => {
                Self { initial: size.max(MIN_PACKET), largest: size.max(MIN_PACKET) }
            }
            // The route's own limit may rise again while the connection lasts.
            _ => Self { initial: MIN_PACKET, largest: fits.unwrap_or(0).max(ETHERNET_PACKET) },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_path_within_the_machine_starts_at_its_full_size() {
        for (addr, mtu, initial, largest) in [
            ("127.0.0.1:1", Some(65_536), 16_376, 16_376),
            ("[::1]:1", Some(65_536), 16_376, 16_376),
            ("127.0.0.1:1", Some(1500), 1472, 1472),
            ("10.0.0.2:1", Some(65_520), 1200, 16_376),
            ("10.0.0.2:1", Some(9000), 1200, 8972),
            ("10.0.0.2:1", Some(1280), 1200, 1452),
            ("127.0.0.1:1", None, 1200, 1452),
        ] {
            let addr: SocketAddr = addr.parse().unwrap();
            let sizes = PacketSizes::on_route(addr, mtu, addr.ip().is_loopback());
            assert_eq!(sizes, PacketSizes { initial, largest }, "{addr} with {mtu:?}");
        }
    }
}
