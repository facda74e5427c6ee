//! The host's RPC server. It decodes and authenticates requests, and passes them to the store
//! thread. It has one responder for each space name that it has claimed, and two for the host
//! itself.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures_util::future::{BoxFuture, join_all};
use rootcast::{Handler, Interest, Message, Node, NodeId};

use super::{
    authenticator::{Authenticator, run_blocking},
    call::Caller,
    state::stale_login,
    store_thread::StoreThread,
};
use crate::{
    Error, ErrorKind,
    error::{from_node_error, invalid},
    limits::check_name_of,
    lock,
    wire::{self, Op, SpaceAnswer, SpaceCallId, SpaceRequest},
};

/// How many calls for one space are handled at a time, and so can share a commit.
const CONCURRENCY: usize = 256;
/// A larger call is validated off the node's runtime, where its XML or JSON would delay heartbeats.
const LARGE_CALL_BYTES: usize = 64 << 10;
/// Longer than it takes to give up on a crashed host, even with the `wan` preset.
const PROBE_TIMEOUT: Duration = Duration::from_secs(120);

pub(super) struct RpcServer {
    node: Node,
    store: [u8; 16],
    pub store_thread: StoreThread,
    pub authenticator: Authenticator,
    /// By topic. Each handler holds an `Arc` of this server, so stopping drops them and leaves
    /// `None`.
    handlers: Mutex<Option<BTreeMap<String, Handler>>>,
    creating: tokio::sync::Mutex<()>,
}

impl RpcServer {
    pub fn new(node: Node, store: [u8; 16], store_thread: StoreThread) -> Arc<Self> {
        let (authenticator, creating) = Default::default();
        let handlers = Mutex::new(Some(BTreeMap::new()));
        Arc::new(Self { node, store, store_thread, authenticator, handlers, creating })
    }

    pub async fn open(self: &Arc<Self>) -> Result<(), Error> {
        tokio::try_join!(
            self.respond(wire::HOSTS.into()),
            self.respond(wire::host_topic(self.node.id()))
        )?;
        Ok(())
    }

    pub async fn close(&self) {
        let handlers = lock(&self.handlers).take().unwrap_or_default();
        join_all(handlers.into_values().map(Handler::stop)).await;
        self.store_thread.stop();
        self.store_thread.stopped().await;
    }

    pub fn abandon(&self) {
        lock(&self.handlers).take();
        self.store_thread.stop();
    }

    /// The group is named for the store and the node, so that a host which has crashed and its restart
    /// count as one, and a copy of its store on another node does not.
    async fn respond(self: &Arc<Self>, topic: String) -> Result<(), Error> {
        let group = format!("{:032x}{}", u128::from_be_bytes(self.store), self.node.id());
        let responder = self.node.responder(Interest::new(&topic).queue(&group)).await;
        let server = self.clone();
        let handler = responder.map_err(from_node_error)?.handle(CONCURRENCY, move |message| {
            let answer = server.clone().answer(message);
            async {
                Ok(answer.await.unwrap_or_else(|error| wire::encode(&SpaceAnswer::from(error))))
            }
        });
        lock(&self.handlers).as_mut().map(|handlers| handlers.insert(topic, handler));
        Ok(())
    }

