//! A host's responders: one for each name that it has claimed, and two for the host itself.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures_util::future::{BoxFuture, join_all};
use rootcast::{Handler, Interest, Message, Node, NodeId};

use super::{
    keeper::Keeper,
    logins::{Logins, slowly},
    state::{Caller, stale_login},
};
use crate::{
    Error, ErrorKind,
    client::lock,
    error::{invalid, of_node},
    limits::check_name_of,
    wire::{self, Answer, Ask, Op, Stamp},
};

/// How many calls for one space are in hand at a time, and so can share a commit.
const CONCURRENCY: usize = 256;
/// A longer one is checked off the node's runtime, where its XML or JSON would delay heartbeats.
const LONG_CALL: usize = 64 << 10;
/// Longer than it takes to give up on a crashed host, even with the `wan` preset.
const PROBE_TIMEOUT: Duration = Duration::from_secs(120);

pub(super) struct Door {
    node: Node,
    store: [u8; 16],
    pub keeper: Keeper,
    pub logins: Logins,
    /// By topic. Each holds the door, until they are dropped and this is `None`.
    handlers: Mutex<Option<BTreeMap<String, Handler>>>,
    creating: tokio::sync::Mutex<()>,
}

impl Door {
    pub fn new(node: Node, store: [u8; 16], keeper: Keeper) -> Arc<Self> {
        let (logins, creating) = Default::default();
        let handlers = Mutex::new(Some(BTreeMap::new()));
        Arc::new(Self { node, store, keeper, logins, handlers, creating })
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
        self.keeper.stop();
        self.keeper.stopped().await;
    }

    pub fn abandon(&self) {
        lock(&self.handlers).take();
        self.keeper.stop();
    }

    /// The group is named for the store and the node, so that a host which has crashed and its restart
    /// count as one, and a copy of its store on another node does not.
    async fn respond(self: &Arc<Self>, topic: String) -> Result<(), Error> {
        let group = format!("{:032x}{}", u128::from_be_bytes(self.store), self.node.id());
        let responder = self.node.responder(Interest::new(&topic).queue(&group)).await;
        let door = self.clone();
        let handler = responder.map_err(of_node)?.handle(CONCURRENCY, move |message| {
            let answer = door.clone().answer(message);
            async { Ok(answer.await.unwrap_or_else(|error| wire::encode(&Answer::from(error)))) }
        });
        lock(&self.handlers).as_mut().map(|handlers| handlers.insert(topic, handler));
        Ok(())
    }

