//! Works out a topic's root from the members' ids alone, so that a test can aim a crash at it.

use super::Process;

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
