//! Subscribers and members that are stopped, killed or restarted: what receipts say meanwhile, and
//! what a subscriber is told when it is back.

use std::{
    io::Write,
    time::{Duration, Instant},
};

use rustix::process::Signal;
use serde_json::json;

use crate::{
    MAX_PAYLOAD,
    harness::{Process, Transcript, count_gaps, root_of, wait_for_message_or_gap},
    in_parallel, numbers, until,
    workdir::{MEMBER, WorkDir},
};

/// Kills a silent peer after 3.5 s, where the default takes 10 s.
const QUICK_KILL: &str = "node.fatal_lost_messages = 4";
/// The least time that this takes from the peer's last packet.
const QUICK_KILL_TIME: Duration = Duration::from_millis(4 * 680);

/// Members that only relay, and commands that share their settings.
struct Relays {
    members: Vec<Process>,
    dir: WorkDir,
}

impl Relays {
    fn new(count: usize, config: &str) -> Self {
        let mut relays = Self { members: Vec::new(), dir: WorkDir::new() };
        relays.dir.write("config.toml", config);
        for _ in 0..count {
            let member = relays.spawn(&format!("{MEMBER} --json")).ready();
            relays.members.push(member);
        }
        relays
    }

    /// Starts a command that joins through the first member, if there is one.
    fn spawn(&self, line: &str) -> Process {
        self.spawn_through(self.members.first(), line)
    }

    fn spawn_through(&self, member: Option<&Process>, line: &str) -> Process {
        let mut command = self.dir.command(&format!("ROOTCAST_CONFIG=config.toml {line}"));
        Process::spawn(command.envs(member.map(|it| ("ROOTCAST_JOIN", it.addr()))))
    }

    fn run(&self, line: &str) -> Transcript {
        self.spawn(line).finish()
    }

    /// A `sub --json` in this role, and its topic.
    fn subscriber(&self, role: Role) -> (Process, String) {
        let flags = if role == Role::Guest { "" } else { "--listen 127.0.0.1:0" };
        // The id must be known before the topic is chosen.
        let mut first = self.spawn_through(None, &format!("{MEMBER} --key-file key")).ready();
        let topic = topic_where(self.members.iter().chain([&first]), |root| {
            (root == self.members.len()) == (role == Role::Root)
        });
        first.terminate().exits(0);
        (self.spawn(&format!("sub {topic} --json --key-file key {flags}")).ready(), topic)
    }

