//! The commands on the users of a space's host.

use serde_json::json;

use super::{
    args::{RemoveUserArgs, SetPasswordArgs, SpaceNameArgs},
    catalogue::print_rows,
    password,
};
use crate::{
    config::Sourced,
    context::{CommandContext, CommandResult, unless_stopped},
    failure::Failure,
};

pub async fn list(args: SpaceNameArgs, cx: &mut CommandContext<'_>) -> CommandResult {
    let space = cx.open_latest(&args.name).await?;
    let users = unless_stopped(cx.stop, space.users()).await?;
    let rows = users.iter().map(|it| [json!(it.name()), json!(it.is_admin())]);
    print_rows(["user", "admin"], rows, cx);
    Ok(())
}

pub async fn remove(args: RemoveUserArgs, cx: &mut CommandContext<'_>) -> CommandResult {
    Ok(cx.open_latest(&args.space.name).await?.remove_user(&args.holder).await?)
}

pub async fn set_password(args: SetPasswordArgs, cx: &mut CommandContext<'_>) -> CommandResult {
    let own = cx.config.user.as_ref().map(|user| user.value.clone());
    let user = args.holder.or(own).ok_or_else(|| {
        Failure::Usage("set-password needs a user; pass --user and --password-file".into())
    })?;
    let file = Sourced::flag(args.new_password_file);
    let password = unless_stopped(cx.stop, password::read(&file)).await?;
    Ok(cx.space_client().await?.set_password(&args.space.name, &user, &password).await?)
}
