//! The commands on spaces, their versions and their rights. What a host says is escaped in a table.

use humantime::format_rfc3339_seconds;
use serde_json::{Value, json};

use super::{
    Halt, Visit,
    args::{Create, CreateVersion, Describe, Grant, Named, Versions},
    unless_stopped,
};
use crate::{failure::printable, table::table};

pub async fn list(visit: &mut Visit<'_>) -> Result<(), Halt> {
    let client = visit.join().await?;
    let listings = unless_stopped(visit.stop, client.list()).await?;
    let rows = listings.iter().map(|it| [json!(it.name()), json!(it.host().to_string())]);
    print_rows(["name", "host"], rows, visit);
    Ok(())
}

pub async fn create(args: Create, visit: &mut Visit<'_>) -> Result<(), Halt> {
    visit.join().await?.create(args.host, &args.name).await?;
    Ok(())
}

pub async fn versions(args: Versions, visit: &mut Visit<'_>) -> Result<(), Halt> {
    let space = visit.open(&args.target).await?;
    let versions = match args.own {
        true => unless_stopped(visit.stop, space.own_versions()).await?,
        false => unless_stopped(visit.stop, space.versions()).await?,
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
    print_rows(["version", "current", "created", "author", "description"], rows, visit);
    Ok(())
}

pub async fn create_version(args: CreateVersion, visit: &mut Visit<'_>) -> Result<(), Halt> {
    let (space, description) = (visit.open(&args.target).await?, args.description);
    let new = space.create_version(args.number, &description.unwrap_or_default()).await?;
    match visit.config.json {
        true => visit.print(json!({"version": new.version().to_string()})),
        false => visit.print(new.version()),
    }
    Ok(())
}

pub async fn describe(args: Describe, visit: &mut Visit<'_>) -> Result<(), Halt> {
    Ok(visit.open(&args.target).await?.describe(&args.text).await?)
}

pub async fn grant(args: Grant, visit: &mut Visit<'_>) -> Result<(), Halt> {
    Ok(visit.open_latest(&args.space.name).await?.grant(&args.holder, args.right).await?)
}

pub async fn revoke(args: Grant, visit: &mut Visit<'_>) -> Result<(), Halt> {
    Ok(visit.open_latest(&args.space.name).await?.revoke(&args.holder, args.right).await?)
}

pub async fn grants(args: Named, visit: &mut Visit<'_>) -> Result<(), Halt> {
    let space = visit.open_latest(&args.name).await?;
    let grants = unless_stopped(visit.stop, space.grants()).await?;
    print_rows(
        ["user", "right"],
        grants.iter().map(|it| [json!(it.user()), json!(it.right())]),
        visit,
    );
    Ok(())
}

/// As objects with these keys, or as a table under them.
pub fn print_rows<const N: usize>(
    keys: [&str; N],
    rows: impl Iterator<Item = [Value; N]>,
    visit: &mut Visit<'_>,
) {
    if visit.config.json {
        return rows.for_each(|row| visit.print(Value::from_iter(keys.into_iter().zip(row))));
    }
    let cell = |value| match value {
        Value::String(text) => printable(&text),
        Value::Bool(true) => "*".into(),
        Value::Null => "-".into(),
        _ => String::new(),
    };
    let mut cells = vec![keys.map(str::to_uppercase).to_vec()];
    cells.extend(rows.map(|row| row.map(cell).to_vec()));
    visit.console.print_text(&table(&cells, N));
}
