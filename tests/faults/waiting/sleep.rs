//! Each party to a message, a job or a request on a machine that sleeps.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use super::laptop::Laptop;
use crate::{
    cluster::LanCluster,
    harness::{CheckedSubscriber, LinePublisher, Pace, Process, TIMEOUT, finish_lossless, root_of},
};

/// Too short for a doom, longer than the grace, and so long that peers drop their connections.
const SLEEPS: [Duration; 3] = [Duration::from_millis(500), Duration::from_secs(5), LONG];
const LONG: Duration = Duration::from_secs(40);

#[test]
fn a_sleeping_subscriber_gets_all_from_a_publisher_that_started_meanwhile() {
    let cluster = LanCluster::new(2);
    let machine = cluster.lan.machine();
    let laptop = Laptop::on(&machine.launcher);
    let subscribers = [cluster.guest(0), cluster.member(&machine)]
        .map(|flags| CheckedSubscriber::start(&laptop.launcher, &format!("t {flags}")));
    let observer = cluster.subscriber(1);

    let processes = subscribers.each_ref().map(|it| &it.process);
    let publisher = laptop.sleep(&processes, Duration::from_secs(30), || {
        cluster.nodes[0].wait_until("both to be killed", |now| {
            now.json().iter().filter(|event| event["type"] == "killed").count() >= 2
        });
        cluster.publisher("t", 1)
    });
    subscribers.iter().for_each(|subscriber| drop(subscriber.catch_up(&publisher)));
    let totals = finish_lossless(subscribers.into_iter().chain([observer]), [publisher]);
    println!("all {} lines came", totals[0].lines);
}

#[test]
fn a_subscriber_that_sleeps_for_longer_than_retention_is_told_of_what_came_and_went() {
    let cluster = LanCluster::retaining(1, Duration::from_secs(15));
    let laptop = Laptop::on(cluster.launcher(0));
    let subscriber = CheckedSubscriber::start(&laptop.launcher, &format!("t {}", cluster.guest(0)));
    laptop.sleep(&[&subscriber.process], LONG, || {
        cluster.nodes[0].wait_until("a kill", |now| now.text().contains("killed"));
        cluster.launcher(0).run(&format!("pub t missed {}", cluster.guest(0)));
    });
    let log = subscriber.wait_until("a gap", |log| !log.gaps().is_empty());
    assert_eq!(log.gaps(), [(None, None)]);
}

#[test]
fn a_sleeping_publisher_loses_nothing_and_knows_the_age_of_its_messages() {
    let cluster = LanCluster::new(2);
    let (laptop, observer) = (Laptop::on(cluster.launcher(0)), cluster.subscriber(1));
    let publisher = LinePublisher::start(&laptop.launcher, &cluster.guest(0), "t", Pace::LIGHT);
    let mut published_before = 0;
    for duration in SLEEPS {
        published_before = observer.catch_up(&publisher).next("t");
        laptop.sleep(&[&publisher.process], duration, || ());
    }
    observer.catch_up(&publisher);
    let recent = cluster.subscriber_to("t --since 30s", 1);
    let log = recent.catch_up(&publisher);
    assert!(log.flows["t"].first >= published_before, "{published_before} are older\n{log:#?}");
    observer.close_lossless(&[publisher.finish()]);
}

#[test]
fn a_sleeping_root_costs_no_message() {
    sleep_while_publishing(true);
}

#[test]
fn a_sleeping_relay_costs_its_guests_no_message() {
    sleep_while_publishing(false);
}

