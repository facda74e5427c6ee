//! The commands on spaces, their versions and their rights. Text from a host is escaped in tables.

use humantime::format_rfc3339_seconds;
use serde_json::{Value, json};

use super::args::{
    CreateArgs, CreateVersionArgs, DescribeArgs, GrantArgs, SpaceNameArgs, VersionsArgs,
};
use crate::{
    context::{CommandContext, CommandResult, unless_stopped},
    failure::printable,
    table::table,
};

pub async fn list(cx: &mut CommandContext<'_>) -> CommandResult {
    let client = cx.space_client().await?;
    let listings = unless_stopped(cx.stop, client.list()).await?;
    let rows = listings
        .iter()
        .map(|it| [json!(it.name()), json!(it.host().to_string()), json!(it.store())]);
    print_rows(["name", "host", "store"], rows, cx);
    Ok(())
}

pub async fn create(args: CreateArgs, cx: &mut CommandContext<'_>) -> CommandResult {
    let client = cx.space_client().await?;
    match args.host {
        Some(host) => client.create(host, &args.name).await?,
        None => client.create_in(args.store.as_deref(), &args.name).await?,
    };
    Ok(())
}

pub async fn versions(args: VersionsArgs, cx: &mut CommandContext<'_>) -> CommandResult {
    let space = cx.open(&args.target).await?;
    let versions = match args.own {
        true => unless_stopped(cx.stop, space.own_versions()).await?,
        false => unless_stopped(cx.stop, space.versions()).await?,
    };
    let rows = versions.iter().map(|it| {
        [
            json!(it.version().to_string()),
            json!(it.version() == space.version()),
            json!(format_rfc3339_seconds(it.created()).to_string()),
            json!(it.author()),
            json!(it.description()),
        ]
    });
    print_rows(["version", "current", "created", "author", "description"], rows, cx);
    Ok(())
}

pub async fn create_version(args: CreateVersionArgs, cx: &mut CommandContext<'_>) -> CommandResult {
    let (space, description) = (cx.open(&args.target).await?, args.description);
    let new = space.create_version(args.number, &description.unwrap_or_default()).await?;
    cx.console.print_result(json!({"version": new.version().to_string()}), new.version());
    Ok(())
}

pub async fn describe(args: DescribeArgs, cx: &mut CommandContext<'_>) -> CommandResult {
    Ok(cx.open(&args.target).await?.describe(&args.text).await?)
}

pub async fn grant(args: GrantArgs, cx: &mut CommandContext<'_>) -> CommandResult {
    Ok(cx.open_latest(&args.space.name).await?.grant(&args.holder, args.right).await?)
}

pub async fn revoke(args: GrantArgs, cx: &mut CommandContext<'_>) -> CommandResult {
    Ok(cx.open_latest(&args.space.name).await?.revoke(&args.holder, args.right).await?)
}

pub async fn grants(args: SpaceNameArgs, cx: &mut CommandContext<'_>) -> CommandResult {
    let space = cx.open_latest(&args.name).await?;
    let grants = unless_stopped(cx.stop, space.grants()).await?;
    print_rows(
        ["user", "right"],
        grants.iter().map(|it| [json!(it.user()), json!(it.right())]),
        cx,
    );
    Ok(())
}

/// Prints the rows as JSON objects with these keys, or as a table with these headings.
pub fn print_rows<const N: usize>(
    keys: [&str; N],
    rows: impl Iterator<Item = [Value; N]>,
    cx: &mut CommandContext<'_>,
) {
    if cx.config.json {
        return rows
            .for_each(|row| cx.console.print_line(Value::from_iter(keys.into_iter().zip(row))));
    }
    let cell = |value| match value {
        Value::String(text) => printable(&text),
        Value::Bool(true) => "*".into(),
        Value::Null => "-".into(),
        _ => String::new(),
    };
    let mut cells = vec![keys.map(str::to_uppercase).to_vec()];
    cells.extend(rows.map(|row| row.map(cell).to_vec()));
    cx.console.print_text(&table(&cells, 0..0));
}