    /// Claims a space name. It starts responding before it probes for other hosts, so if two start
    /// at once, at least one finds the other.
    pub async fn claim(self: &Arc<Self>, name: &str) -> Result<(), Error> {
        let topic = wire::space_topic(name);
        self.respond(topic.clone()).await?;
        let call_id = SpaceCallId { client: self.store, number: 0, floor: 0 };
        let (space, op) = (name.into(), Op::Probe);
        let probe =
            SpaceRequest { call_id, is_repeat: false, login: None, space, version: None, op };
        let replies = self.node.request_all(&topic, wire::encode(&probe), PROBE_TIMEOUT).await;
        let mut replies = replies.map_err(from_node_error)?;
        let own = (self.node.id(), &wire::encode(&SpaceAnswer::Store(self.store))[..]);
        while let Some(reply) = replies.next().await {
            match reply {
                Ok(reply) if (reply.responder(), &reply.payload()[..]) != own => {
                    let host = reply.responder();
                    let why =
                        format!("the space {name:?} has a live host already, the node {host}");
                    return Err(ErrorKind::SeveralHosts.because(why));
                }
                Err(error @ rootcast::Error::Timeout { .. }) => {
                    let why = format!("cannot tell whether {name:?} has another host: {error}");
                    return Err(ErrorKind::Timeout.because(why));
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Boxed, as creating a space makes a responder that calls this.
    fn answer(self: Arc<Self>, message: Message) -> BoxFuture<'static, Result<Vec<u8>, Error>> {
        Box::pin(async move {
            let (payload, node) = (message.payload().clone(), message.publisher());
            let mut request = match payload.len() > LARGE_CALL_BYTES {
                true => run_blocking(move || decode_request(&payload)).await??,
                false => decode_request(&payload)?,
            };
            request.is_repeat |= message.is_redelivered();
            let may_have_run = request.is_repeat
                && request.op.changes()
                && !matches!(request.op, Op::Tuples(Some(_), _));
            match self.serve(request, node).await {
                // The password is checked again, against what the store has now.
                Err(error) if error == stale_login() => self.answer(message).await,
                // The call failed before its stored answer was looked up, so an earlier copy may
                // have run.
                Err(error) if may_have_run => {
                    Ok(wire::encode(&SpaceAnswer::Indeterminate(error.kind(), error.to_string())))
                }
                Err(error) if error.kind() == ErrorKind::Timeout => {
                    Ok(wire::encode(&SpaceAnswer::Retry(error.kind(), error.to_string())))
                }
                answer => answer,
            }
        })
    }

    async fn serve(
        self: &Arc<Self>,
        mut request: SpaceRequest,
        node: NodeId,
    ) -> Result<Vec<u8>, Error> {
        if matches!(request.op, Op::Probe) {
            return Ok(wire::encode(&SpaceAnswer::Store(self.store)));
        }
        let caller = self.log_in(&mut request, node).await?;
        let mut changed_user = None;
        match &mut request.op {
            Op::RemoveUser(user) => changed_user = Some(user.clone()),
            Op::SetPassword(login) => {
                login.password = self.authenticator.hash(login.password.clone()).await?;
                changed_user = Some(login.user.clone());
            }
            _ => {}
        }
        let user = caller.user.clone();
        let answer = match request.op {
            Op::Create | Op::CreateAsKnownUser => self.create(request, caller).await,
            _ => self.store_thread.answer(request, caller).await,
        };
        if answer.as_ref().is_err_and(|error| *error == stale_login()) {
            user.inspect(|user| self.authenticator.forget(user));
        } else if let Ok(answer) = &answer
            && let Some(user) = changed_user
            && matches!(wire::decode(answer), Some(SpaceAnswer::Done))
        {
            self.authenticator.forget(&user);
        }
        answer
    }

    async fn log_in(&self, request: &mut SpaceRequest, node: NodeId) -> Result<Caller, Error> {
        let anonymous =
            Caller { user: None, password_hash: None, node, client: request.call_id.client };
        let Some(login) = request.login.take() else { return Ok(anonymous) };
        // Only opening or creating a space registers, so a removed user's waits and watches do not
        // register it again.
        let may_register = matches!(request.op, Op::Open | Op::Create);
        let checked = match (
            self.authenticator.check(&login, may_register, &self.store_thread).await,
            &request.op,
        ) {
            // The first copy of the call may have replaced the password that this one carries.
            (Err(error), Op::SetPassword(new))
                if error.kind() == ErrorKind::Unauthorized
                    && request.is_repeat
                    && new.user == login.user =>
            {
                self.authenticator.check(new, false, &self.store_thread).await?
            }
            (checked, _) => checked?,
        };
        if checked.is_some() {
            return Ok(Caller { user: Some(login.user), password_hash: checked, ..anonymous });
        }
        let unknown = format!("the host has no user {:?}", login.user);
        match request.op {
            // A list goes to every host, also to those where the user has never been.
            Op::List if !self.store_thread.run(|state| Ok(state.config.has_rights)).await? => {
                Ok(anonymous)
            }
            Op::List => Err(ErrorKind::NotFound.because(unknown)),
            _ => Err(ErrorKind::Unauthorized.because(unknown)),
        }
    }

    async fn create(
        self: &Arc<Self>,
        request: SpaceRequest,
        caller: Caller,
    ) -> Result<Vec<u8>, Error> {
        let _guard = self.creating.lock().await;
        let (name, creator) = (request.space.clone(), caller.clone());
        let is_new = self.store_thread.run(move |state| state.may_create(&name, &creator)).await?;
        let (name, topic) = (request.space.clone(), wire::space_topic(&request.space));
        let answer = async {
            if is_new {
                self.claim(&name).await?;
            }
            self.store_thread.answer(request, caller).await
        };
        let answer = answer.await;
        if is_new && answer.as_ref().ok() != Some(&wire::encode(&SpaceAnswer::Done)) {
            lock(&self.handlers).as_mut().map(|handlers| handlers.remove(&topic));
        }
        answer
    }
}

fn decode_request(payload: &[u8]) -> Result<SpaceRequest, Error> {
    let unreadable = || invalid("the host cannot read this call: it is malformed or past a limit");
    let request: SpaceRequest = wire::decode(payload).ok_or_else(unreadable)?;
    // A list names no space.
    if !matches!(request.op, Op::List) {
        check_name_of("space", &request.space)?;
    }
    request.op.check().map(|()| request)
}