    fn wait_until_killed(&self, peer: &Process) {
        until("a kill", || self.members.iter().any(|it| it.peers("killed").contains(&peer.id())));
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Role {
    Guest,
    Member,
    Root,
}

const ROLES: [Role; 3] = [Role::Guest, Role::Member, Role::Root];

/// A topic whose root, as an index into the members, is wanted.
fn topic_where<'a>(
    members: impl Iterator<Item = &'a Process> + Clone,
    is_wanted: impl Fn(usize) -> bool,
) -> String {
    let mut topics = (0..).map(|number| format!("t{number}"));
    topics.find(|topic| is_wanted(root_of(topic, members.clone()))).unwrap()
}

#[test]
fn a_stopped_subscriber_is_named_in_receipts_and_is_told_what_it_missed() {
    in_parallel(ROLES, |role| {
        let relays = Relays::new(2, "");
        let (mut stopped, topic) = relays.subscriber(role);
        let other = relays.spawn(&format!("sub {topic}")).ready();
        stopped.signal(Signal::STOP);
        // The first publisher waits out the grace, so the second comes and goes after it.
        for message in ["first", "second"] {
            relays.run(&format!("pub {topic} {message}")).fails(5, &stopped.id());
        }
        other.wait_for_lines(2);
        stopped.signal(Signal::CONT);
        wait_for_message_or_gap(&stopped, 2);
    });
}

#[test]
fn the_only_subscriber_counts_until_it_is_killed_and_is_told_what_it_missed() {
    in_parallel(ROLES, |role| {
        let relays = Relays::new(2, QUICK_KILL);
        let (mut stopped, topic) = relays.subscriber(role);
        let since = Instant::now();
        stopped.signal(Signal::STOP);
        let mut publishers = 0;
        until("a receipt with no subscribers", || {
            publishers += 1;
            let ended = relays.run(&format!("pub {topic} hi --json"));
            let is_unheard = ended.json()[0]["no_subscribers"] == 1;
            ended.exits(if is_unheard { 4 } else { 5 });
            is_unheard
        });
        assert!(publishers > 1 && since.elapsed() > QUICK_KILL_TIME, "{role:?}");
        stopped.signal(Signal::CONT);
        wait_for_message_or_gap(&stopped, publishers);
    });
}

#[test]
fn a_killed_subscriber_spoils_no_receipt_and_is_told_what_it_missed() {
    in_parallel(ROLES, |role| {
        let relays = Relays::new(2, QUICK_KILL);
        let (mut stopped, topic) = relays.subscriber(role);
        let _other = relays.spawn(&format!("sub {topic}")).ready();
        stopped.signal(Signal::STOP);
        relays.wait_until_killed(&stopped);
        let mut publishers = 0;
        until("a complete receipt", || {
            publishers += 1;
            relays.run(&format!("pub {topic} hi")).succeeded_or_exits(5)
        });
        stopped.signal(Signal::CONT);
        wait_for_message_or_gap(&stopped, publishers);
    });
}

#[test]
fn a_killed_subscriber_that_has_missed_nothing_gets_no_gap() {
    in_parallel(ROLES, |role| {
        let relays = Relays::new(2, QUICK_KILL);
        let (mut stopped, topic) = relays.subscriber(role);
        relays.run(&format!("pub {topic} before")).exits(0);
        stopped.signal(Signal::STOP);
        relays.wait_until_killed(&stopped);
        stopped.signal(Signal::CONT);

        // This publisher stays until the subscriber is back.
        let mut publisher = relays.spawn(&format!("pub {topic} --lines"));
        let mut input = publisher.stdin();
        input.write_all(b"after\n").unwrap();
        stopped.wait_until("the message", |now| now.text().contains("\"after\""));
        // A gap of an unknown publisher would come one kill time after the return.
        std::thread::sleep(QUICK_KILL_TIME * 2);
        let ended = stopped.terminate().exits(0);
        assert_eq!(count_gaps(&ended), 0, "{ended}");
    });
}

#[test]
fn a_founder_that_restarts_on_its_port_never_says_that_nobody_subscribes() {
    let cases = [("", false), ("", true), ("--key-file key", false), ("--key-file key", true)];
    in_parallel(cases, |(key, is_killed_first)| {
        let mut relays = Relays::new(0, QUICK_KILL);
        let mut founder = relays.spawn(&format!("{MEMBER} {key}")).ready();
        let join = |line: &str| relays.spawn_through(Some(&founder), line).ready();
        let members = [(); 2].map(|()| join(&format!("{MEMBER} --json")));
        let subscriber = join("sub t --json --listen 127.0.0.1:0");
        relays.members.extend(members);

        founder.crash();
        if is_killed_first {
            relays.wait_until_killed(&founder);
        }
        let line = format!("node --listen {} {key}", founder.addr());
        drop(founder);
        let founder = relays.spawn_through(None, &line).ready();
        let mut publishers = 0;
        until("a complete receipt", || {
            publishers += 1;
            relays.spawn_through(Some(&founder), "pub t hi").finish().succeeded_or_exits(5)
        });
        subscriber.wait_until("the message", |now| now.text().contains("\"hi\""));
        wait_for_message_or_gap(&subscriber, publishers);
    });
}

#[test]
fn a_founder_is_in_doubt_while_peers_call_that_it_cannot_join() {
    // Its peer has another join address, so only looks for the id that the founder had.
    let mut relays = Relays::new(2, "");
    let mut old = relays.members.pop().unwrap();
    let _subscriber = relays.spawn("sub t").ready();
    old.crash();
    relays.members[0].wait_for_json(&old.peer_event("doomed"));
    let line = format!("node --listen {}", old.addr());
    drop(old);
    let founder = relays.spawn_through(None, &line).ready();
    relays.spawn_through(Some(&founder), "pub t hi").finish().fails(5, "cut off");
}

#[test]
fn a_sole_member_on_a_fixed_port_is_sure_of_its_receipts_at_first_and_after_a_restart() {
    in_parallel(["", "--key-file key"], |key| {
        let mut relays = Relays::new(1, QUICK_KILL);
        let line = format!("node --listen {} {key}", relays.members[0].addr());
        relays.members.remove(0).terminate().exits(0);
        let member = relays.spawn(&line).ready();
        relays.members.push(member);
        let subscriber = relays.spawn("sub t --json").ready();
        relays.run("pub t first").exits(0);
        relays.run("pub unheard hi").exits(4);

        relays.members.clear();
        let member = relays.spawn(&line).ready();
        relays.members.push(member);
        // This wait is shorter than the retention age, for which a member in doubt stays so.
        let mut publishers = 1;
        until("a complete receipt", || {
            publishers += 1;
            relays.run("pub t again").succeeded_or_exits(5)
        });
        wait_for_message_or_gap(&subscriber, publishers);
    });
}

#[test]
fn a_member_that_has_lost_its_only_fellow_is_in_doubt_for_the_retention_age() {
    let config = format!("{QUICK_KILL}\nnode.retention_age = \"6s\"");
    in_parallel([Signal::KILL, Signal::TERM], |signal| {
        let mut relays = Relays::new(2, &config);
        let lost = Instant::now();
        if signal == Signal::TERM {
            relays.members[1].terminate().exits(0);
            return drop(relays.run("pub t hi").exits(4));
        }
        relays.members[1].crash();
        relays.wait_until_killed(&relays.members[1]);
        relays.run("pub t hi").fails(5, "cut off");
        until("the end of the doubt", || {
            relays.run("pub t hi --json").json()[0]["incomplete"] == 0
        });
        assert!(lost.elapsed() > Duration::from_secs(6));
        relays.run("pub t hi").exits(4);
    });
}

#[test]
fn the_crash_of_a_root_or_a_host_with_no_subscription_spoils_no_receipt() {
    // The members host the publisher, one subscriber, the other, and nobody.
    in_parallel([(0, 3), (1, 3), (3, 3), (1, 1)], |(victim, root)| {
        let mut relays = Relays::new(4, "");
        let topic = topic_where(relays.members.iter(), |it| it == root);
        let through = |member: usize, line| relays.spawn_through(relays.members.get(member), line);
        let (subscribe, publish) =
            (format!("sub {topic}"), format!("pub {topic} --lines --json --expect 2"));
        let subscribers = [1, 2].map(|host| through(host, &subscribe).ready());
        let mut publisher = through(0, &publish);
        let mut input = publisher.stdin();
        for number in 0..100 {
            input.write_all(numbers(number..number + 1).as_bytes()).unwrap();
            if number == 50 {
                relays.members[victim].crash();
            }
            subscribers[1].wait_for_lines(number + 1);
        }
        drop(input);

        let totals = json!({"published": 100, "complete": 100, "incomplete": 0,
                            "no_subscribers": 0, "subscribers": 2, "stored": 0});
        assert_eq!(publisher.finish().exits(0).json(), [totals]);
        for mut subscriber in subscribers {
            let ended = subscriber.terminate().exits(0);
            assert!(ended.text() == numbers(0..100), "{ended}");
            assert!(!ended.notes().iter().any(|note| note.starts_with("gap")), "{ended}");
        }
    });
}

#[test]
fn a_publisher_that_gives_up_in_mid_transfer_leaves_a_gap_at_once() {
    let relays = Relays::new(2, "");
    let mut subscriber = relays.spawn("sub t --json").ready();
    let mut publisher = relays.spawn("pub t --lines --timeout 1s");
    let mut input = publisher.stdin();
    input.write_all(b"first\n").unwrap();
    subscriber.wait_for_lines(1);
    subscriber.signal(Signal::STOP);
    // More than the windows let the publisher send ahead.
    let line = format!("{}\n", "x".repeat(MAX_PAYLOAD / 8));
    input.write_all(line.repeat(40).as_bytes()).unwrap();
    drop(input);
    publisher.finish().fails(5, "unconfirmed");

    // This wait is shorter than the retention age, after which any unfinished flow leaves a gap.
    subscriber.signal(Signal::CONT);
    subscriber.wait_until("a gap", |now| now.stdout.windows(5).any(|word| word == b"\"gap\""));
}
