//! The config file's `[space]` table, as the settings of a host or a replica.

use rootcast_space::HostSettings;

use super::password;
use crate::{config::SpaceConfig, console::Console, failure::Failure};

/// `own` is the command's own user. It comes last, so that its password is the one that holds.
pub async fn read(
    config: &SpaceConfig,
    own: Option<(String, String)>,
    console: &mut Console,
) -> Result<HostSettings, Failure> {
    let has_rights = config.rights.unwrap_or(false);
    let mut settings = HostSettings::default().rights(has_rights);
    for (user, file) in &config.admins {
        settings = settings.admin(user, password::read(file).await?);
    }
    let has_admin = own.is_some() || !config.admins.is_empty();
    let settings = own.into_iter().fold(settings, |it, (user, password)| it.admin(user, password));
    let settings = config.spectators.iter().fold(settings, HostSettings::spectator);
    let settings = config.lease.into_iter().fold(settings, HostSettings::lease);
    settings.check().map_err(Failure::of_space_host)?;
    if has_rights && !has_admin {
        console.note(
            "warning: rights are on and no admin is named, so only rights that were granted \
             before hold; fill [space.admins], or give `space serve` a --user",
        );
    }
    Ok(settings)
}

/// `None` if the table is empty, so that the store keeps the settings that it has.
pub async fn of_replica(
    config: &SpaceConfig,
    console: &mut Console,
) -> Result<Option<HostSettings>, Failure> {
    if config.is_empty() { Ok(None) } else { read(config, None, console).await.map(Some) }
}
