//! A UDP proxy in front of a member, which adds loss and delay. The member sees it as another
//! address.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use tokio::{net::UdpSocket, time::sleep};

#[derive(Clone, Copy)]
pub struct UdpProxy {
    /// How many packets in 256 are dropped, each way.
    pub loss: u8,
    pub one_way: Duration,
}

impl UdpProxy {
    pub const CLEAN: Self = Self { loss: 0, one_way: Duration::ZERO };
    pub const LOSSY: Self = Self { loss: 52, ..Self::CLEAN };

    /// The address at which packets are passed between `server` and the latest other sender.
    pub async fn to(self, server: SocketAddr) -> SocketAddr {
        let socket = Arc::new(UdpSocket::bind("127.0.0.1:0").await.unwrap());
        let address = socket.local_addr().unwrap();
        tokio::spawn(async move {
            let (mut packet, mut client) = ([0; 2048], None);
            for number in 0u64.. {
                let Ok((length, from)) = socket.recv_from(&mut packet).await else { continue };
                if from != server {
                    client = Some(from);
                }
                let to = if from == server { client } else { Some(server) };
                let lost = blake3::hash(&number.to_le_bytes()).as_bytes()[0] < self.loss;
                let Some(to) = to.filter(|_| !lost) else { continue };
                if self.one_way.is_zero() {
                    socket.send_to(&packet[..length], to).await.ok();
                    continue;
                }
                let (socket, packet) = (socket.clone(), packet[..length].to_vec());
                tokio::spawn(async move {
                    sleep(self.one_way).await;
                    socket.send_to(&packet, to).await.ok();
                });
            }
        });
        address
    }
}
