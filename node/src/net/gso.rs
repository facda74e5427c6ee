//! A socket that merges quinn's transmits into GSO (generic segmentation offload) batches, as large
//! as the kernel accepts.
//!
//! quinn hands over ten packets at a time. Each handover is a system call, and wakes a receiver
//! that keeps up, so a relay with many children spends much of its time on them. Here a full
//! transmit waits for the next to the same peer, but only for as long as that connection goes on
//! sending. Ten jumbo packets are more than the kernel accepts at once, so such a transmit is split.

use std::{
    future::poll_fn,
    io::{self, ErrorKind, IoSliceMut},
    net::{IpAddr, SocketAddr},
    pin::Pin,
    sync::{Arc, Mutex},
    task::{Context, Poll, Waker, ready},
};

use quinn::{
    AsyncUdpSocket, UdpPoller,
    udp::{EcnCodepoint, RecvMeta, Transmit},
};

use super::packet_size::{MAX_PACKET, MIN_PACKET};
use crate::support::lock;

/// How many packets quinn hands over when it has more.
const FULL_TRANSMIT_PACKETS: usize = 10;
/// What one UDP datagram can hold, which is also the limit on a batch.
const MAX_BYTES: usize = MAX_PACKET as usize;
/// How many peers' batches may wait.
const MAX_BATCHES: usize = 32;

#[derive(Debug)]
pub(super) struct GsoSocket {
    socket: Arc<dyn AsyncUdpSocket>,
    queue: Mutex<BatchQueue>,
}

#[derive(Debug, Default)]
struct BatchQueue {
    waiting: Vec<GsoBatch>,
    free_buffers: Vec<Vec<u8>>,
    flush_task: Option<Waker>,
}

#[derive(Debug)]
struct GsoBatch {
    destination: SocketAddr,
    ecn: Option<EcnCodepoint>,
    src_ip: Option<IpAddr>,
    segment_size: usize,
    contents: Vec<u8>,
    /// Whether it was added to since the flush task last looked.
    has_grown: bool,
}

impl GsoBatch {
    /// Only a batch's last packet may be shorter than the others.
    fn can_append(&self, transmit: &Transmit<'_>, max_segments: usize) -> bool {
        let size = self.segment_size;
        (transmit.ecn, transmit.src_ip) == (self.ecn, self.src_ip)
            && transmit.segment_size.map_or(transmit.contents.len() <= size, |other| other == size)
            && self.contents.len().is_multiple_of(size)
            && self.contents.len() + transmit.contents.len() <= MAX_BYTES.min(size * max_segments)
    }

    fn send(&self, socket: &dyn AsyncUdpSocket) -> io::Result<()> {
        let Self { destination, ecn, src_ip, segment_size, ref contents, .. } = *self;
        let segment_size = Some(segment_size);
        send_in_parts(socket, &Transmit { destination, ecn, contents, segment_size, src_ip })
    }
}

impl BatchQueue {
    /// A batch stays queued if the socket would block.
    fn send(&mut self, index: usize, socket: &dyn AsyncUdpSocket) -> io::Result<()> {
        let sent = self.waiting[index].send(socket);
        if !sent.as_ref().is_err_and(|error| error.kind() == ErrorKind::WouldBlock) {
            self.free_buffers.push(self.waiting.swap_remove(index).contents);
        }
        sent
    }

    fn begin(&mut self, transmit: &Transmit<'_>, segment_size: usize) {
        let mut contents = self.free_buffers.pop().unwrap_or_else(|| Vec::with_capacity(MAX_BYTES));
        contents.clear();
        contents.extend_from_slice(transmit.contents);
        let Transmit { destination, ecn, src_ip, .. } = *transmit;
        self.waiting.push(GsoBatch {
            destination,
            ecn,
            src_ip,
            segment_size,
            contents,
            has_grown: true,
        });
        self.flush_task.take().into_iter().for_each(Waker::wake);
    }
}

impl GsoSocket {
    pub(super) fn new(socket: Arc<dyn AsyncUdpSocket>) -> Arc<Self> {
        Arc::new(Self { socket, queue: Mutex::default() })
    }

    /// Sends each batch that has stopped growing. It must run for as long as the socket is used.
    pub(super) async fn flush_loop(self: Arc<Self>) {
        let mut writable = self.socket.clone().create_io_poller();
        poll_fn(|cx| {
            let mut queue = lock(&self.queue);
            for index in (0..queue.waiting.len()).rev() {
                if !std::mem::take(&mut queue.waiting[index].has_grown) {
                    // QUIC recovers from a failed send as from any other loss.
                    _ = ready!(writable.as_mut().poll_writable(cx));
                    _ = queue.send(index, &*self.socket);
                }
            }
            if queue.waiting.is_empty() {
                queue.flush_task = Some(cx.waker().clone());
            } else {
                // Checks again after the connections have been polled once more.
                cx.waker().wake_by_ref();
            }
            Poll::Pending
        })
        .await
    }
}

