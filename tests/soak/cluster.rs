//! The running cluster: starts it, injects faults, and checks the promises.

use std::{collections::BTreeMap, time::Instant};

use rustix::process::Signal;

use crate::{
    faults::FaultStep,
    harness::{Lan, Machine, Notice, wait_for_one_ring},
    promises,
    slot::{ProcessSlot, ROLES, RunningProcess},
};

pub struct SoakCluster {
    pub slots: Vec<ProcessSlot>,
    lan: Lan,
    secret: String,
    /// How many lines had been written to each publisher's incarnation that was killed.
    ended_flows: BTreeMap<String, u64>,
    active_faults: usize,
    /// The cuts, and the faults that began during another. After each, no survivor may be able to
    /// tell a subscriber what it missed.
    compound_faults: usize,
}

impl SoakCluster {
    pub fn start() -> Self {
        let lan = Lan::new();
        let machines = ROLES.map(|_| lan.machine());
        let secret = machines[0].launcher.run("secret").exits(0).text();
        let secret = format!("--secret-file {}", machines[0].file("secret", &secret));
        let seeds = Vec::from_iter(machines[..3].iter().map(Machine::addr)).join(",");
        let flags = format!("{secret} --join {seeds}");
        let slots =
            machines.into_iter().enumerate().map(|(index, it)| ProcessSlot::new(index, it, &flags));
        let mut cluster = Self {
            slots: slots.collect(),
            lan,
            secret,
            ended_flows: BTreeMap::new(),
            active_faults: 0,
            compound_faults: 0,
        };
        // The publishers come last, so every subscriber must get every line.
        for index in 0..ROLES.len() {
            cluster.slots[index].start();
            if cluster.slots[index].publisher().is_none() {
                cluster.slots[index].process().unwrap().wait_for_note("ready ");
            }
            cluster.check();
        }
        cluster.catch_up();
        cluster
    }

    pub fn apply(&mut self, step: &FaultStep) {
        if matches!(step, FaultStep::Restart(_) | FaultStep::Continue(_) | FaultStep::Heal) {
            self.active_faults -= 1;
        } else {
            let is_compound = self.active_faults > 0 || matches!(step, FaultStep::Cut(_));
            self.compound_faults += usize::from(is_compound);
            self.active_faults += 1;
        }
        match *step {
            FaultStep::Kill(index) => {
                self.check();
                let slot = &mut self.slots[index];
                slot.kills += 1;
                if let Some(RunningProcess::Publisher(publisher)) = slot.running.take() {
                    self.ended_flows.insert(publisher.name.clone(), publisher.lines());
                }
            }
            FaultStep::Restart(index) => self.slots[index].start(),
            FaultStep::Stop(index) => self.slots[index].process_mut().unwrap().signal(Signal::STOP),
            FaultStep::Continue(index) => {
                self.slots[index].process_mut().unwrap().signal(Signal::CONT)
            }
            FaultStep::Cut(ref side) => {
                let machines = |inside| {
                    let slots = self.slots.iter().filter(|it| side.contains(&it.index) == inside);
                    Vec::from_iter(slots.map(|slot| &slot.machine))
                };
                self.lan.cut(&machines(true), &machines(false));
            }
            FaultStep::Heal => self.lan.heal(),
        }
    }

    /// Fails if a process has ended by itself, or a subscriber has seen a promise broken.
    pub fn check(&mut self) {
        for index in 0..self.slots.len() {
            self.slots[index].process_mut().into_iter().for_each(|it| it.assert_running());
            let ready = self.slots[index].process().is_some_and(|it| it.is_ready());
            let written = self.lines_written();
            if let (true, Some(RunningProcess::Subscriber(_, start))) =
                (ready, &mut self.slots[index].running)
            {
                start.get_or_insert(written);
            }
            if let Some(RunningProcess::Subscriber(subscriber, Some(start))) =
                &self.slots[index].running
            {
                let log = subscriber.log();
                if let Err(fault) = promises::check(&log, start, &self.slots, self.compound_faults)
                {
                    panic!("subscriber {index}: {fault}\n{log:#?}");
                }
            }
        }
    }

    /// With the faults over, there must be one ring, and everything must arrive.
    pub fn conclude(mut self) {
        let stable_since = Instant::now();
        self.catch_up();
        let members = self.slots.iter().filter(|slot| slot.role.member);
        let members = Vec::from_iter(members.map(|slot| (slot.id.clone(), slot.machine.addr())));
        wait_for_one_ring(&self.slots[0].machine.launcher, &self.secret, &members);
        println!(
            "all had caught up, in one ring, {:.2?} after the last fault",
            stable_since.elapsed()
        );
        self.check();

        let (published, mut delivered, mut gaps) =
            (self.lines_written().values().sum::<u64>(), 0, 0);
        self.slots.iter().filter_map(ProcessSlot::publisher).for_each(|publisher| publisher.stop());
        for index in 0..self.slots.len() {
            let is_publisher =
                |running: &mut RunningProcess| matches!(running, RunningProcess::Publisher(_));
            let Some(RunningProcess::Publisher(publisher)) =
                self.slots[index].running.take_if(is_publisher)
            else {
                continue;
            };
            let totals = publisher.finish_allowing_no_subscribers();
            for slot in self.slots.iter().filter(|it| self.slots[index].publishes_to(&it.role)) {
                if let Some(RunningProcess::Subscriber(subscriber, _)) = &slot.running {
                    assert_eq!(
                        subscriber.wait_for(&totals.name, totals.lines).next(&totals.name),
                        totals.lines
                    );
                }
            }
        }
        self.check();
        for slot in &mut self.slots {
            if let Some(RunningProcess::Subscriber(subscriber, _)) = &slot.running {
                let log = subscriber.log();
                let mut changes = log.notices.iter().filter(|it| !matches!(it, Notice::Gap { .. }));
                assert_ne!(
                    changes.next_back(),
                    Some(&Notice::Detached),
                    "subscriber {}",
                    slot.index
                );
                delivered +=
                    log.flows.values().map(|it| it.next - it.first - it.missed).sum::<u64>();
                gaps += log.gaps().len();
            }
            slot.process_mut().into_iter().for_each(|it| drop(it.terminate().exits(0)));
        }
        println!(
            "{published} lines written; the subscribers that are up got {delivered}, and {gaps} gaps, \
             all of publishers that were killed"
        );
    }

    /// Waits until each subscriber has a line from each of its publishers that has not been written
    /// yet.
    fn catch_up(&self) {
        for slot in &self.slots {
            let Some(RunningProcess::Subscriber(subscriber, _)) = &slot.running else { continue };
            let publishers = self.slots.iter().filter(|it| it.publishes_to(&slot.role));
            publishers
                .filter_map(ProcessSlot::publisher)
                .for_each(|publisher| drop(subscriber.catch_up(publisher)));
        }
    }

    /// How many lines have been written to each flow.
    fn lines_written(&self) -> BTreeMap<String, u64> {
        let publishers = self.slots.iter().filter_map(ProcessSlot::publisher);
        let live = publishers.map(|publisher| (publisher.name.clone(), publisher.lines()));
        live.chain(self.ended_flows.clone()).collect()
    }
}
