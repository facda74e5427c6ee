//! `rootcast space`: hosts tuple spaces, and uses them.

mod args;
mod catalogue;
mod change;
mod context;
mod import;
mod input;
mod lines;
mod password;
mod read;
mod serve;
mod take;
mod text;
mod users;
mod watch;

use rootcast_space::{Error, ErrorKind};

pub use self::args::Command;
use self::context::SpaceCommandContext;
use crate::{
    config::Config,
    console::Console,
    failure::{Failure, printable},
    stop::Stop,
};

pub async fn run(
    command: Command,
    config: Config,
    console: &mut Console,
    stop: &Stop,
) -> Result<(), Failure> {
    let mut cx = SpaceCommandContext::new(config, console, stop);
    let it = &mut cx;
    let outcome = match command {
        Command::Serve(args) => serve::serve(args, it).await,
        Command::Backup(args) => serve::backup(args).await,
        Command::Write(args) => change::write(args, it).await,
        Command::Update(args) => change::update(args, it).await,
        Command::Delete(args) => change::delete(args, it).await,
        Command::Read(args) => read::read(args, it).await,
        Command::Count(args) => read::count(args, it).await,
        Command::Export(args) => read::export(args, it).await,
        Command::Take(args) => take::run(args, it).await,
        Command::Watch(args) => watch::run(args, it).await,
        Command::Import(args) => import::run(args, it).await,
        Command::List(_) => catalogue::list(it).await,
        Command::Create(args) => catalogue::create(args, it).await,
        Command::Versions(args) => catalogue::versions(args, it).await,
        Command::CreateVersion(args) => catalogue::create_version(args, it).await,
        Command::Describe(args) => catalogue::describe(args, it).await,
        Command::Grant(args) => catalogue::grant(args, it).await,
        Command::Revoke(args) => catalogue::revoke(args, it).await,
        Command::Grants(args) => catalogue::grants(args, it).await,
        Command::Users(args) => users::list(args, it).await,
        Command::RemoveUser(args) => users::remove(args, it).await,
        Command::SetPassword(args) => users::set_password(args, it).await,
    };
    let left = cx.leave().await;
    match outcome {
        Ok(()) | Err(EarlyExit::Stopped) => left,
        Err(EarlyExit::Failed(failure)) => Err(failure),
    }
}

/// Why a command ends early.
enum EarlyExit {
    /// A signal came or the output was closed. There is no error to report.
    Stopped,
    Failed(Failure),
}

impl<T: Into<Failure>> From<T> for EarlyExit {
    fn from(cause: T) -> Self {
        Self::Failed(cause.into())
    }
}

/// Runs `work`, which must be cancel-safe, unless a stop is requested first.
async fn unless_stopped<T>(
    stop: &Stop,
    work: impl Future<Output = Result<T, impl Into<EarlyExit>>>,
) -> Result<T, EarlyExit> {
    stop.interrupts(work).await.ok_or(EarlyExit::Stopped)?.map_err(Into::into)
}

/// Runs `work` off the node's thread.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Failure> + Send + 'static,
) -> Result<T, Failure> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Failure::Other(error.to_string()))?
}

impl From<Error> for Failure {
    /// Maps an error to the exit code of a client command.
    fn from(error: Error) -> Self {
        use ErrorKind::*;
        let text = printable(&error.to_string());
        match error.kind() {
            Invalid | Limit => Self::Usage(text),
            NoHost => Self::NotJoined(text),
            NotFound => Self::NotFound(text),
            SeveralMatches => Self::Responder(format!("{text}; pass --all to remove them all")),
            Timeout | OutcomeUnknown | Locked | Aborted => Self::Unconfirmed(text),
            SeveralHosts | Exists | Unauthorized | Forbidden | Storage => Self::Responder(text),
            _ => Self::Other(text),
        }
    }
}
