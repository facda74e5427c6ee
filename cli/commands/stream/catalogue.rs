//! `stream create`, `list`, `info` and `delete`. Text from a store is escaped in tables.

use std::time::SystemTime;

use bytesize::ByteSize;
use humantime::{format_duration, format_rfc3339_seconds};
use rootcast::Interest;
use rootcast_formats::streams::StreamJson;
use rootcast_stream::{StreamConfig, StreamInfo};
use serde::Serialize;

use super::args::{CreateArgs, DeleteArgs, ListArgs, StreamArgs};
use crate::{
    context::{CommandContext, CommandResult, unless_stopped},
    failure::printable,
    patterns,
    table::{row, table},
};

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum CatalogueLine {
    Stream(StreamJson),
}

pub async fn create(args: CreateArgs, cx: &mut CommandContext<'_>) -> CommandResult {
    for pattern in &args.patterns {
        Interest::any_of([pattern]).check(&cx.config.settings)?;
    }
    patterns::hint(&args.patterns, cx.console);
    let mut config = StreamConfig::new(&args.patterns);
    config.max_age = args.max_age;
    config.max_bytes = args.max_bytes;
    config.keeps_latest = args.latest;
    config.key_window = args.key_window.unwrap_or(config.key_window);
    let (_, client) = cx.stream_client().await?;
    match &args.store {
        Some(store) => unless_stopped(cx.stop, client.create_in(store, &args.name, config)).await,
        None => unless_stopped(cx.stop, client.create(&args.name, config)).await,
    }
    .map(drop)
}

pub async fn delete(args: DeleteArgs, cx: &mut CommandContext<'_>) -> CommandResult {
    let (_, client) = cx.stream_client().await?;
    let stream = match &args.store {
        Some(store) => unless_stopped(cx.stop, client.open_in(store, &args.name)).await?,
        None => unless_stopped(cx.stop, client.open(&args.name)).await?,
    };
    match &args.consumer {
        Some(consumer) => unless_stopped(cx.stop, stream.delete_consumer(consumer)).await,
        None => unless_stopped(cx.stop, stream.delete()).await,
    }
}

pub async fn list(args: ListArgs, cx: &mut CommandContext<'_>) -> CommandResult {
    let (_, client) = cx.stream_client().await?;
    let streams = match &args.store {
        Some(store) => unless_stopped(cx.stop, client.list_in(store)).await?,
        None => unless_stopped(cx.stop, client.list()).await?,
    };
    if cx.config.json {
        streams.into_iter().for_each(|it| cx.console.print_json(CatalogueLine::Stream(it.into())));
        return Ok(());
    }
    let mut rows = vec![row!["NAME", "STORE", "MESSAGES", "SIZE", "CONSUMERS", "PATTERNS"]];
    rows.extend(streams.iter().map(|it| {
        let patterns = it.config.patterns.join(" ");
        row![it.name, it.store, it.messages, ByteSize(it.bytes), it.consumers.len(), patterns]
    }));
    cx.console.print_text(&printable_table(rows, 2..5));
    Ok(())
}

pub async fn info(args: StreamArgs, cx: &mut CommandContext<'_>) -> CommandResult {
    let (_, stream) = cx.open_stream(&args.name).await?;
    let info = unless_stopped(cx.stop, stream.info()).await?;
    if cx.config.json {
        cx.console.print_json(CatalogueLine::Stream(info.into()));
        return Ok(());
    }
    cx.console.print_text(&printable_table(properties(&info), 0..0));
    if !info.consumers.is_empty() {
        let mut rows = vec![row!["CONSUMER", "PENDING", "PARKED", "WORKERS", "FILTER"]];
        rows.extend(info.consumers.iter().map(|it| {
            row![it.name, it.pending, it.parked, it.workers, it.filter.as_deref().unwrap_or("-")]
        }));
        cx.console.print_text(&format!("\n{}", printable_table(rows, 1..4)));
    }
    Ok(())
}

fn properties(info: &StreamInfo) -> Vec<Vec<String>> {
    let (config, time) = (&info.config, |time: SystemTime| format_rfc3339_seconds(time));
    let mut rows = vec![
        row!["name", info.name],
        row!["store", info.store],
        row!["patterns", config.patterns.join(" ")],
        row!["created", time(info.created)],
        row!["messages", info.messages],
        row!["size", ByteSize(info.bytes)],
        row!["first", info.first],
        row!["last", info.last],
        row!["key window", format_duration(config.key_window)],
    ];
    rows.extend(config.max_age.map(|age| row!["max age", format_duration(age)]));
    rows.extend(config.max_bytes.map(|bytes| row!["max size", ByteSize(bytes)]));
    rows.extend(config.keeps_latest.then(|| row!["keeps", "the latest message of each topic"]));
    let outages = info.outages.iter().map(|it| format!("{} to {}", time(it.start), time(it.end)));
    rows.extend(outages.map(|period| row!["outage", period]));
    rows
}

fn printable_table(mut rows: Vec<Vec<String>>, numbers: std::ops::Range<usize>) -> String {
    rows.iter_mut().flatten().for_each(|cell| *cell = printable(cell));
    table(&rows, numbers)
}
