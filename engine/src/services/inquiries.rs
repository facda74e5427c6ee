//! An inquiry asks another node about itself, and that node's driver answers.
//!
//! An inquiry travels only on links: straight to a member, or through one peer of the node that is
//! asked. So it leaves no state in any tree, and works while routes or roots are broken, which is
//! when it is needed most. The engine keeps no state for it. It is lost if a link breaks, and the
//! asker then asks again.

use bytes::Bytes;
use rootcast_base::{Contact, NodeId};

use super::{
    context::ServiceContext,
    output::{InquiryRequest, ServiceEvent},
};
use crate::wire::{CHUNK_BYTES, Control, Inquiry, InquiryBody, InquiryReply};

fn send(to: Contact, inquiry: Inquiry, cx: &mut ServiceContext<'_>) {
    cx.transport.send(to, Control::Inquiry(inquiry.into()), cx.context);
}

/// Asks `subject` about itself, by way of `to`.
pub(crate) fn ask(
    to: Contact,
    subject: NodeId,
    tag: u64,
    question: Bytes,
    cx: &mut ServiceContext<'_>,
) {
    send(to, Inquiry { asker: cx.me.id, subject, tag, body: InquiryBody::Request(question) }, cx);
}

pub(crate) fn answer(request: &InquiryRequest, mut answer: Bytes, cx: &mut ServiceContext<'_>) {
    let (&InquiryRequest { asker, tag, came_by, .. }, subject) = (request, cx.me.id);
    let mut offset = 0;
    while !answer.is_empty() {
        let bytes = answer.split_to(answer.len().min(CHUNK_BYTES));
        let next = offset + bytes.len();
        let chunk = InquiryReply::Chunk { offset, is_last: answer.is_empty(), bytes };
        send(came_by, Inquiry { asker, subject, tag, body: InquiryBody::Reply(chunk) }, cx);
        offset = next;
    }
}

pub(crate) fn handle(from: Contact, inquiry: Inquiry, cx: &mut ServiceContext<'_>) {
    let (&Inquiry { asker, subject, tag, .. }, links) = (&inquiry, cx.transport.links());
    match inquiry.body {
        InquiryBody::Request(question) if subject == cx.me.id => {
            let request = InquiryRequest { question, asker, tag, came_by: from };
            cx.events.push(ServiceEvent::InquiryReceived(request));
        }
        InquiryBody::Reply(reply) if asker == cx.me.id => {
            cx.events.push(ServiceEvent::InquiryReplied(tag, reply));
        }
        // A request or a reply is forwarded once at most.
        InquiryBody::Request(_) if from.id == asker && links.knows(subject) => {
            send(Contact { id: subject, addr: None }, inquiry, cx);
        }
        InquiryBody::Request(_) if from.id == asker => {
            send(from, Inquiry { body: InquiryBody::Reply(InquiryReply::Absent), ..inquiry }, cx);
        }
        InquiryBody::Reply(_) if from.id == subject && links.knows(asker) => {
            send(Contact { id: asker, addr: None }, inquiry, cx);
        }
        InquiryBody::Request(_) | InquiryBody::Reply(_) => {}
    }
}

#[cfg(test)]
mod tests {
    use rootcast_base::{Incarnation, Time};

    use super::*;
    use crate::{Engine, Event, Settings, StartMode};

    #[test]
    fn a_long_answer_comes_in_chunks_and_an_unknown_node_is_absent() {
        let me = Contact { id: NodeId::new(1), addr: "127.0.0.1:1".parse().ok() };
        let now = Time::ZERO;
        let mut engine = Engine::new(now, me, Incarnation(1), Settings::lan(), StartMode::Alone);
        let long = Bytes::from_iter((0..CHUNK_BYTES * 2 + 1).map(|n| (n % 251) as u8));
        engine.inquire(now, me, me.id, 1, Bytes::new());
        engine.inquire(now, me, NodeId::new(2), 2, Bytes::new());

        let (mut answer, mut endings) = (Vec::new(), Vec::new());
        while let Some(event) = engine.poll_event(now) {
            match event {
                Event::InquiryReceived(request) => engine.answer(now, &request, long.clone()),
                Event::InquiryReplied(tag, InquiryReply::Chunk { offset, is_last, bytes }) => {
                    assert_eq!((tag, offset), (1, answer.len()));
                    answer.extend(bytes);
                    endings.push(Some(is_last));
                }
                Event::InquiryReplied(2, InquiryReply::Absent) => endings.push(None),
                _ => {}
            }
        }
        assert_eq!(endings, [None, Some(false), Some(false), Some(true)]);
        assert!(answer == long);
    }
}
