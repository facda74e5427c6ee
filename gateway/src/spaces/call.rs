//! The parts that all space requests share: the caller, and the space that it names.

use std::{str::FromStr, sync::Arc, time::Duration};

use axum::{
    body::Body,
    extract::FromRequestParts,
    http::{StatusCode, request::Parts},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use futures_util::future::{OptionFuture, try_join_all};
use rootcast_formats::json::AsString;
use rootcast_space::{Client, Space, Union, Version};
use serde::{Deserialize, de::DeserializeOwned};

use super::{
    commits::CallerIdentity,
    transactions::{HttpTransactions, TransactionGuard},
};
use crate::{
    Problem, SessionContext,
    http::{
        auth, body,
        query::{self, DurationParam, WaitParam},
    },
    session::Session,
};

const MAX_UNION: usize = 64;
/// A tuple of 1 MiB takes up to six times that as JSON.
const MAX_BODY: usize = 8 << 20;
/// The limit for a description or a password, plus a line end. The library checks the exact limit.
const MAX_SHORT_BODY: usize = 1024 + 2;

/// What the routes for spaces keep between requests.
pub(crate) struct Spaces {
    context: Arc<SessionContext>,
    transactions: Arc<HttpTransactions>,
}

impl Spaces {
    pub fn new(context: Arc<SessionContext>) -> Self {
        Self { context, transactions: Arc::default() }
    }

    /// Aborts all open transactions, and waits until cancelled takes are undone. Otherwise the
    /// transactions' tuples would stay locked until their leases expire.
    pub async fn abort_and_undo(&self) {
        let undos =
            OptionFuture::from(self.context.clients().ok().map(|it| it.spaces.wait_for_undos()));
        tokio::join!(self.transactions.abort_all(), undos);
    }
}

/// A request whose token may use spaces, with the part of its query that is the route's own.
pub(super) struct SpaceCall<T = NoParams>(pub HttpCaller, pub T);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct NoParams {}

pub(super) struct HttpCaller {
    pub session: Session,
    pub transactions: Arc<HttpTransactions>,
    pub client: Client,
    pub identity: CallerIdentity,
    pub params: SpaceParams,
}

#[derive(Deserialize)]
pub(super) struct SpaceParams {
    #[serde(default)]
    space: Vec<String>,
    version: Option<AsString<Version>>,
    transaction: Option<String>,
    timeout: Option<DurationParam>,
    register: Option<bool>,
}

impl<T: DeserializeOwned> FromRequestParts<Arc<Spaces>> for SpaceCall<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, spaces: &Arc<Spaces>) -> Result<Self, Problem> {
        let Spaces { context, transactions } = &**spaces;
        let session = Session::from_request_parts(parts, context).await?;
        session.rights().may_use_spaces()?;
        let is_shared =
            |name: &str| ["space", "version", "transaction", "timeout", "register"].contains(&name);
        let params: SpaceParams = query::parse(parts, is_shared)?;
        let own = query::parse(parts, |name| !is_shared(name))?;

        let (client, login) = (context.clients()?.spaces.clone(), login(parts)?);
        let mut client = client.with_timeout(context.timeout(params.timeout.map(Duration::from))?);
        if let Some(login) = &login {
            let (user, password) = login.split_once(':').ok_or_else(bad_login)?;
            client = client.with_user(user, password);
        }
        if params.register == Some(false) {
            client = client.without_registering();
        }
        let login = login.map(|login| blake3::hash(login.as_bytes()));
        let identity = CallerIdentity { rights: session.rights().clone(), login };
        let transactions = transactions.clone();
        Ok(Self(HttpCaller { session, transactions, client, identity, params }, own))
    }
}

/// The `user:password` of HTTP Basic.
fn login(parts: &Parts) -> Result<Option<String>, Problem> {
    let decode = |encoded| String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok();
    auth::credentials(parts, "basic").map(|it| decode(it).ok_or_else(bad_login)).transpose()
}

fn bad_login() -> Problem {
    Problem::bad_request("`Authorization: Basic` takes USER:PASSWORD, as UTF-8 in base64")
}

impl SpaceParams {
    pub fn check_empty(&self) -> Result<(), Problem> {
        match (&self.space[..], &self.version, &self.transaction) {
            ([], None, None) => Ok(()),
            _ => Err(Problem::bad_request("this takes no `space`, `version` or `transaction`")),
        }
    }

