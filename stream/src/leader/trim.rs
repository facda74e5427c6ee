//! Applies a stream's limits of age and size. A run's row stays until all of its messages are removed.

use rootcast_store::{Error, service::Transaction};

use crate::{
    rows::{Head, StreamKeys, run_at},
    wire::Definition,
};

/// How much of all streams a transaction reads for this, which also bounds its writes. It is more than a
/// transaction usually appends, so a stream does not outgrow its limit.
pub(super) const STEP_BYTES: usize = 16 << 20;
const RUN_OVERHEAD: usize = 512;
/// Messages that expire within so many milliseconds of each other may be removed together.
const AGE_PRECISION: u64 = 100;

/// Takes what it reads from `budget`, and returns the time at which it has more to do.
pub(super) fn trim(
    transaction: &mut Transaction<'_>,
    definition: &Definition,
    head: &mut Head,
    budget: &mut usize,
) -> Result<Option<u64>, Error> {
    let (config, keys, now) = (&definition.config, StreamKeys(definition.id), transaction.time());
    let expiry_of = |time: u64| config.max_age.map(|age| time.saturating_add(age));
    let is_expired = |time| expiry_of(time).is_some_and(|expiry| expiry <= now);
    let is_too_large =
        |head: &Head| head.messages > 1 && config.max_bytes.is_some_and(|limit| head.bytes > limit);
    while is_too_large(head) || head.oldest_time.is_some_and(is_expired) {
        if *budget == 0 {
            return Ok(Some(now));
        }
        let run = run_at(transaction, definition.id, head.start)?;
        head.oldest_time = run.as_ref().map(|run| run.header.time);
        let Some(run) = run.filter(|run| is_too_large(head) || is_expired(run.header.time)) else {
            break;
        };
        *budget = budget.saturating_sub(RUN_OVERHEAD + run.records.len());
        head.trimmed_time = Some(run.header.time);
        if run.is_gap() {
            head.trimmed_gap = run.header.first;
        }
        let start = head.start;
        for (sequence, record, _) in run.iter().skip_while(|(sequence, ..)| *sequence < start) {
            if !is_too_large(head) && !is_expired(run.header.time) {
                break;
            }
            (head.start, head.messages, head.bytes) =
                (sequence + 1, head.messages - 1, head.bytes - record.size());
            if config.keeps_latest {
                transaction.delete(&keys.latest(record.topic));
            }
        }
        if run.is_gap() || head.start == run.end() {
            head.start = run.end();
            transaction.delete(&keys.run(run.end() - 1));
        }
    }
    Ok(head.oldest_time.and_then(expiry_of).map(|expiry| expiry.max(now + AGE_PRECISION)))
}