/// A path that has shrunk may drop a whole batch. quinn takes that for congestion if the batch ends in
/// a packet that every path carries, and would resend the same batch for ever. So half of such packets
/// go by themselves. They are chosen by their last byte, which encryption makes random.
fn split_off_small_packet<'a>(transmit: &Transmit<'a>) -> (&'a [u8], Option<&'a [u8]>) {
    let contents = transmit.contents;
    let small = transmit.segment_size.map_or(0, |size| contents.len() % size);
    let (most, last) = contents.split_at(contents.len() - small);
    match last {
        [.., byte] if small <= MIN_PACKET.into() && !most.is_empty() && *byte >= 128 => {
            (most, Some(last))
        }
        _ => (contents, None),
    }
}

fn send_in_parts(socket: &dyn AsyncUdpSocket, transmit: &Transmit<'_>) -> io::Result<()> {
    let part = transmit.segment_size.map_or(MAX_BYTES, |size| MAX_BYTES - MAX_BYTES % size);
    let (most, last) = split_off_small_packet(transmit);
    let mut parts = most.chunks(part).chain(last);
    let send = |contents| socket.try_send(&Transmit { contents, ..transmit.clone() });
    parts.next().map_or(Ok(()), send)?;
    // quinn would repeat the whole transmit after an error, so a later part that fails is lost.
    _ = parts.try_for_each(send);
    Ok(())
}

impl AsyncUdpSocket for GsoSocket {
    fn try_send(&self, transmit: &Transmit<'_>) -> io::Result<()> {
        let (socket, max_segments) = (&*self.socket, self.max_transmit_segments());
        let full_size = transmit
            .segment_size
            .filter(|size| size * FULL_TRANSMIT_PACKETS == transmit.contents.len())
            .filter(|_| transmit.contents.len() <= MAX_BYTES / 2);
        let mut queue = lock(&self.queue);
        if let Some(index) =
            queue.waiting.iter().position(|it| it.destination == transmit.destination)
        {
            let batch = &mut queue.waiting[index];
            if batch.can_append(transmit, max_segments) {
                batch.contents.extend_from_slice(transmit.contents);
                batch.has_grown = true;
                if full_size.is_none() {
                    // The transmit has been accepted, so if this would block, the flush task tries
                    // again.
                    _ = queue.send(index, socket);
                }
                return Ok(());
            }
            queue.send(index, socket)?;
        }
        match full_size.filter(|_| queue.waiting.len() < MAX_BATCHES) {
            Some(size) => queue.begin(transmit, size),
            None => {
                drop(queue);
                send_in_parts(socket, transmit)?;
            }
        }
        Ok(())
    }

    fn create_io_poller(self: Arc<Self>) -> Pin<Box<dyn UdpPoller>> {
        self.socket.clone().create_io_poller()
    }