    /// For a route that concerns all versions of a space.
    pub fn name(&self) -> Result<&str, Problem> {
        match (&self.space[..], &self.version, &self.transaction) {
            ([name], None, None) => Ok(name),
            _ => Err(Problem::bad_request("give one `space`, and no `version` or `transaction`")),
        }
    }

    pub fn transaction(&self) -> Result<&str, Problem> {
        match (&self.space[..], &self.version, &self.transaction, self.timeout) {
            ([], None, Some(id), None) => Ok(id),
            _ => Err(Problem::bad_request(
                "give a `transaction` without `space`, `version` or `timeout`, which are those of its begin",
            )),
        }
    }
}

impl HttpCaller {
    /// For a route that has no use for a version.
    pub async fn latest(&self) -> Result<Space, Problem> {
        Ok(self.client.open(self.params.name()?).await?)
    }

    /// For a route that is never part of a transaction.
    pub async fn committed(&self) -> Result<Space, Problem> {
        let SpaceParams { space, version, transaction, .. } = &self.params;
        let name = match (&space[..], transaction) {
            ([name], None) => name,
            (_, None) => return Err(Problem::bad_request("give one `space`")),
            _ => return Err(Problem::bad_request("this route takes no `transaction`")),
        };
        let latest = self.client.open(name).await?;
        match version {
            Some(AsString(version)) => Ok(latest.switch(*version).await?),
            None => Ok(latest),
        }
    }

    /// One space, or a transaction on one. The transaction is not idle while the guard lives.
    pub async fn space(&self) -> Result<(Space, Option<TransactionGuard>), Problem> {
        match self.params.transaction {
            Some(_) => self.transaction().map(|(space, guard)| (space, Some(guard))),
            None => Ok((self.committed().await?, None)),
        }
    }

    pub fn transaction(&self) -> Result<(Space, TransactionGuard), Problem> {
        self.transactions.acquire(self.params.transaction()?, &self.identity)
    }

    /// As [`space`](Self::space), or the latest versions of several.
    pub async fn union(&self) -> Result<(Union, Option<TransactionGuard>), Problem> {
        let SpaceParams { space: names, version, transaction, .. } = &self.params;
        if names.len() <= 1 {
            return self.space().await.map(|(space, guard)| (Union::from_iter([space]), guard));
        } else if version.is_some() || transaction.is_some() {
            return Err(Problem::bad_request("several spaces take no `version` or `transaction`"));
        } else if names.len() > MAX_UNION {
            return Err(Problem::too_many(format_args!("a union has at most {MAX_UNION} spaces")));
        }
        let spaces = try_join_all(names.iter().map(|name| self.client.open(name))).await?;
        Ok((Union::from_iter(spaces), None))
    }

    pub fn wait_timeout(&self, wait: Option<WaitParam>) -> Result<Option<Duration>, Problem> {
        let too_long = |_| Problem::bad_request("a wait is at most 1h");
        wait.map(|wait| self.session.context().timeout(Some(wait.0)).map_err(too_long)).transpose()
    }

    pub async fn short_text(&self, what: &str, body: Body) -> Result<String, Problem> {
        self.text(body, MAX_SHORT_BODY).await?.ok_or_else(|| {
            let why = format!("the {what} is past the limit of 1024 bytes");
            Problem::new(StatusCode::UNPROCESSABLE_ENTITY, "limit", why)
        })
    }

    /// `None` if it is past the limit.
    async fn text(&self, body: Body, limit: usize) -> Result<Option<String>, Problem> {
        let limits = &self.session.context().limits;
        let text = body::read(body, limit, limits).await?.map(String::from_utf8);
        text.transpose().map_err(|_| Problem::bad_request("the body is not UTF-8"))
    }

    /// A tuple or a template. It is parsed from its own text, so that no number is rounded.
    pub async fn parse<T>(&self, body: Body) -> Result<T, Problem>
    where
        T: FromStr<Err = rootcast_space::Error>,
    {
        let too_large = || Problem::too_large("a body for a space is at most 8 MiB");
        Ok(self.text(body, MAX_BODY).await?.ok_or_else(too_large)?.parse()?)
    }
}
