//! The body of a batch: its layout, parsing it into messages, and building filtered batches.
//!
//! Each topic has a section, and is listed in the batch's `topics`. A section is its records
//! followed by a zero. A record is the step from the previous message's number to its own, twice its
//! payload's length, and the payload. If that length has 1 added, an envelope and its length come
//! before the payload.
//!
//! A filtered batch has the same form, after a preface. That lists the positions of the kept
//! messages, and the constraints that were not evaluable for the skipped ones.

use std::{collections::BTreeMap, ops::Range, sync::Arc};

use bytes::Bytes;
use rootcast_base::bounded;
use rootcast_filter::ConstraintShape;
use rootcast_reliability::{
    MessageNumber, Seq,
    flow::{Batch, BatchContent, BatchPayload},
};

use super::codec::{encode, take};

/// What ends a section, since no step is zero.
pub(crate) const END: u8 = 0;

/// How many constraint shapes a filtered batch reports at most.
const MAX_MISSES: usize = 16;

/// How many messages were not evaluable for the constraints of each shape.
pub(crate) type Misses = Vec<(ConstraintShape, u32)>;

/// Some of a batch's messages, as ascending ranges of slots. No range spans two sections.
pub(crate) type Picks = Vec<Range<usize>>;

#[derive(Debug)]
pub(crate) struct ParsedBatch {
    pub payload: BatchPayload,
    start: Seq,
    pub slots: Vec<MessageSlot>,
    /// The slots of each topic.
    pub sections: Picks,
    /// The misses among the messages that were skipped upstream.
    pub misses: Misses,
}

/// One message.
#[derive(Debug)]
pub(crate) struct MessageSlot {
    pub section: usize,
    pub seq: Seq,
    pub number: MessageNumber,
    /// Its record, without the step.
    pub bytes: Range<usize>,
}

/// Takes a record's envelope and payload off the front of `bytes`.
#[inline]
pub(crate) fn take_record<'a>(bytes: &mut &'a [u8]) -> Option<(&'a [u8], &'a [u8])> {
    let length = take::<usize>(bytes)?;
    let envelope = if length % 2 == 1 { take(bytes)? } else { &[][..] };
    Some((envelope, bytes.split_off(..length / 2)?))
}

pub(crate) fn put_record(step: u64, envelope: &[u8], payload: &[u8], bytes: &mut Vec<u8>) {
    let length = payload.len() * 2 + usize::from(!envelope.is_empty());
    *bytes = encode(&(step, length), std::mem::take(bytes));
    if !envelope.is_empty() {
        *bytes = encode(&envelope.len(), std::mem::take(bytes));
        bytes.extend_from_slice(envelope);
    }
    bytes.extend_from_slice(payload);
}

pub(crate) fn sum_misses(all: impl Iterator<Item = (ConstraintShape, u32)>) -> Misses {
    let mut sums = BTreeMap::<ConstraintShape, u32>::new();
    for (shape, count) in all {
        let sum = sums.entry(shape).or_default();
        *sum = sum.saturating_add(count);
    }
    sums.into_iter().collect()
}

/// Encodes the start of a filtered batch.
fn preface(kept: &[Range<u64>], misses: &[(ConstraintShape, u32)]) -> Vec<u8> {
    encode(&(kept, &misses[..misses.len().min(MAX_MISSES)]), Vec::new())
}

fn take_preface(bytes: &mut &[u8]) -> Option<(Vec<Range<u64>>, Misses)> {
    let (kept, misses) = take::<(_, bounded::List<_, MAX_MISSES>)>(bytes)?;
    Some((kept, misses.0))
}

/// Merges the payloads of two filtered batches that have no messages.
pub(crate) fn merge_skips(all: [&BatchPayload; 2]) -> BatchPayload {
    let prefaces = all.iter().filter_map(|it| take_preface(&mut &it.body[..]));
    let misses = sum_misses(prefaces.flat_map(|(_, misses)| misses));
    BatchPayload { topics: Arc::default(), body: preface(&[], &misses).into() }
}

