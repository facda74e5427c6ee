//! What the kernel knows of its route to an address.

use std::net::{IpAddr, SocketAddr};

use socket2::{Domain, Socket, Type};

/// Connecting a UDP socket sends nothing.
fn connect(addr: SocketAddr) -> Option<Socket> {
    let socket = Socket::new(Domain::for_address(addr), Type::DGRAM, None).ok()?;
    socket.connect(&addr.into()).ok().map(|()| socket)
}

/// The address of this machine that packets leave from.
pub(super) fn source_ip(addr: SocketAddr) -> Option<IpAddr> {
    Some(connect(addr)?.local_addr().ok()?.as_socket()?.ip())
}

#[cfg(target_os = "linux")]
pub(super) fn mtu(addr: SocketAddr) -> Option<u32> {
    use rustix::net::sockopt::{ip_mtu, ipv6_mtu};

    let socket = connect(addr)?;
    if addr.is_ipv4() { ip_mtu(&socket) } else { ipv6_mtu(&socket) }.ok()
}

#[cfg(not(target_os = "linux"))]
pub(super) fn mtu(_: SocketAddr) -> Option<u32> {
    None
}
