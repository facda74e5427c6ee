//! Damaged frames. Whatever the bytes, an engine answers with an error or goes on, and never panics.

use std::net::SocketAddr;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rootcast_engine::{
    Contact, Engine, Event, Incarnation, NodeId, Scope, Settings, StartMode, Time,
};

use crate::harness::*;

fn contact(index: usize) -> Contact {
    let addr = SocketAddr::from(([127, 0, 0, 1], index as u16 + 1));
    Contact { id: NodeId::new((index as u128 + 1) << 125), addr: Some(addr) }
}

fn engine(index: usize) -> Engine {
    let start = if index == 0 { StartMode::Alone } else { StartMode::Join };
    Engine::new(Time::ZERO, contact(index), Incarnation(index as u64), Settings::lan(), start)
}

#[test]
fn bytes_that_are_no_frame_are_an_error_and_leave_no_trace() {
    let mut engine = engine(0);
    for bytes in [&b""[..], b"\xff\xff\xff", b"GET / HTTP/1.1", b"\x00\x01\x00\x00\x00\x00stray"] {
        let Contact { id, addr } = contact(1);
        assert!(engine.handle_frame(Time::ZERO, id, addr.unwrap(), bytes.to_vec().into()).is_err());
    }
    assert!(engine.poll_transmit(Time::ZERO).is_none());
}

#[test]
fn engines_whose_frames_are_damaged_on_the_way_do_not_panic() {
    for_seeds(60, |seed| {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let mut engines = [0, 1, 2].map(engine);
        let (scope, mut now) = (topic("a/b"), Time::ZERO);
        let Scope::Topic(name) = &scope else { unreachable!() };
        engines.iter_mut().for_each(|engine| _ = engine.subscribe(now, (&scope).into()));
        let (mut refused, mut taken) = (0, 0);
        for step in 0..1500 {
            let from = step % 3;
            now = now + ms(5);
            engines[from].handle_timeout(now);
            engines[from].publish(now, name.clone(), b"payload").unwrap();
            while let Some(event) = engines[from].poll_event(now) {
                if let Event::DialSeeds = event {
                    engines[from].handle_seed(now, contact(0));
                }
            }
            while let Some(transmit) = engines[from].poll_transmit(now) {
                let mut frame = [&transmit.head[..], &transmit.body].concat();
                let is_damaged = random.random_bool(0.05);
                if is_damaged {
                    let at = random.random_range(0..frame.len());
                    let huge = vec![0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x01];
                    frame.splice(
                        at..=at,
                        if random.random() { huge } else { vec![random.random()] },
                    );
                }
                let Some(to) = (0..3).find(|to| contact(*to).id == transmit.to.id) else {
                    continue;
                };
                let Contact { id, addr } = contact(from);
                match engines[to].handle_frame(now, id, addr.unwrap(), frame.into()) {
                    Ok(()) => taken += u32::from(is_damaged),
                    Err(_) => refused += 1,
                }
            }
        }
        assert!(refused > 0 && taken > 0);
    });
}
