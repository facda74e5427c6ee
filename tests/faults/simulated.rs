//! The simulator against reality: one crash, on sockets and in virtual time, with the recovery times
//! printed side by side.

use std::{collections::BTreeSet, fs, time::Duration};

use rustix::process::Signal;

use crate::{
    harness::{Launcher, LinePublisher, NetNamespace, Pace, root_of},
    strict_subscriber::StrictSubscriber,
};

const PACE: Pace = Pace { line_bytes: 200, interval: Duration::from_millis(20) };

const SCENARIO: &str = r#"
nodes = 32
duration = "8s"
network = { latency = "100us", jitter = "400us" }
topics = [{ subscribers = 32, publishers = 1, rate = 50, size = 200 }]

[[faults]]
at = "3s"
kind = "crash-roots"
"#;

#[test]
fn thirty_two_members_lose_their_root_on_sockets_and_simulated() {
    for others in [0, 8] {
        let (real, mut simulated) = (on_sockets(others), simulated(others));
        simulated.sort_by(f64::total_cmp);
        let [least, median, most] =
            [0, simulated.len() / 2, simulated.len() - 1].map(|index| simulated[index]);
        println!(
            "the root and {others} others crash: silence {real:.2?} on sockets; simulated \
             {median:.2}s, from {least:.2}s to {most:.2}s in {} seeds",
            simulated.len()
        );
    }
}

fn on_sockets(others: usize) -> Duration {
    let namespace = NetNamespace::new();
    let launcher = &namespace.launcher;
    let mut subscribers = vec![StrictSubscriber::start(launcher, "t --listen 127.0.0.1:0")];
    let member = format!("--listen 127.0.0.1:0 --join {}", subscribers[0].process.addr());
    subscribers.extend((1..31).map(|_| StrictSubscriber::start(launcher, &format!("t {member}"))));
    let publisher = LinePublisher::start(launcher, &member, "t", PACE);
    subscribers.iter().for_each(|subscriber| subscriber.wait_for("t", 150));

    let mut victims = BTreeSet::from([root_of("t", subscribers.iter().map(|it| &it.process))]);
    let bystanders = Vec::from_iter((0..31).filter(|index| !victims.contains(index)).take(others));
    victims.extend(bystanders);
    victims.iter().for_each(|victim| subscribers[*victim].process.signal(Signal::KILL));
    victims.into_iter().rev().for_each(|victim| drop(subscribers.remove(victim)));

    subscribers.iter().for_each(|subscriber| subscriber.wait_for("t", 400));
    let totals = [publisher.finish()];
    subscribers.into_iter().map(|subscriber| subscriber.finish(&totals)).max().unwrap()
}

/// The longest silence of each seed in which the publisher survives.
fn simulated(others: usize) -> Vec<f64> {
    let mut scenario = SCENARIO.to_owned();
    if others > 0 {
        let fraction = others as f64 / 32.0;
        scenario += &format!("[[faults]]\nat = '3s'\nkind = 'crash'\nfraction = {fraction}\n");
    }
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("crash.toml");
    fs::write(&file, scenario).unwrap();
    let sweep = Launcher::default().run(&format!("sim {} --seeds 0..20 --json", file.display()));
    let runs = sweep.exits(0).json().into_iter().filter(|run| run["published"] == 400);
    runs.map(|run| run["longest_silence_s"].as_f64().unwrap()).collect()
}
