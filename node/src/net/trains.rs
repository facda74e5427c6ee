//! A socket that joins quinn's runs of packets into trains as long as the kernel takes.
//!
//! quinn hands over ten packets at a time. Each handover is a system call, and wakes a receiver that
//! keeps up, so a relay with many children spends much of its time on them. Here a full run waits for
//! the next to the same peer, but only for as long as that connection goes on sending.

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

use crate::state::lock;

/// How many packets quinn hands over when it has more.
const FULL_RUN: usize = 10;
/// What one UDP datagram can hold, which is also the limit on a train.
const MAX_BYTES: usize = 65_507;
/// How many peers' trains may wait.
const MAX_TRAINS: usize = 32;

#[derive(Debug)]
pub(super) struct Trains {
    socket: Arc<dyn AsyncUdpSocket>,
    yard: Mutex<Yard>,
}

#[derive(Debug, Default)]
struct Yard {
    waiting: Vec<Train>,
    spare_buffers: Vec<Vec<u8>>,
    dispatcher: Option<Waker>,
}

#[derive(Debug)]
struct Train {
    destination: SocketAddr,
    ecn: Option<EcnCodepoint>,
    src_ip: Option<IpAddr>,
    segment_size: usize,
    contents: Vec<u8>,
    /// Whether it was added to since the dispatcher last looked.
    has_grown: bool,
}

impl Train {
    /// Only a train's last packet may be shorter than the others.
    fn takes(&self, run: &Transmit<'_>, max_segments: usize) -> bool {
        let size = self.segment_size;
        (run.ecn, run.src_ip) == (self.ecn, self.src_ip)
            && run.segment_size.map_or(run.contents.len() <= size, |other| other == size)
            && self.contents.len().is_multiple_of(size)
            && self.contents.len() + run.contents.len() <= MAX_BYTES.min(size * max_segments)
    }

    fn send(&self, socket: &dyn AsyncUdpSocket) -> io::Result<()> {
        let Self { destination, ecn, src_ip, segment_size, ref contents, .. } = *self;
        let segment_size = Some(segment_size);
        socket.try_send(&Transmit { destination, ecn, contents, segment_size, src_ip })
    }
}

impl Yard {
    /// A train that would block stays.
    fn send(&mut self, index: usize, socket: &dyn AsyncUdpSocket) -> io::Result<()> {
        let sent = self.waiting[index].send(socket);
        if !sent.as_ref().is_err_and(|error| error.kind() == ErrorKind::WouldBlock) {
            self.spare_buffers.push(self.waiting.swap_remove(index).contents);
        }
        sent
    }

    fn begin(&mut self, run: &Transmit<'_>, segment_size: usize) {
        let mut contents =
            self.spare_buffers.pop().unwrap_or_else(|| Vec::with_capacity(MAX_BYTES));
        contents.clear();
        contents.extend_from_slice(run.contents);
        let Transmit { destination, ecn, src_ip, .. } = *run;
        self.waiting.push(Train {
            destination,
            ecn,
            src_ip,
            segment_size,
            contents,
            has_grown: true,
        });
        self.dispatcher.take().into_iter().for_each(Waker::wake);
    }
}

impl Trains {
    pub(super) fn new(socket: Arc<dyn AsyncUdpSocket>) -> Arc<Self> {
        Arc::new(Self { socket, yard: Mutex::default() })
    }

    /// Sends each train that has stopped growing. It must run for as long as the socket is used.
    pub(super) async fn dispatch(self: Arc<Self>) {
        let mut writable = self.socket.clone().create_io_poller();
        poll_fn(|cx| {
            let mut yard = lock(&self.yard);
            for index in (0..yard.waiting.len()).rev() {
                if !std::mem::take(&mut yard.waiting[index].has_grown) {
                    // QUIC mends a train that fails like any other loss.
                    _ = ready!(writable.as_mut().poll_writable(cx));
                    _ = yard.send(index, &*self.socket);
                }
            }
            if yard.waiting.is_empty() {
                yard.dispatcher = Some(cx.waker().clone());
            } else {
                // It looks again when the connections have had their next turn.
                cx.waker().wake_by_ref();
            }
            Poll::Pending
        })
        .await
    }
}