    /// It responds before it looks for others, so of two that start at once at least one finds the other.
    pub async fn claim(self: &Arc<Self>, name: &str) -> Result<(), Error> {
        let topic = wire::space_topic(name);
        self.respond(topic.clone()).await?;
        let stamp = Stamp { client: self.store, number: 0, floor: 0 };
        let (space, op) = (name.into(), Op::Probe);
        let probe = Ask { stamp, is_repeat: false, login: None, space, version: None, op };
        let replies = self.node.request_all(&topic, wire::encode(&probe), PROBE_TIMEOUT).await;
        let mut replies = replies.map_err(of_node)?;
        let own = (self.node.id(), &wire::encode(&Answer::Store(self.store))[..]);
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
            let mut ask = match payload.len() > LONG_CALL {
                true => slowly(move || read(&payload)).await??,
                false => read(&payload)?,
            };
            ask.is_repeat |= message.is_redelivered();
            let may_have_run =
                ask.is_repeat && ask.op.changes() && !matches!(ask.op, Op::Tuples(Some(_), _));
            match self.serve(ask, node).await {
                // The password is checked again, against what the store has now.
                Err(error) if error == stale_login() => self.answer(message).await,
                // It failed before it came to the stored answer, so it says nothing of an earlier copy.
                Err(error) if may_have_run => {
                    Ok(wire::encode(&Answer::Unsure(error.kind(), error.to_string())))
                }
                Err(error) if error.kind() == ErrorKind::Timeout => {
                    Ok(wire::encode(&Answer::Again(error.kind(), error.to_string())))
                }
                answer => answer,
            }
        })
    }

    async fn serve(self: &Arc<Self>, mut ask: Ask, node: NodeId) -> Result<Vec<u8>, Error> {
        if matches!(ask.op, Op::Probe) {
            return Ok(wire::encode(&Answer::Store(self.store)));
        }
        let caller = self.log_in(&mut ask, node).await?;
        let mut changed_user = None;
        match &mut ask.op {
            Op::RemoveUser(user) => changed_user = Some(user.clone()),
            Op::SetPassword(login) => {
                login.password = self.logins.hash(login.password.clone()).await?;
                changed_user = Some(login.user.clone());
            }
            _ => {}
        }
        let user = caller.user.clone();
        let answer = match ask.op {
            Op::Create | Op::CreateAsKnownUser => self.create(ask, caller).await,
            _ => self.keeper.answer(ask, caller).await,
        };
        if answer.as_ref().is_err_and(|error| *error == stale_login()) {
            user.inspect(|user| self.logins.forget(user));
        } else if let Ok(answer) = &answer
            && let Some(user) = changed_user
            && matches!(wire::decode(answer), Some(Answer::Done))
        {
            self.logins.forget(&user);
        }
        answer
    }

    async fn log_in(&self, ask: &mut Ask, node: NodeId) -> Result<Caller, Error> {
        let nobody = Caller { user: None, password_hash: None, node, client: ask.stamp.client };
        let Some(login) = ask.login.take() else { return Ok(nobody) };
        // Only the calls that make a handle, so a removed user's waits and watches do not bring it back.
        let may_register = matches!(ask.op, Op::Open | Op::Create);
        let checked = match (self.logins.check(&login, may_register, &self.keeper).await, &ask.op) {
            // The first copy of the call may have replaced the password that this one carries.
            (Err(error), Op::SetPassword(new))
                if error.kind() == ErrorKind::Unauthorized
                    && ask.is_repeat
                    && new.user == login.user =>
            {
                self.logins.check(new, false, &self.keeper).await?
            }
            (checked, _) => checked?,
        };
        if checked.is_some() {
            return Ok(Caller { user: Some(login.user), password_hash: checked, ..nobody });
        }
        let unknown = format!("the host has no user {:?}", login.user);
        match ask.op {
            // A list goes to every host, also to those where the user has never been.
            Op::List if !self.keeper.run(|state| Ok(state.rules.has_rights)).await? => Ok(nobody),
            Op::List => Err(ErrorKind::NotFound.because(unknown)),
            _ => Err(ErrorKind::Unauthorized.because(unknown)),
        }
    }

    async fn create(self: &Arc<Self>, ask: Ask, caller: Caller) -> Result<Vec<u8>, Error> {
        let _turn = self.creating.lock().await;
        let (name, asker) = (ask.space.clone(), caller.clone());
        let is_new = self.keeper.run(move |state| state.may_create(&name, &asker)).await?;
        let (name, topic) = (ask.space.clone(), wire::space_topic(&ask.space));
        let answer = async {
            if is_new {
                self.claim(&name).await?;
            }
            self.keeper.answer(ask, caller).await
        };
        let answer = answer.await;
        if is_new && answer.as_ref().ok() != Some(&wire::encode(&Answer::Done)) {
            lock(&self.handlers).as_mut().map(|handlers| handlers.remove(&topic));
        }
        answer
    }
}

fn read(payload: &[u8]) -> Result<Ask, Error> {
    let unreadable = || {
        invalid(
            "the host cannot read this call: it is malformed or past a limit, or the host is of an older release",
        )
    };
    let ask: Ask = wire::decode(payload).ok_or_else(unreadable)?;
    // A list names no space.
    if !matches!(ask.op, Op::List) {
        check_name_of("space", &ask.space)?;
    }
    ask.op.check().map(|()| ask)
}
