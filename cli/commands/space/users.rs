//! The commands on the users of a space's host.

use serde_json::json;

use super::{
    Halt, Visit,
    args::{Named, RemoveUser, SetPassword},
    catalogue::print_rows,
    password, unless_stopped,
};
use crate::{config::Given, failure::Failure};

pub async fn list(args: Named, visit: &mut Visit<'_>) -> Result<(), Halt> {
    let space = visit.open_latest(&args.name).await?;
    let users = unless_stopped(visit.stop, space.users()).await?;
    let rows = users.iter().map(|it| [json!(it.name()), json!(it.is_admin())]);
    print_rows(["user", "admin"], rows, visit);
    Ok(())
}

pub async fn remove(args: RemoveUser, visit: &mut Visit<'_>) -> Result<(), Halt> {
    Ok(visit.open_latest(&args.space.name).await?.remove_user(&args.holder).await?)
}

pub async fn set_password(args: SetPassword, visit: &mut Visit<'_>) -> Result<(), Halt> {
    let own = visit.config.user.as_ref().map(|user| user.value.clone());
    let user = args.holder.or(own).ok_or_else(|| {
        Failure::Usage("set-password needs a user; pass --user and --password-file".into())
    })?;
    let file = Given { value: args.new_password_file, origin: None };
    let password = unless_stopped(visit.stop, password::read(&file)).await?;
    Ok(visit.join().await?.set_password(&args.space.name, &user, &password).await?)
}
