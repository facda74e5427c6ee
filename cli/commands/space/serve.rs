//! `space serve` and `space backup`: the two commands that touch a data folder.

use rootcast_space::{Error, ErrorKind, Host, HostBuilder, Store};

use super::{
    Halt, Visit,
    args::{Backup, Serve},
    blocking, password, unless_stopped,
};
use crate::{
    config::{Config, Hosting},
    failure::{Failure, printable},
    join,
};

pub async fn serve(args: Serve, visit: &mut Visit<'_>) -> Result<(), Halt> {
    let Visit { config, console, stop, node } = visit;
    let admins = unless_stopped(stop, admins(config)).await?;
    let has_admin = !admins.is_empty();
    let folder = printable(&args.data.display().to_string());
    let opening = blocking(move || Store::open(args.data).map_err(refusal));
    let store = unless_stopped(stop, opening).await?;
    let is_new = store.is_new();
    config.key_file.get_or_insert_with(|| store.key_file());
    config.listen.get_or_insert_with(|| join::DEFAULT_ADDRESS.into());

    let builder = args.names.into_iter().fold(ruled(store, &config.hosting), HostBuilder::space);
    let builder = admins.into_iter().fold(builder, |it, (user, password)| it.admin(user, password));
    builder.check().map_err(refusal)?;
    if config.hosting.rights && !has_admin {
        console.note(
            "warning: rights are on and no admin is named, so only rights that were granted \
             before hold; pass --user, or fill [space.admins]",
        );
    }

    let node = node.insert(unless_stopped(stop, join::at_last(config, console)).await?);
    let host = unless_stopped(stop, async { builder.start(node).await.map_err(refusal) }).await?;
    config.http.serve(node);
    console.note(join::ready_line(node, config));
    // After that line, which a script may expect to be the first.
    if is_new {
        console.note(format_args!("created a new store in {folder}"));
    }
    for name in host.created_spaces() {
        console.note(format_args!("created the space {name:?}"));
    }
    stop.requested().await;
    config.http.drain(config.timeout).await;
    host.shutdown().await;
    Ok(())
}

/// It is not interrupted, so an exit with 0 always means a whole copy.
pub async fn backup(Backup { data, to, .. }: Backup) -> Result<(), Halt> {
    Ok(blocking(move || Store::backup(data, to).map_err(refusal)).await?)
}

/// The command's own user comes last, so that its password is the one that holds.
async fn admins(config: &Config) -> Result<Vec<(String, String)>, Failure> {
    let mut admins = Vec::new();
    for (user, file) in &config.hosting.admins {
        admins.push((user.clone(), password::read(file).await?));
    }
    admins.extend(password::login(config).await?);
    Ok(admins)
}

fn ruled(store: Store, hosting: &Hosting) -> HostBuilder {
    let builder = Host::builder(store).rights(hosting.rights);
    let builder = hosting.spectators.iter().fold(builder, HostBuilder::spectator);
    hosting.lease.into_iter().fold(builder, HostBuilder::lease)
}

/// To the folder's owner a bad store is a bad file, and another host is a refusal.
fn refusal(error: Error) -> Failure {
    let text = printable(&error.to_string());
    match error.kind() {
        ErrorKind::Storage => Failure::Usage(text),
        ErrorKind::InUse | ErrorKind::SeveralHosts | ErrorKind::Timeout => Failure::NotJoined(text),
        _ => error.into(),
    }
}
