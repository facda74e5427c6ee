//! `rootcast space`: hosts tuple spaces, and uses them.

mod args;
mod catalogue;
mod change;
mod import;
mod input;
mod lines;
mod lock;
mod open;
mod password;
mod read;
mod serve;
pub(super) mod settings;
mod take;
mod text;
mod users;
mod watch;

pub use self::args::SpaceCommand;
use super::backup;
use crate::context::{CommandContext, CommandResult};

pub async fn run(command: SpaceCommand, cx: &mut CommandContext<'_>) -> CommandResult {
    match command {
        SpaceCommand::Serve(args) => serve::serve(args, cx).await,
        SpaceCommand::Backup(args) => backup::run(args.folders).await,
        SpaceCommand::Write(args) => change::write(args, cx).await,
        SpaceCommand::Update(args) => change::update(args, cx).await,
        SpaceCommand::Delete(args) => change::delete(args, cx).await,
        SpaceCommand::Lock(args) => lock::run(args, cx).await,
        SpaceCommand::Read(args) => read::read(args, cx).await,
        SpaceCommand::Count(args) => read::count(args, cx).await,
        SpaceCommand::Export(args) => read::export(args, cx).await,
        SpaceCommand::Take(args) => take::run(args, cx).await,
        SpaceCommand::Watch(args) => watch::run(args, cx).await,
        SpaceCommand::Import(args) => import::run(args, cx).await,
        SpaceCommand::List(_) => catalogue::list(cx).await,
        SpaceCommand::Create(args) => catalogue::create(args, cx).await,
        SpaceCommand::Versions(args) => catalogue::versions(args, cx).await,
        SpaceCommand::CreateVersion(args) => catalogue::create_version(args, cx).await,
        SpaceCommand::Describe(args) => catalogue::describe(args, cx).await,
        SpaceCommand::Grant(args) => catalogue::grant(args, cx).await,
        SpaceCommand::Revoke(args) => catalogue::revoke(args, cx).await,
        SpaceCommand::Grants(args) => catalogue::grants(args, cx).await,
        SpaceCommand::Users(args) => users::list(args, cx).await,
        SpaceCommand::RemoveUser(args) => users::remove(args, cx).await,
        SpaceCommand::SetPassword(args) => users::set_password(args, cx).await,
    }
}
