//! The running cluster: starting it, putting faults to it, and holding it to the promises.

use std::{collections::BTreeMap, time::Instant};

use rustix::process::Signal;

use crate::{
    faults::Step,
    harness::{Lan, Machine, Notice, wait_for_one_ring},
    promises,
    slot::{CAST, Running, Slot},
};

pub struct Site {
    pub slots: Vec<Slot>,
    lan: Lan,
    secret: String,
    /// How many lines each run of a publisher that was killed had been fed.
    ended_runs: BTreeMap<String, u64>,
}

impl Site {
    pub fn start() -> Self {
        let lan = Lan::new();
        let machines = CAST.map(|_| lan.machine());
        let secret = machines[0].host.run("secret").exits(0).text();
        let secret = format!("--secret-file {}", machines[0].file("secret", &secret));
        let seeds = Vec::from_iter(machines[..3].iter().map(Machine::addr)).join(",");
        let flags = format!("{secret} --join {seeds}");
        let slots =
            machines.into_iter().enumerate().map(|(index, it)| Slot::new(index, it, &flags));
        let mut site = Self { slots: slots.collect(), lan, secret, ended_runs: BTreeMap::new() };
        // The publishers come last, so every subscriber is owed every line.
        for index in 0..CAST.len() {
            site.slots[index].start();
            if site.slots[index].feed().is_none() {
                site.slots[index].process().unwrap().wait_for_note("ready ");
            }
            site.check();
        }
        site.catch_up();
        site
    }

    pub fn apply(&mut self, step: &Step) {
        match *step {
            Step::Kill(index) => {
                self.check();
                let slot = &mut self.slots[index];
                slot.kills += 1;
                if let Some(Running::Publisher(feed)) = slot.running.take() {
                    self.ended_runs.insert(feed.name.clone(), feed.lines());
                }
            }
            Step::Restart(index) => self.slots[index].start(),
            Step::Stop(index) => self.slots[index].process_mut().unwrap().signal(Signal::STOP),
            Step::Continue(index) => self.slots[index].process_mut().unwrap().signal(Signal::CONT),
            Step::Cut(ref side) => {
                let machines = |inside| {
                    let slots = self.slots.iter().filter(|it| side.contains(&it.index) == inside);
                    Vec::from_iter(slots.map(|slot| &slot.machine))
                };
                self.lan.cut(&machines(true), &machines(false));
            }
            Step::Heal => self.lan.heal(),
        }
    }

    /// Fails if a process has ended by itself, or a subscriber has seen a promise broken.
    pub fn check(&mut self) {
        for index in 0..self.slots.len() {
            self.slots[index].process_mut().into_iter().for_each(|it| it.assert_running());
            let ready = self.slots[index].process().is_some_and(|it| it.is_ready());
            let fed = self.fed();
            if let (true, Some(Running::Subscriber(_, start))) =
                (ready, &mut self.slots[index].running)
            {
                start.get_or_insert(fed);
            }
            if let Some(Running::Subscriber(ledger, Some(start))) = &self.slots[index].running {
                let book = ledger.book();
                if let Err(fault) = promises::check(&book, start, &self.slots) {
                    panic!("subscriber {index}: {fault}\n{book:#?}");
                }
            }
        }
    }

    /// With the faults over, there must be one ring, and everything must arrive.
    pub fn conclude(mut self) {
        let calm = Instant::now();
        self.catch_up();
        let members = self.slots.iter().filter(|slot| slot.role.member);
        let members = Vec::from_iter(members.map(|slot| (slot.id.clone(), slot.machine.addr())));
        wait_for_one_ring(&self.slots[0].machine.host, &self.secret, &members);
        println!("all had caught up, in one ring, {:.2?} after the last fault", calm.elapsed());
        self.check();

        let (published, mut delivered, mut gaps) = (self.fed().values().sum::<u64>(), 0, 0);
        self.slots.iter().filter_map(Slot::feed).for_each(|feed| feed.enough());
        for publisher in 0..self.slots.len() {
            let is_publisher = |running: &mut Running| matches!(running, Running::Publisher(_));
            let Some(Running::Publisher(feed)) =
                self.slots[publisher].running.take_if(is_publisher)
            else {
                continue;
            };
            let fed = feed.finish_however_received();
            for slot in self.slots.iter().filter(|it| self.slots[publisher].publishes_to(&it.role))
            {
                if let Some(Running::Subscriber(ledger, _)) = &slot.running {
                    assert_eq!(ledger.wait_for(&fed.name, fed.lines).next(&fed.name), fed.lines);
                }
            }
        }
        self.check();
        for slot in &mut self.slots {
            if let Some(Running::Subscriber(ledger, _)) = &slot.running {
                let book = ledger.book();
                let mut news = book.notices.iter().filter(|it| !matches!(it, Notice::Gap { .. }));
                assert_ne!(news.next_back(), Some(&Notice::Detached), "subscriber {}", slot.index);
                delivered +=
                    book.runs.values().map(|it| it.next - it.first - it.missed).sum::<u64>();
                gaps += book.gaps().len();
            }
            slot.process_mut().into_iter().for_each(|it| drop(it.terminate().exits(0)));
        }
        println!(
            "{published} lines fed; the subscribers that are up got {delivered}, and {gaps} gaps, \
             all of publishers that were killed"
        );
    }

    /// Waits until each subscriber has a line of each of its feeds that is not fed yet.
    fn catch_up(&self) {
        for slot in &self.slots {
            let Some(Running::Subscriber(ledger, _)) = &slot.running else { continue };
            let publishers = self.slots.iter().filter(|it| it.publishes_to(&slot.role));
            publishers.filter_map(Slot::feed).for_each(|feed| drop(ledger.catch_up(feed)));
        }
    }

    /// How many lines each run has been fed.
    fn fed(&self) -> BTreeMap<String, u64> {
        let feeds = self.slots.iter().filter_map(Slot::feed);
        let live = feeds.map(|feed| (feed.name.clone(), feed.lines()));
        live.chain(self.ended_runs.clone()).collect()
    }
}
