//! Machines around a router, each in namespaces of its own and joined to it by a veth pair.
//!
//! It has no route to the outside. Faults are injected at the router, so a machine notices one only
//! as silence, as on a real network.

use std::{cell::Cell, fs, time::Duration};

use tempfile::TempDir;

use super::{Launcher, NetNamespace, Process};

pub struct Lan {
    pub router: NetNamespace,
    machines: Cell<u8>,
    mtu: u16,
}

pub struct Machine {
    pub launcher: Launcher,
    pub ip: String,
    pub ipv6: String,
    /// The router's interface to this machine, whose own end is `eth0`.
    pub link: String,
    folder: TempDir,
    _holder: Process,
}

impl Lan {
    /// The router's address.
    pub const GATEWAY: &str = "10.0.0.254";

    pub fn new() -> Self {
        Self::with_mtu(1500)
    }

    pub fn with_mtu(mtu: u16) -> Self {
        let router = NetNamespace::new();
        router.launcher.shell(
            "cd /proc/sys/net
             echo 1 | tee ipv4/ip_forward ipv6/conf/all/forwarding
             echo 0 | tee ipv4/conf/*/rp_filter ipv4/conf/*/send_redirects ipv6/conf/*/accept_dad",
        );
        router.nft(
            "add table inet lan
             add counter inet lan dropped
             add counter inet lan counted
             add chain inet lan faults { type filter hook forward priority 0; }",
        );
        Self { router, machines: Cell::new(0), mtu }
    }

    /// A new machine. The first is 10.0.0.1 and fd00::1, and so on.
    pub fn machine(&self) -> Machine {
        self.machine_at(&format!("10.0.0.{}", self.machines.get() + 1))
    }

    pub fn machine_at(&self, ip: &str) -> Machine {
        self.machines.update(|count| count + 1);
        let (number, gateway) = (self.machines.get(), Self::GATEWAY);
        let (ipv6, link) = (format!("fd00::{number}"), format!("to{number}"));

        let (launcher, holder) =
            self.router.launcher.unshare("--net --mount", "true", &["--net", "--mount"]);
        let (pid, mtu) = (holder.pid(), self.mtu);
        self.router.launcher.shell(&format!(
            "ip -batch - <<END
             link add name {link} mtu {mtu} up type veth peer name eth0 mtu {mtu} netns {pid}
             address add {gateway} peer {ip} dev {link}
             address add fe80::1/64 dev {link} nodad
             route add {ipv6} dev {link}\nEND"
        ));

        let folder = tempfile::tempdir().unwrap();
        let machine = Machine { launcher, ip: ip.into(), ipv6, link, folder, _holder: holder };
        let (hosts, lookup) = (machine.file("hosts", ""), machine.file("lookup", "hosts: files\n"));
        // Without `gso_max_segs`, a burst of datagrams would pass the router as one packet.
        machine.launcher.shell(&format!(
            "mount --bind {hosts} /etc/hosts
             mount --bind {lookup} /etc/nsswitch.conf
             echo 0 > /proc/sys/net/ipv6/conf/eth0/accept_dad
             ip -batch - <<END
             link set lo up
             link set eth0 up gso_max_segs 1
             address add {ip} peer {gateway} dev eth0
             route add default via {gateway}
             address add {}/128 dev eth0 nodad
             route add ::/0 via fe80::1 dev eth0\nEND",
            machine.ipv6
        ));
        machine
    }

    /// Drops what passes the router and matches this nftables expression, until the heal.
    pub fn block(&self, expression: &str) {
        self.router
            .nft(&format!("add rule inet lan faults {expression} counter name dropped drop"));
    }

    /// Counts what passes the router and matches this nftables expression.
    pub fn count(&self, expression: &str) {
        self.router.nft(&format!("add rule inet lan faults {expression} counter name counted"));
    }

    pub fn counted(&self) -> u64 {
        self.router.packets("inet lan counted")
    }

    /// Cuts a machine off from all others.
    pub fn isolate(&self, machine: &Machine) {
        self.block(&format!("iifname {}", machine.link));
        self.block(&format!("oifname {}", machine.link));
    }

    /// Cuts every path between the two sides.
    pub fn cut(&self, one: &[&Machine], other: &[&Machine]) {
        let links = |side: &[&Machine]| Vec::from_iter(side.iter().map(|it| &*it.link)).join(", ");
        for (from, to) in [(one, other), (other, one)] {
            self.block(&format!("iifname {{ {} }} oifname {{ {} }}", links(from), links(to)));
        }
    }

    pub fn heal(&self) {
        self.router.nft("flush chain inet lan faults");
    }

    /// How many packets the faults have dropped so far.
    pub fn dropped(&self) -> u64 {
        self.router.packets("inet lan dropped")
    }

    /// Lets no more than this through to a machine, with a queue of 50 ms.
    pub fn throttle(&self, machine: &Machine, megabits: u32) {
        self.router.launcher.shell(&format!(
            "tc qdisc add dev {} root tbf rate {megabits}mbit burst 16kb latency 50ms",
            machine.link
        ));
    }

    /// Holds each IPv4 packet at the router for this long. Not every kernel has netem, so they take
    /// a detour through the process that is returned.
    #[must_use = "nothing passes once the process is gone"]
    pub fn delay(&self, one_way: Duration) -> Process {
        let arguments = ["-c", include_str!("delay.py"), &one_way.as_secs_f64().to_string()];
        let line = Process::spawn(self.router.launcher.program("python3").args(arguments)).ready();
        self.router.launcher.shell(
            "ip link set delay up txqueuelen 10000
             ip route add default dev delay table 100
             ip route add blackhole default metric 1 table 100
             ip rule add priority 1 iif delay table main
             ip rule add priority 2 not iif lo table 100",
        );
        line
    }
}

impl Machine {
    /// Where a member on this machine listens.
    pub fn addr(&self) -> String {
        format!("{}:7430", self.ip)
    }

    /// A path in a folder of this machine's own.
    pub fn path(&self, name: &str) -> String {
        self.folder.path().join(name).display().to_string()
    }

    /// Writes a file there, and returns its path.
    pub fn file(&self, name: &str, content: &str) -> String {
        fs::write(self.path(name), content).unwrap();
        self.path(name)
    }

    /// Makes `name` the only one that resolves on this machine.
    pub fn resolve(&self, name: &str, ips: &[&str]) {
        self.file("hosts", &String::from_iter(ips.iter().map(|ip| format!("{ip} {name}\n"))));
    }
}
