//! Each party to a message, a job or a request on a machine that sleeps.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use super::{cluster::Cluster, laptop::Laptop};
use crate::harness::{Feed, Ledger, PATIENCE, Pace, Process, root_of};

/// Too short for a doom, longer than the grace, and so long that peers drop their connections.
const SLEEPS: [Duration; 3] = [Duration::from_millis(500), Duration::from_secs(5), LONG];
const LONG: Duration = Duration::from_secs(40);

#[test]
fn a_sleeping_subscriber_gets_all_from_a_publisher_that_started_meanwhile() {
    let cluster = Cluster::new(2);
    let machine = cluster.lan.machine();
    let laptop = Laptop::on(&machine.host);
    let subscribers = [cluster.guest(0), cluster.member(&machine)]
        .map(|flags| Ledger::start(&laptop.host, &format!("t {flags}")));
    let witness = cluster.subscriber(1);

    let processes = subscribers.each_ref().map(|it| &it.subscriber);
    let feed = laptop.sleep(&processes, Duration::from_secs(30), || {
        cluster.nodes[0].wait_until("both to be killed", |now| {
            now.json().iter().filter(|event| event["type"] == "killed").count() >= 2
        });
        cluster.feed("t", 1)
    });
    subscribers.iter().for_each(|subscriber| drop(subscriber.catch_up(&feed)));
    let fed = [feed.finish()];
    for subscriber in subscribers.into_iter().chain([witness]) {
        subscriber.close_whole(&fed);
    }
    println!("all {} lines came", fed[0].lines);
}

#[test]
fn a_subscriber_that_sleeps_for_longer_than_retention_is_told_of_what_came_and_went() {
    let cluster = Cluster::retaining(1, Duration::from_secs(15));
    let laptop = Laptop::on(cluster.host(0));
    let ledger = Ledger::start(&laptop.host, &format!("t {}", cluster.guest(0)));
    laptop.sleep(&[&ledger.subscriber], LONG, || {
        cluster.nodes[0].wait_until("a kill", |now| now.text().contains("killed"));
        cluster.host(0).run(&format!("pub t missed {}", cluster.guest(0)));
    });
    let book = ledger.wait_until("a gap", |book| !book.gaps().is_empty());
    assert_eq!(book.gaps(), [(None, None)]);
}

#[test]
fn a_sleeping_publisher_loses_nothing_and_knows_the_age_of_its_messages() {
    let cluster = Cluster::new(2);
    let (laptop, witness) = (Laptop::on(cluster.host(0)), cluster.subscriber(1));
    let feed = Feed::start(&laptop.host, &cluster.guest(0), "t", Pace::LIGHT);
    let mut published_before = 0;
    for duration in SLEEPS {
        published_before = witness.catch_up(&feed).next("t");
        laptop.sleep(&[&feed.publisher], duration, || ());
    }
    witness.catch_up(&feed);
    let recent = Ledger::start(cluster.host(1), &format!("t --since 30s {}", cluster.guest(1)));
    let book = recent.catch_up(&feed);
    assert!(book.runs["t"].first >= published_before, "{published_before} are older\n{book:#?}");
    witness.close_whole(&[feed.finish()]);
}

#[test]
fn a_sleeping_root_costs_no_message() {
    sleep_in_a_stream(true);
}

#[test]
fn a_sleeping_relay_costs_its_guests_no_message() {
    sleep_in_a_stream(false);
}

/// The member that sleeps is the host of a publisher and of a subscriber.
fn sleep_in_a_stream(is_root: bool) {
    let cluster = Cluster::new(2);
    let machine = cluster.lan.machine();
    let laptop = Laptop::on(&machine.host);
    let member = laptop.host.start(&format!("node --json {}", cluster.member(&machine)));
    let has_role =
        |topic: &String| (root_of(topic, cluster.nodes.iter().chain([&member])) == 2) == is_root;
    let topic = (0..).map(|number| format!("t{number}")).find(has_role).unwrap();
    let its_guest = format!("--open --join {}", machine.addr());
    let subscribers = [&its_guest, &cluster.guest(1)]
        .map(|flags| Ledger::start(cluster.host(1), &format!("{topic} {flags}")));
    let feed = Feed::start(cluster.host(0), &its_guest, &topic, Pace::LIGHT);
    let catch_up = || subscribers.iter().for_each(|it| drop(it.catch_up(&feed)));

    for duration in SLEEPS {
        catch_up();
        laptop.sleep(&[&member], duration, || ());
    }
    cluster.wait_for_one_ring(&[&member]);
    catch_up();
    assert_eq!(member.peers("killed"), [""; 0], "{}", member.transcript());
    let fed = [feed.finish()];
    subscribers.into_iter().for_each(|subscriber| drop(subscriber.close_whole(&fed)));
}

#[test]
fn a_sleeping_worker_costs_no_job_and_gets_new_ones_afterwards() {
    let cluster = Cluster::new(1);
    let (laptop, line) =
        (Laptop::on(cluster.host(0)), format!("sub t --queue g {}", cluster.guest(0)));
    let workers = [&laptop.host, cluster.host(0)].map(|host| host.start(&line));
    let feed = cluster.feed("t", 0);
    let jobs = |text: String| -> BTreeSet<u64> {
        text.lines().filter_map(|line| line.split(' ').nth(1)?.parse().ok()).collect()
    };
    let wait_for_a_new_job = || {
        let next = feed.lines();
        workers[0].wait_until("a new job", |now| jobs(now.text()).last() >= Some(&next));
    };
    for duration in SLEEPS {
        wait_for_a_new_job();
        laptop.sleep(&[&workers[0]], duration, || ());
    }
    wait_for_a_new_job();
    let fed = feed.finish();
    let done = workers.map(|mut worker| jobs(worker.terminate().exits(0).text()));
    assert_eq!((&done[0] | &done[1], fed.incomplete), (BTreeSet::from_iter(0..fed.lines), 0));
}

#[test]
fn a_responder_answers_again_after_each_sleep() {
    let cluster = Cluster::new(1);
    let (laptop, guest) = (Laptop::on(cluster.host(0)), cluster.guest(0));
    let responder = laptop.host.start(&format!("reply t pong {guest}"));
    let ask = || cluster.host(0).run(&format!("request t ping {guest}"));
    for duration in SLEEPS {
        laptop.sleep(&[&responder], duration, || ());
        let woken = Instant::now();
        while let asked = ask()
            && !asked.text().starts_with("pong")
        {
            assert!(woken.elapsed() < PATIENCE, "{asked}");
        }
    }
}

#[test]
fn the_timeout_of_a_request_counts_the_time_that_its_asker_sleeps() {
    let cluster = Cluster::new(1);
    let (laptop, guest) = (Laptop::on(cluster.host(0)), cluster.guest(0));
    let (started, mut command) =
        (cluster.machines[0].path("started"), cluster.host(0).command(&format!("reply t {guest}")));
    // The job lasts for as long as the responder does.
    let job = format!("touch {started}; while kill -0 $PPID; do sleep 1; done");
    let _responder = Process::spawn(command.args(["--", "sh", "-c", &job])).ready();
    let mut asker = laptop.host.spawn(&format!("request t ping --timeout 40s {guest}"));
    cluster.host(0).shell(&format!("until [ -e {started} ]; do sleep 0.1; done"));

    laptop.sleep(&[&asker], LONG, || ());
    let woken = Instant::now();
    let asked = asker.finish();
    assert!(!asked.succeeded() && woken.elapsed() < LONG / 2, "{:?}\n{asked}", woken.elapsed());
}