impl ParsedBatch {
    /// `None` if the batch has no payload, or is malformed.
    pub fn of(batch: &Batch) -> Option<Self> {
        let payload = batch.payload()?;
        let (body, mut rest) = (&payload.body[..], &payload.body[..]);
        let (kept, misses) = match batch.content {
            BatchContent::Filtered(..) => take_preface(&mut rest)?,
            _ => Default::default(),
        };
        let whole = matches!(batch.content, BatchContent::Messages(_)).then(|| 0..batch.count());
        let is_whole = whole.is_some();
        let mut offsets = whole.into_iter().chain(kept).flatten();
        let mut slots = Vec::with_capacity((rest.len() / 2).min(batch.count() as usize));
        let mut sections = Vec::with_capacity(payload.topics.len());
        for section in 0..payload.topics.len() {
            let (first, mut position) = (slots.len(), 0_u64);
            while let step @ 1.. = take::<u64>(&mut rest)? {
                let start = body.len() - rest.len();
                take_record(&mut rest)?;
                position = position.checked_add(step)?;
                let offset = offsets.next().filter(|offset| *offset < batch.count())?;
                let (seq, number) =
                    (Seq(batch.range.start.0 + offset), MessageNumber(position - 1));
                slots.push(MessageSlot {
                    section,
                    seq,
                    number,
                    bytes: start..body.len() - rest.len(),
                });
            }
            sections.push(Some(first..slots.len()).filter(|slots| !slots.is_empty())?);
        }
        let is_sound = rest.is_empty()
            && offsets.next().is_none()
            && (is_whole || slots.is_sorted_by(|one, next| one.seq < next.seq));
        let (payload, start) = (payload.clone(), batch.range.start);
        is_sound.then_some(Self { payload, start, slots, sections, misses })
    }

    pub fn topic_name(&self, slot: usize) -> &Arc<str> {
        &self.payload.topics[self.slots[slot].section]
    }

    /// A message's envelope and payload.
    pub fn record(&self, slot: usize) -> (&[u8], &[u8]) {
        take_record(&mut &self.payload.body[self.slots[slot].bytes.clone()]).unwrap_or_default()
    }

    /// The positions of some messages, as contiguous ranges.
    pub fn positions(&self, slots: Range<usize>) -> impl Iterator<Item = Range<Seq>> {
        let slots = &self.slots[slots];
        // Positions ascend, so the two ends show whether all are contiguous, as they are in a whole
        // batch.
        let ends = slots.first().zip(slots.last());
        let is_one =
            ends.is_some_and(|(first, last)| last.seq.0 - first.seq.0 < slots.len() as u64);
        let broken = if is_one { &[] } else { slots };
        let runs = broken.chunk_by(|one, next| one.seq.0 + 1 == next.seq.0);
        runs.chain(is_one.then_some(slots))
            .map(|run| run[0].seq..Seq(run[0].seq.0 + run.len() as u64))
    }

    /// The payload of a batch that has only these messages.
    pub fn filtered(&self, picks: &[Range<usize>], misses: Misses) -> BatchPayload {
        let positions = picks.iter().flat_map(|slots| self.positions(slots.clone()));
        let kept =
            Vec::from_iter(positions.map(|it| it.start.0 - self.start.0..it.end.0 - self.start.0));
        let (mut body, mut topics) = (preface(&kept, &misses), Vec::new());
        let section_of = |slots: &Range<usize>| self.slots[slots.start].section;
        for section in picks.chunk_by(|one, next| section_of(one) == section_of(next)) {
            topics.push(self.topic_name(section[0].start).clone());
            let mut position = 0;
            for slot in section.iter().flat_map(|slots| &self.slots[slots.clone()]) {
                let last = std::mem::replace(&mut position, slot.number.0 + 1);
                body = encode(&(position - last), body);
                body.extend_from_slice(&self.payload.body[slot.bytes.clone()]);
            }
            body.push(END);
        }
        BatchPayload { topics: topics.into(), body: Bytes::from(body) }
    }

    /// Adds the next message to `picks`, unless it is there already.
    pub fn pick(&self, picks: &mut Picks, slot: usize) {
        let is_first = self.sections[self.slots[slot].section].start == slot;
        match picks.last_mut() {
            Some(last) if last.end > slot => {}
            Some(last) if last.end == slot && !is_first => last.end += 1,
            _ => picks.push(slot..slot + 1),
        }
    }
}
