//! `rootcast demo --http`: a cluster that keeps running, and whose members a visitor may crash.
//!
//! One member publishes and serves the page. The others subscribe, and each that is crashed is
//! replaced. The counts are those of the subscriptions, each for as long as its node lives.

use std::{
    cell::Cell,
    collections::BTreeMap,
    convert::Infallible,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use axum::{
    Extension, Json, Router,
    http::StatusCode,
    routing::{get, post},
};
use futures_util::future::{join_all, try_join_all};
use rootcast::{Builder, Content, Event, Node, NodeId, Subscription};
use rootcast_formats::json::AsString;
use rootcast_gateway::{Problem, Query, Rights, Routes};
use serde::{Deserialize, Serialize};
use tokio::{
    sync::Notify,
    time::{MissedTickBehavior, interval, sleep},
};

use super::{
    TOPIC,
    sequence::{Counts, Sequence},
};
use crate::{
    config::Config,
    console::Console,
    context::{CommandContext, ready_line},
    failure::Failure,
    stop::Stop,
};

const MEMBERS: usize = 16;
const INTERVAL: Duration = Duration::from_millis(20);
/// With the default fan-out, all members would be children of the root, and the tree would be flat.
const FAN_OUT: usize = 3;
/// How long a crashed member is missing: long enough to watch the tree repair itself.
const DOWNTIME: Duration = Duration::from_secs(10);
/// Tells the demo's own messages from a visitor's.
const SUBJECT: &str = "counter";

#[derive(Clone, Default)]
struct SharedStats(Arc<Mutex<DemoStats>>);

#[derive(Default)]
struct DemoStats {
    subscribers: BTreeMap<NodeId, DemoSubscriber>,
    published: u64,
    counts: Counts,
    crashes: u64,
}

struct DemoSubscriber {
    sequence: Sequence,
    crash: Arc<Notify>,
}

#[derive(Serialize)]
struct DemoJson {
    topic: &'static str,
    crashable: Vec<AsString<NodeId>>,
    published: u64,
    behind: u64,
    crashes: u64,
    #[serde(flatten)]
    counts: Counts,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CrashQuery {
    node: AsString<NodeId>,
}

impl SharedStats {
    fn lock(&self) -> MutexGuard<'_, DemoStats> {
        self.0.lock().expect("nothing panics under this lock")
    }
}

pub async fn run(mut config: Config, console: &mut Console, stop: &Stop) -> Result<(), Failure> {
    config.settings = config.settings.clone().max_fan_out(FAN_OUT);
    let stats = SharedStats::default();
    let routes = Router::new().route("/v1/demo", get(report)).route("/v1/demo/crash", post(crash));
    let demo = Some(routes.layer(Extension(stats.clone())));
    let mut cx = CommandContext::start(config, Routes { demo }, console, stop).await?;
    // The whole cluster ends with the process, so no node needs an orderly leave.
    let reloader = cx.reloader.clone();
    let outcome = stop.interrupts(reloader.during(stop, run_cluster(&stats, &mut cx))).await;
    cx.http.stop(Duration::ZERO, async {}).await;
    outcome.transpose().map(drop)
}

async fn run_cluster(
    stats: &SharedStats,
    cx: &mut CommandContext<'_>,
) -> Result<Infallible, Failure> {
    let started = Cell::new(0);
    let member = |cx: &CommandContext| {
        started.update(|count| count + 1);
        cx.builder().name(format!("node-{}", started.get())).listen("127.0.0.1:0")
    };
    let mut members = vec![member(cx).start().await?];
    while members.len() < MEMBERS {
        members.push(joining(member(cx), &members[0]).start().await?);
    }
    // The root is the one to crash, so it must not be the one that serves the page.
    let is_first_root = members[0].is_root(TOPIC)?;
    let publisher = members.swap_remove(is_first_root.into());
    let subscribed = try_join_all(members.into_iter().map(|node| subscribe(node, stats))).await?;
    cx.http.serve(&publisher);
    cx.console.note(ready_line(&publisher, &cx.http));
    let scheme = if cx.config.gateway.tls.is_some() { "https" } else { "http" };
    if let Some(address) = cx.http.address() {
        cx.console
            .note(format!("open {scheme}://{address}/ and crash a node; Ctrl-C ends the demo"));
    }

    let replacement = || joining(member(cx), &publisher);
    let supervisors =
        subscribed.into_iter().map(|first| replace_on_crash(first, &replacement, stats));
    tokio::select! {
        failure = count_up(&publisher, stats) => failure,
        _ = join_all(supervisors) => unreachable!("crashed members are replaced for ever"),
    }
}

fn joining(builder: Builder, seed: &Node) -> Builder {
    seed.local_addr().into_iter().fold(builder, Builder::join)
}

async fn count_up(publisher: &Node, stats: &SharedStats) -> Result<Infallible, Failure> {
    let mut ticks = interval(INTERVAL);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
    loop {
        ticks.tick().await;
        let number = stats.lock().published;
        stats.lock().published += 1;
        publisher.publish(TOPIC, Content::new(number.to_string()).with_subject(SUBJECT)).await?;
    }
}

type Subscribed = (Node, Subscription, Arc<Notify>);

async fn subscribe(node: Node, stats: &SharedStats) -> Result<Subscribed, Failure> {
    let (subscription, crash) = (node.subscribe(TOPIC).await?, Arc::new(Notify::new()));
    let mut locked = stats.lock();
    let sequence = Sequence::starting_at(locked.published);
    locked.subscribers.insert(node.id(), DemoSubscriber { sequence, crash: crash.clone() });
    Ok((node, subscription, crash))
}

async fn replace_on_crash(
    first: Subscribed,
    replacement: &impl Fn() -> Builder,
    stats: &SharedStats,
) {
    // The new node stands for the old one's restart.
    let replacement = {
        let name = first.0.name().to_owned();
        move || replacement().name(&name)
    };
    let mut subscribed = Ok(first);
    loop {
        match subscribed {
            Ok((node, subscription, crash)) => {
                tokio::select! {
                    () = follow(node.id(), subscription, stats) => {}
                    () = crash.notified() => {}
                }
                node.abort().await;
            }
            Err(failure) => tracing::warn!("a new member could not start: {failure}"),
        }
        sleep(DOWNTIME).await;
        subscribed = async { subscribe(replacement().start().await?, stats).await }.await;
    }
}

async fn follow(id: NodeId, mut subscription: Subscription, stats: &SharedStats) {
    while let Some(event) = subscription.next().await {
        let DemoStats { subscribers, counts, .. } = &mut *stats.lock();
        if let Event::Message(message) = event
            && message.subject() == Some(SUBJECT)
            && let (Ok(number), Some(subscriber)) = (message.json(), subscribers.get_mut(&id))
        {
            subscriber.sequence.count(number, counts);
        }
    }
}

async fn report(rights: Rights, stats: Extension<SharedStats>) -> Result<Json<DemoJson>, Problem> {
    rights.may_inspect()?;
    let DemoStats { ref subscribers, published, counts, crashes } = *stats.lock();
    let crashable = subscribers.keys().copied().map(AsString).collect();
    let behind = subscribers.values().map(|it| it.sequence.behind(published)).sum();
    Ok(Json(DemoJson { topic: TOPIC, crashable, published, behind, crashes, counts }))
}

async fn crash(
    rights: Rights,
    stats: Extension<SharedStats>,
    Query(CrashQuery { node: AsString(node) }): Query<CrashQuery>,
) -> Result<StatusCode, Problem> {
    rights.may_inspect()?;
    // A token that only views must change nothing.
    rights.may_publish(TOPIC)?;
    let mut locked = stats.lock();
    if locked.subscribers.len() < MEMBERS / 4 {
        let why = "too few members would be left; new ones join within ten seconds";
        return Err(Problem::new(StatusCode::CONFLICT, "too_few", why));
    }
    let victim = locked.subscribers.remove(&node).ok_or_else(|| {
        let why = format!("{node} is not one of the demo's live subscribers");
        Problem::new(StatusCode::NOT_FOUND, "no_such_node", why)
    })?;
    victim.crash.notify_one();
    locked.crashes += 1;
    Ok(StatusCode::NO_CONTENT)
}
