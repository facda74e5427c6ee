//! Observes the ring from outside: where a topic's root is, and that there is one ring.

use std::time::Instant;

use super::{Launcher, Process, TIMEOUT};

/// The index of the member whose id is closest to the topic's key.
pub fn root_of<'a>(topic: &str, members: impl IntoIterator<Item = &'a Process>) -> usize {
    let hash = blake3::Hasher::new().update(b"t").update(topic.as_bytes()).finalize();
    let key = u128::from_be_bytes(*hash.as_bytes().first_chunk().unwrap());
    let distance = |member: &Process| {
        let id = u128::from_str_radix(&member.id(), 16).unwrap();
        id.wrapping_sub(key).min(key.wrapping_sub(id))
    };
    members.into_iter().enumerate().min_by_key(|(_, member)| distance(member)).unwrap().0
}

/// Waits until a direct message that enters at each member finds the next one. If there were two
/// rings, one of those steps would lead from one to the other. Members are `(id, address)`.
#[track_caller]
pub fn wait_for_one_ring(launcher: &Launcher, flags: &str, members: &[(String, String)]) {
    let start = Instant::now();
    for ((_, entry), (next, _)) in members.iter().zip(members.iter().cycle().skip(1)) {
        let send = || launcher.run(&format!("send {next} hello --join {entry} {flags}"));
        while let ended = send()
            && !ended.succeeded()
        {
            assert!(start.elapsed() < TIMEOUT, "the ring is split\n{ended}");
        }
    }
}