/// The member that sleeps is the host of a publisher and of a subscriber.
fn sleep_while_publishing(is_root: bool) {
    let cluster = LanCluster::new(2);
    let machine = cluster.lan.machine();
    let laptop = Laptop::on(&machine.launcher);
    let member = laptop.launcher.start(&format!("node --json {}", cluster.member(&machine)));
    let has_role =
        |topic: &String| (root_of(topic, cluster.nodes.iter().chain([&member])) == 2) == is_root;
    let topic = (0..).map(|number| format!("t{number}")).find(has_role).unwrap();
    let its_guest = format!("--open --join {}", machine.addr());
    let subscribers = [&its_guest, &cluster.guest(1)]
        .map(|flags| CheckedSubscriber::start(cluster.launcher(1), &format!("{topic} {flags}")));
    let publisher = LinePublisher::start(cluster.launcher(0), &its_guest, &topic, Pace::LIGHT);
    let catch_up = || subscribers.iter().for_each(|it| drop(it.catch_up(&publisher)));

    for duration in SLEEPS {
        catch_up();
        laptop.sleep(&[&member], duration, || ());
    }
    cluster.wait_for_one_ring(&[&member]);
    catch_up();
    assert_eq!(member.peers("killed"), [""; 0], "{}", member.transcript());
    finish_lossless(subscribers, [publisher]);
}

#[test]
fn a_sleeping_worker_costs_no_job_and_gets_new_ones_afterwards() {
    let cluster = LanCluster::new(1);
    let (laptop, line) =
        (Laptop::on(cluster.launcher(0)), format!("sub t --queue g {}", cluster.guest(0)));
    let workers = [&laptop.launcher, cluster.launcher(0)].map(|launcher| launcher.start(&line));
    let publisher = cluster.publisher("t", 0);
    let jobs = |text: String| -> BTreeSet<u64> {
        text.lines().filter_map(|line| line.split(' ').nth(1)?.parse().ok()).collect()
    };
    let wait_for_a_new_job = || {
        let next = publisher.lines();
        workers[0].wait_until("a new job", |now| jobs(now.text()).last() >= Some(&next));
    };
    for duration in SLEEPS {
        wait_for_a_new_job();
        laptop.sleep(&[&workers[0]], duration, || ());
    }
    wait_for_a_new_job();
    let totals = publisher.finish();
    let done = workers.map(|mut worker| jobs(worker.terminate().exits(0).text()));
    assert_eq!((&done[0] | &done[1], totals.incomplete), (BTreeSet::from_iter(0..totals.lines), 0));
}

#[test]
fn a_responder_answers_again_after_each_sleep() {
    let cluster = LanCluster::new(1);
    let (laptop, guest) = (Laptop::on(cluster.launcher(0)), cluster.guest(0));
    let responder = laptop.launcher.start(&format!("reply t pong {guest}"));
    let ask = || cluster.launcher(0).run(&format!("request t ping {guest}"));
    for duration in SLEEPS {
        laptop.sleep(&[&responder], duration, || ());
        let woken = Instant::now();
        while let asked = ask()
            && !asked.text().starts_with("pong")
        {
            assert!(woken.elapsed() < TIMEOUT, "{asked}");
        }
    }
}

#[test]
fn the_timeout_of_a_request_counts_the_time_that_its_requester_sleeps() {
    let cluster = LanCluster::new(1);
    let (laptop, guest) = (Laptop::on(cluster.launcher(0)), cluster.guest(0));
    let (started, mut command) = (
        cluster.machines[0].path("started"),
        cluster.launcher(0).command(&format!("reply t {guest}")),
    );
    // The job lasts for as long as the responder does.
    let job = format!("touch {started}; while kill -0 $PPID; do sleep 1; done");
    let _responder = Process::spawn(command.args(["--", "sh", "-c", &job])).ready();
    let mut requester = laptop.launcher.spawn(&format!("request t ping --timeout 40s {guest}"));
    cluster.launcher(0).shell(&format!("until [ -e {started} ]; do sleep 0.1; done"));

    laptop.sleep(&[&requester], LONG, || ());
    let woken = Instant::now();
    let asked = requester.finish();
    assert!(!asked.succeeded() && woken.elapsed() < LONG / 2, "{:?}\n{asked}", woken.elapsed());
}
