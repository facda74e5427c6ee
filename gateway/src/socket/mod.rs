//! `GET /v1/ws`: every operation over one WebSocket, which is one session.
//!
//! The reading half executes the client's commands in order. The writing half polls a subscription
//! only as fast as the client takes frames, so a slow client's backlog stays in its subscription.

mod client;
mod command;
mod edit;
mod fields;
mod frame;

use std::{error::Error as _, task::Poll, time::Duration};

use axum::{
    Extension,
    extract::{
        WebSocketUpgrade,
        ws::{CloseFrame, Message, WebSocket, close_code, rejection::WebSocketUpgradeRejection},
    },
    response::Response,
};
use futures_util::{
    FutureExt, SinkExt, StreamExt,
    stream::{SelectAll, SplitSink, SplitStream},
};
use rootcast_clock::timeout;
use tokio::{
    sync::mpsc,
    time::{Instant, MissedTickBehavior, interval_at},
};

use self::client::{SocketClient, WriterInput};
use crate::{Limits, Problem, SessionContext, http::admission::ConnectionSlot, session::Session};

/// tungstenite's default size would be most of an idle client's memory.
const READ_BUFFER: usize = 4 << 10;
/// Frames are gathered up to this size while more are ready.
const WRITE_BUFFER: usize = 16 << 10;
/// Keeps proxies from closing an idle socket, and finds a client that has vanished.
const PING_INTERVAL: Duration = Duration::from_secs(15);
/// How long the closing handshake may take.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

pub(crate) async fn upgrade(
    Extension(slot): Extension<ConnectionSlot>,
    mut session: Session,
    upgrade: Result<WebSocketUpgrade, WebSocketUpgradeRejection>,
) -> Result<Response, Problem> {
    let upgrade =
        upgrade.map_err(|why| Problem::bad_request(format_args!("this is a WebSocket: {why}")))?;
    session.echo = false;
    let node = session.context().node()?;
    let (hello, tasks) = (frame::hello(node.id()), session.context().shutdown.tasks.clone());
    // The largest payload in base64 or with many escapes, and the largest headers.
    let limit = 2 * node.max_payload() + (1 << 20);
    let upgrade = upgrade.read_buffer_size(READ_BUFFER).write_buffer_size(WRITE_BUFFER);
    let upgrade = upgrade.max_message_size(limit).max_frame_size(limit);
    Ok(upgrade.on_upgrade(move |socket| tasks.track_future(serve(socket, session, hello, slot))))
}

async fn serve(socket: WebSocket, session: Session, hello: String, _slot: ConnectionSlot) {
    let ((mut sink, mut commands), (outputs, queued)) = (socket.split(), mpsc::channel(32));
    let revoked = session.rights().revoked();
    let (context, client) = (session.context().clone(), SocketClient::new(session, outputs));
    client.put(WriterInput::Frame(hello)).await;
    let close_frame = tokio::select! {
        () = revoked => closing(close_code::POLICY, "the token was revoked"),
        close_frame = read(&mut commands, client, &context.limits) => close_frame,
        close_frame = write(&mut sink, queued, &context) => close_frame,
    };
    let _ = timeout(CLOSE_TIMEOUT, async {
        if close_frame.is_some() {
            sink.send(Message::Close(close_frame)).await?;
            // Closing with unread data would reset the connection, and lose the close frame.
            while let Some(Ok(_)) = commands.next().await {}
        }
        sink.close().await
    })
    .await;
}

/// Executes commands until the connection must end. Returns the close frame to send, if any.
async fn read(
    commands: &mut SplitStream<WebSocket>,
    mut client: SocketClient,
    limits: &Limits,
) -> Option<CloseFrame> {
    let idle_timeout = limits.client_timeout.saturating_add(ping_interval(limits));
    loop {
        // The kernel of a frozen client goes on taking frames, so only a missing pong reveals it.
        let command = match client.session.takes_tasks() {
            true => timeout(idle_timeout, commands.next()).await,
            false => Ok(commands.next().await),
        };
        let Ok(command) = command else {
            return closing(close_code::POLICY, "no answer to a ping (gateway.client_timeout)");
        };
        match command? {
            Ok(Message::Text(text)) => client.execute(text.as_bytes()).await,
            Ok(Message::Binary(bytes)) => client.execute(&bytes).await,
            Ok(Message::Ping(_) | Message::Pong(_)) => {}
            Ok(Message::Close(_)) => return None,
            Err(error) => {
                let cause = error.source().and_then(|cause| cause.downcast_ref());
                let code = match cause {
                    Some(tungstenite::Error::Capacity(_)) => close_code::SIZE,
                    Some(tungstenite::Error::Utf8(_)) => close_code::INVALID,
                    _ => close_code::PROTOCOL,
                };
                // A close frame has room for a reason of 123 bytes.
                let why = error.to_string();
                return closing(code, &why[..why.floor_char_boundary(123)]);
            }
        }
    }
}

/// Writes frames in batches until the connection must end. Returns the close frame to send, if any.
async fn write(
    sink: &mut SplitSink<WebSocket, Message>,
    mut queued: mpsc::Receiver<WriterInput>,
    context: &SessionContext,
) -> Option<CloseFrame> {
    let mut sources = SelectAll::new();
    let mut frames = futures_util::stream::poll_fn(|cx| {
        // Answers go first, so that a flood of messages cannot hold up commands.
        while let Poll::Ready(Some(output)) = queued.poll_recv(cx) {
            match output {
                WriterInput::Frame(text) => return Some((text, None)).into(),
                WriterInput::Stream(frames, work) => {
                    sources.push(frames.map(move |text| (text, work.clone())))
                }
            }
        }
        match sources.poll_next_unpin(cx) {
            Poll::Ready(None) => Poll::Pending,
            frame => frame,
        }
    });
    let period = ping_interval(&context.limits);
    let mut pings = interval_at(Instant::now() + period, period);
    pings.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut closed = std::pin::pin!(context.shutdown.closed());
    loop {
        let (first, work) = tokio::select! {
            biased;
            _ = pings.tick() => (Message::Ping(Default::default()), None),
            Some((text, work)) = frames.next() => (Message::text(text), work),
            () = &mut closed => return closing(close_code::AWAY, "the node is leaving"),
        };
        let batch = async {
            // The work guards are held until the flush, so that the drain waits for the bytes.
            let (mut size, mut unwritten) = (0, Vec::from_iter(work));
            sink.feed(first).await?;
            while size < WRITE_BUFFER
                && let Some(Some((text, work))) = frames.next().now_or_never()
            {
                size += text.len();
                unwritten.extend(work);
                sink.feed(Message::text(text)).await?;
            }
            sink.flush().await
        };
        match timeout(context.limits.client_timeout, batch).await {
            Ok(sent) => sent.ok()?,
            Err(_) => return closing(close_code::POLICY, "too slow (gateway.client_timeout)"),
        }
    }
}

fn ping_interval(limits: &Limits) -> Duration {
    PING_INTERVAL.min(limits.client_timeout)
}

fn closing(code: u16, reason: &str) -> Option<CloseFrame> {
    Some(CloseFrame { code, reason: reason.into() })
}
