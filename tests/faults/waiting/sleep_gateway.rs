//! A gateway, and the host and a client of a tuple space, on a machine that sleeps.

use std::time::Duration;

use serde_json::Value;

use super::laptop::Laptop;
use crate::{
    cluster::LanCluster,
    harness::{DeliveryLog, Launcher, Process, Transcript},
};

/// Longer than a transaction's lease.
const SLEEP: Duration = Duration::from_secs(15);

/// A space with one job, which a transaction of a gateway's client has taken.
struct TakenJob<'a> {
    cluster: &'a LanCluster,
    space_host: Process,
    gateway: Process,
    transaction: String,
}

impl<'a> TakenJob<'a> {
    fn new(cluster: &'a LanCluster, space_on: &Launcher, gateway_on: &Launcher) -> Self {
        let (guest, data) = (cluster.guest(0), cluster.machines[0].path("data"));
        let member = format!("--listen {}:0 {guest}", cluster.machines[0].ip);
        let space_host = space_on.start(&format!("space serve jobs --data {data} {member}"));
        let gateway = gateway_on.start(&format!("node --http 127.0.0.1:0 {member}"));
        cluster.launcher(0).run(&format!("space write jobs [7] {guest}")).exits(0);
        let mut taken = Self { cluster, space_host, gateway, transaction: String::new() };
        let begun: Value = serde_json::from_str(&taken.post("begin?space=jobs", "").1).unwrap();
        taken.transaction = begun["transaction"].as_str().unwrap().into();
        let (_, job) = taken.post(&format!("take?transaction={}", taken.transaction), "[]");
        assert!(job.contains("[7]"), "{job}");
        taken
    }

    /// The status and the body of the answer.
    fn post(&self, route: &str, body: &str) -> (u16, String) {
        let url = format!("http://{}/v1/spaces/{route}", self.gateway.http());
        let answer = self
            .cluster
            .launcher(0)
            .shell(&format!("{CURL} -w '\\n%{{http_code}}' -d '{body}' '{url}'"));
        let (body, status) = answer.rsplit_once('\n').unwrap();
        (status.parse().unwrap(), body.into())
    }

    fn commit(&self) -> u16 {
        self.post(&format!("commit?transaction={}", self.transaction), "").0
    }

    fn take_elsewhere(&self) -> String {
        self.run("take jobs [] --wait 30s").exits(0).text()
    }

    /// Runs a `space` command in a process of its own.
    fn run(&self, line: &str) -> Transcript {
        self.cluster.launcher(0).run(&format!("space {line} {}", self.cluster.guest(0)))
    }
}

const CURL: &str = "curl --silent --noproxy 127.0.0.1";

#[test]
fn a_client_that_sleeps_past_its_lease_loses_its_transaction() {
    let cluster = LanCluster::new(1);
    let laptop = Laptop::on(cluster.launcher(0));
    let taken = TakenJob::new(&cluster, cluster.launcher(0), &laptop.launcher);
    assert_eq!(laptop.sleep(&[&taken.gateway], SLEEP, || taken.take_elsewhere()), "[7]\n");
    assert_eq!(taken.commit(), 410);
}

#[test]
fn a_transaction_outlasts_a_sleep_of_its_host() {
    let cluster = LanCluster::new(1);
    let laptop = Laptop::on(cluster.launcher(0));
    let taken = TakenJob::new(&cluster, &laptop.launcher, cluster.launcher(0));
    laptop.sleep(&[&taken.space_host], SLEEP, || ());
    taken.run("take jobs [] --timeout 30s").exits(4);
    assert_eq!(taken.commit(), 204);
    taken.run("read jobs []").exits(4);
}

#[test]
fn the_job_of_a_client_that_crashed_is_free_again_after_a_sleep_of_its_host() {
    let cluster = LanCluster::new(1);
    let laptop = Laptop::on(cluster.launcher(0));
    let mut taken = TakenJob::new(&cluster, &laptop.launcher, cluster.launcher(0));
    taken.gateway.crash();
    laptop.sleep(&[&taken.space_host], SLEEP, || ());
    taken.run("read jobs [] --timeout 30s").exits(0);
    assert_eq!(taken.take_elsewhere(), "[7]\n");
}

#[test]
fn a_client_of_a_sleeping_gateway_gets_all_from_a_publisher_that_started_meanwhile() {
    let cluster = LanCluster::new(1);
    let (laptop, _observer) = (Laptop::on(cluster.launcher(0)), cluster.subscriber(0));
    let gateway =
        laptop.launcher.start(&format!("sub other --http 127.0.0.1:0 {}", cluster.guest(0)));
    let (url, mut curl) = (
        format!("http://{}/v1/subscribe?topic=t", gateway.http()),
        cluster.launcher(0).program("curl"),
    );
    let client = Process::spawn(curl.args(CURL.split(' ').skip(1)).args(["--no-buffer", &url]));
    client.wait_until("the stream to open", |now| now.text().contains("id:"));

    let publisher = laptop.sleep(&[&gateway], SLEEP * 2, || {
        cluster.nodes[0].wait_until("a kill", |now| now.text().contains("killed"));
        cluster.publisher("t", 0)
    });
    let next = publisher.lines();
    client.wait_until("a new line", |now| now.text().contains(&format!("\"t {next} ")));
    let mut log = DeliveryLog::default();
    let text = client.transcript().text();
    let events = text
        .split_inclusive('\n')
        .filter_map(|line| line.strip_prefix("data: ")?.strip_suffix('\n'));
    events.for_each(|event| log.record(event));
    assert!(log.fault.is_none() && log.gaps().is_empty() && log.flows["t"].first == 0, "{log:#?}");
    publisher.finish();
}
