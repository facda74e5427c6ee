//! A network namespace that holds only its own loopback, and lasts as long as its handle.

use super::{Launcher, Process};

pub struct NetNamespace {
    pub launcher: Launcher,
    _holder: Process,
}

impl NetNamespace {
    pub fn new() -> Self {
        // Without `gso_max_segs`, a burst of datagrams would pass the filter as one packet.
        let setup = "ip link set lo up mtu 1500 gso_max_segs 1";
        let (launcher, holder) =
            Launcher::default().unshare("--map-root-user --net", setup, &["--net"]);
        Self { launcher, _holder: holder }
    }

    /// From now on, each UDP packet is dropped with this chance.
    pub fn drop_udp(&self, percent: u8) {
        self.nft(&format!(
            "add table inet loss
             add counter inet loss seen
             add counter inet loss dropped
             add chain inet loss input {{ type filter hook input priority 0; }}
             add rule inet loss input meta l4proto udp counter name seen \
                 numgen random mod 100 < {percent} counter name dropped drop"
        ));
    }

    /// From now on, all traffic shares this rate, with a queue of 50 ms.
    pub fn throttle(&self, megabits: u32) {
        let queue = format!("tbf rate {megabits}mbit burst 16kb latency 50ms");
        self.launcher.shell(&format!("tc qdisc add dev lo root {queue}"));
    }

    /// How many UDP packets were dropped, and of how many.
    pub fn losses(&self) -> (u64, u64) {
        (self.packets("inet loss dropped"), self.packets("inet loss seen"))
    }

    /// The value of a named counter.
    pub(super) fn packets(&self, counter: &str) -> u64 {
        let listing = self.nft(&format!("list counter {counter}"));
        let mut words = listing.split_whitespace().skip_while(|word| *word != "packets");
        words.nth(1).expect(&listing).parse().unwrap()
    }

    pub fn nft(&self, commands: &str) -> String {
        Process::spawn(self.launcher.program("nft").arg(commands)).finish().exits(0).text()
    }
}