    fn poll_recv(
        &self,
        cx: &mut Context,
        buffers: &mut [IoSliceMut<'_>],
        meta: &mut [RecvMeta],
    ) -> Poll<io::Result<usize>> {
        self.socket.poll_recv(cx, buffers, meta)
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }

    fn max_transmit_segments(&self) -> usize {
        self.socket.max_transmit_segments()
    }

    /// quinn makes each buffer this many times the largest packet, and the kernel merges no more
    /// than fits one of those.
    fn max_receive_segments(&self) -> usize {
        1
    }

    fn may_fragment(&self) -> bool {
        self.socket.may_fragment()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

    use futures_util::FutureExt;

    use super::*;

    const SIZE: usize = 1400;

    /// Notes the port and the bytes of each call.
    #[derive(Debug, Default)]
    struct MockSocket {
        sent: Mutex<Vec<(u16, Vec<u8>)>>,
        is_blocked: AtomicBool,
    }

    #[derive(Debug)]
    struct Writable;

    impl UdpPoller for Writable {
        fn poll_writable(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
            Poll::Ready(Ok(()))
        }
    }

    impl AsyncUdpSocket for MockSocket {
        fn try_send(&self, transmit: &Transmit<'_>) -> io::Result<()> {
            if self.is_blocked.load(Relaxed) {
                return Err(ErrorKind::WouldBlock.into());
            }
            lock(&self.sent).push((transmit.destination.port(), transmit.contents.to_vec()));
            Ok(())
        }

        fn create_io_poller(self: Arc<Self>) -> Pin<Box<dyn UdpPoller>> {
            Box::pin(Writable)
        }

        fn poll_recv(
            &self,
            _: &mut Context,
            _: &mut [IoSliceMut<'_>],
            _: &mut [RecvMeta],
        ) -> Poll<io::Result<usize>> {
            Poll::Pending
        }

        fn local_addr(&self) -> io::Result<SocketAddr> {
            Err(ErrorKind::Unsupported.into())
        }

        fn max_transmit_segments(&self) -> usize {
            64
        }
    }

    fn send(gso_socket: &GsoSocket, port: u16, byte: u8, length: usize) -> io::Result<()> {
        let (destination, contents) = (([127, 0, 0, 1], port).into(), &vec![byte; length]);
        let segment_size = (length > 2 * SIZE).then_some(SIZE);
        gso_socket.try_send(&Transmit {
            destination,
            ecn: None,
            contents,
            segment_size,
            src_ip: None,
        })
    }

    fn lengths(socket: &MockSocket) -> Vec<(u16, usize)> {
        lock(&socket.sent).iter().map(|(port, bytes)| (*port, bytes.len())).collect()
    }

    #[test]
    fn full_transmits_merge_up_to_the_limit_and_a_short_one_sends_the_batch() {
        let socket = Arc::new(MockSocket::default());
        let gso_socket = GsoSocket::new(socket.clone());
        (0..5).for_each(|byte| send(&gso_socket, 1, byte, 10 * SIZE).unwrap());
        send(&gso_socket, 2, 9, 100).unwrap();
        send(&gso_socket, 1, 5, 100).unwrap();
        assert_eq!(lengths(&socket), [(1, 40 * SIZE), (2, 100), (1, 10 * SIZE + 100)]);
        assert!(lock(&socket.sent).iter().all(|(_, bytes)| bytes.is_sorted()));
    }

    #[test]
    fn ten_jumbo_packets_go_in_parts_that_the_kernel_accepts() {
        let socket = Arc::new(MockSocket::default());
        let (destination, contents) = (([127, 0, 0, 1], 1).into(), &vec![0; 10 * 8972]);
        let segment_size = Some(8972);
        let transmit = Transmit { destination, ecn: None, contents, segment_size, src_ip: None };
        GsoSocket::new(socket.clone()).try_send(&transmit).unwrap();
        assert_eq!(lengths(&socket), [(1, 7 * 8972), (1, 3 * 8972)]);
    }

    #[test]
    fn half_of_the_small_packets_that_end_a_batch_go_by_themselves() {
        let socket = Arc::new(MockSocket::default());
        let gso_socket = GsoSocket::new(socket.clone());
        for (byte, last) in [(127, 1200), (128, 1201), (128, 1200)] {
            send(&gso_socket, 1, byte, 3 * SIZE + last).unwrap();
        }
        let expected = [3 * SIZE + 1200, 3 * SIZE + 1201, 3 * SIZE, 1200];
        assert_eq!(lengths(&socket), expected.map(|length| (1, length)));
    }

    #[test]
    fn a_longer_packet_follows_the_batch_by_itself() {
        let socket = Arc::new(MockSocket::default());
        let gso_socket = GsoSocket::new(socket.clone());
        send(&gso_socket, 1, 0, 10 * SIZE).unwrap();
        send(&gso_socket, 1, 1, SIZE + 1).unwrap();
        assert_eq!(lengths(&socket), [(1, 10 * SIZE), (1, SIZE + 1)]);
    }

    #[test]
    fn a_batch_that_has_stopped_growing_is_sent_once_the_socket_takes_it() {
        let socket = Arc::new(MockSocket { is_blocked: true.into(), ..MockSocket::default() });
        let gso_socket = GsoSocket::new(socket.clone());
        let mut flush_task = Box::pin(gso_socket.clone().flush_loop());
        send(&gso_socket, 1, 0, 10 * SIZE).unwrap();
        send(&gso_socket, 1, 1, 100).unwrap();
        assert_eq!(send(&gso_socket, 1, 2, 100).unwrap_err().kind(), ErrorKind::WouldBlock);
        (0..3).for_each(|_| _ = flush_task.as_mut().now_or_never());
        assert_eq!(lengths(&socket), []);

        socket.is_blocked.store(false, Relaxed);
        flush_task.as_mut().now_or_never();
        assert_eq!(lengths(&socket), [(1, 10 * SIZE + 100)]);
    }
}