impl AsyncUdpSocket for Trains {
    fn try_send(&self, run: &Transmit<'_>) -> io::Result<()> {
        let (socket, max_segments) = (&*self.socket, self.max_transmit_segments());
        let full_size = run.segment_size.filter(|size| size * FULL_RUN == run.contents.len());
        let mut yard = lock(&self.yard);
        if let Some(index) = yard.waiting.iter().position(|it| it.destination == run.destination) {
            let train = &mut yard.waiting[index];
            if train.takes(run, max_segments) {
                train.contents.extend_from_slice(run.contents);
                train.has_grown = true;
                if full_size.is_none() {
                    // The run is taken, so if this would block, it is the dispatcher's to try again.
                    _ = yard.send(index, socket);
                }
                return Ok(());
            }
            yard.send(index, socket)?;
        }
        match full_size.filter(|_| yard.waiting.len() < MAX_TRAINS) {
            Some(size) => yard.begin(run, size),
            None => {
                drop(yard);
                socket.try_send(run)?;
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

    fn max_receive_segments(&self) -> usize {
        self.socket.max_receive_segments()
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
    struct Recorder {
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

    impl AsyncUdpSocket for Recorder {
        fn try_send(&self, run: &Transmit<'_>) -> io::Result<()> {
            if self.is_blocked.load(Relaxed) {
                return Err(ErrorKind::WouldBlock.into());
            }
            lock(&self.sent).push((run.destination.port(), run.contents.to_vec()));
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

    fn send(trains: &Trains, port: u16, byte: u8, length: usize) -> io::Result<()> {
        let (destination, contents) = (([127, 0, 0, 1], port).into(), &vec![byte; length]);
        let segment_size = (length > 2 * SIZE).then_some(SIZE);
        trains.try_send(&Transmit { destination, ecn: None, contents, segment_size, src_ip: None })
    }

    fn lengths(socket: &Recorder) -> Vec<(u16, usize)> {
        lock(&socket.sent).iter().map(|(port, bytes)| (*port, bytes.len())).collect()
    }

    #[test]
    fn full_runs_join_up_to_the_limit_and_a_short_one_sends_the_train() {
        let socket = Arc::new(Recorder::default());
        let trains = Trains::new(socket.clone());
        (0..5).for_each(|byte| send(&trains, 1, byte, 10 * SIZE).unwrap());
        send(&trains, 2, 9, 100).unwrap();
        send(&trains, 1, 5, 100).unwrap();
        assert_eq!(lengths(&socket), [(1, 40 * SIZE), (2, 100), (1, 10 * SIZE + 100)]);
        assert!(lock(&socket.sent).iter().all(|(_, bytes)| bytes.is_sorted()));
    }

    #[test]
    fn a_longer_packet_follows_the_train_by_itself() {
        let socket = Arc::new(Recorder::default());
        let trains = Trains::new(socket.clone());
        send(&trains, 1, 0, 10 * SIZE).unwrap();
        send(&trains, 1, 1, SIZE + 1).unwrap();
        assert_eq!(lengths(&socket), [(1, 10 * SIZE), (1, SIZE + 1)]);
    }

    #[test]
    fn a_train_that_has_stopped_growing_leaves_once_the_socket_takes_it() {
        let socket = Arc::new(Recorder { is_blocked: true.into(), ..Recorder::default() });
        let trains = Trains::new(socket.clone());
        let mut dispatcher = Box::pin(trains.clone().dispatch());
        send(&trains, 1, 0, 10 * SIZE).unwrap();
        send(&trains, 1, 1, 100).unwrap();
        assert_eq!(send(&trains, 1, 2, 100).unwrap_err().kind(), ErrorKind::WouldBlock);
        (0..3).for_each(|_| _ = dispatcher.as_mut().now_or_never());
        assert_eq!(lengths(&socket), []);

        socket.is_blocked.store(false, Relaxed);
        dispatcher.as_mut().now_or_never();
        assert_eq!(lengths(&socket), [(1, 10 * SIZE + 100)]);
    }
}
