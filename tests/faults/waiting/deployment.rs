//! Follows the deployment in `docs/operations.md` on three machines that are 20 ms apart. Every
//! command, file and address is read from the page.

use std::time::Duration;

use crate::harness::{Lan, Launcher, Machine, Process};

const PAGE: &str = include_str!("../../../docs/operations.md");
const ONE_WAY: Duration = Duration::from_millis(10);

/// A numbered part of the page, with one block of code.
struct DocStep {
    /// What follows "on" in its heading.
    target: &'static str,
    before: &'static str,
    code: &'static str,
    after: &'static str,
}

#[test]
fn the_deployment_page_works_word_for_word() {
    let mut parts = between(PAGE, "\n## Deployment on three hosts\n", "\n## ").split("\n### ");
    let ips = between(parts.next().unwrap(), "The hosts here are ", ", each").replace(" and", ",");
    let steps = <[DocStep; 6]>::try_from(Vec::from_iter(parts.map(DocStep::read)));
    let Ok([directories, secret, config, member, subscriber, publisher]) = steps else {
        panic!("the page no longer has six steps");
    };
    let lan = Lan::new();
    let machines = Vec::from_iter(ips.split(", ").map(|ip| lan.machine_at(ip)));
    let launchers = Vec::from_iter(machines.iter().map(install));
    let delay = lan.delay(ONE_WAY);
    let on = |step: &DocStep| match step.target {
        "every host" => &launchers[..],
        "one host" => &launchers[..1],
        ip => &launchers[machines.iter().position(|it| it.ip == ip).expect(ip)..][..1],
    };

    for step in [&directories, &secret] {
        on(step).iter().for_each(|launcher| drop(launcher.shell(step.code)));
    }
    assert!(secret.after.contains("Copy that file to the same place on the other hosts"));
    let (file, transfer) = (between(secret.code, "> ", ")"), machines[0].path("parcel"));
    launchers[0].shell(&format!("cp -p {file} {transfer}"));
    launchers[1..]
        .iter()
        .for_each(|launcher| drop(launcher.shell(&format!("cp -p {transfer} {file}"))));
    let write = format!("cat > {} <<'END'\n{}\nEND", between(config.before, "`", "`"), config.code);
    on(&config).iter().for_each(|launcher| drop(launcher.shell(&write)));

    // "In any order": the last one by itself, and then the others at once.
    let (last, others) = on(&member).split_last().unwrap();
    let first = member.spawn(last).ready();
    let others = Vec::from_iter(others.iter().map(|launcher| member.spawn(launcher)));
    let mut members = Vec::from_iter(others.into_iter().map(Process::ready).chain([first]));
    let subscribe_and_publish = || {
        let mut subscribing = subscriber.spawn(&on(&subscriber)[0]).ready();
        publisher.spawn(&on(&publisher)[0]).finish().exits(0);
        let promised = between(publisher.after, "The subscriber prints `", "`");
        assert_eq!(subscribing.finish().exits(0).text(), format!("{promised}\n"));
    };
    subscribe_and_publish();

    // The unit's command takes the place of the one by hand, and each node keeps its id.
    let unit = DocStep { code: between(PAGE, "\nExecStart=", "\n"), ..member };
    for (launcher, process) in launchers.iter().zip(&mut members) {
        let id = process.id();
        process.terminate().exits(0);
        *process = unit.spawn(launcher).ready();
        assert_eq!(process.id(), id);
    }
    subscribe_and_publish();

    let (name, join) =
        (between(config.code, "cluster = \"", "\""), format!("{}:7420", machines[1].ip));
    let across = format!("pub t hi --cluster {name} --secret-file {file} --join {join}");
    let across =
        |more: &str| DocStep::run(&launchers[0], &format!("rootcast {across} {more}")).finish();
    across("").exits(4);
    drop(delay);
    // So no packet had a way around the delay.
    across("--timeout 2s").exits(3);
}

/// Gives the machine empty system folders of its own, and the binary where the page has it.
fn install(machine: &Machine) -> Launcher {
    machine.launcher.shell(&format!(
        "mount -t tmpfs none /usr/local/bin
         cp '{}' /usr/local/bin
         mount -t tmpfs none /var/lib
         mount -t tmpfs none /etc",
        env!("CARGO_BIN_EXE_rootcast")
    ));
    machine.launcher.through(&["env", "-i", "PATH=/usr/local/bin:/usr/bin:/bin"])
}

impl DocStep {
    fn read(part: &'static str) -> Self {
        let [before, block, after] = Vec::from_iter(part.split("```"))[..] else {
            panic!("not one block of code in {part}");
        };
        let (_language, code) = block.split_once('\n').unwrap();
        Self { target: between(before, ", on ", "\n"), before, code: code.trim_end(), after }
    }

    fn spawn(&self, launcher: &Launcher) -> Process {
        Self::run(launcher, self.code)
    }

    fn run(launcher: &Launcher, command: &str) -> Process {
        Process::spawn(launcher.program("sh").args(["-c", &format!("exec {command}")]))
    }
}

#[track_caller]
fn between<'a>(text: &'a str, start: &str, end: &str) -> &'a str {
    let found = text.split_once(start).and_then(|(_, rest)| rest.split_once(end));
    found.unwrap_or_else(|| panic!("the page has no {start:?} ... {end:?} in {text}")).0
}
