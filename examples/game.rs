//! A game world in which players hear only what is near.
//!
//! Each player's filter is a circle on the map. The world runs the filters before it sends, and
//! finds them through a grid. A player moves by updating the filter, or is moved by a trigger.
//!
//! Run it with `cargo run --example game`.

use std::collections::{BTreeSet, HashMap};

use rootcast::{
    BoxError, Builder, Content, CustomFilter, Edit, Event, FilterIndex, Firing, Interest, Node,
    ReceiptStatus, Subscription, Trigger, View,
};
use serde::{Deserialize, Serialize};

const TOPIC: &str = "world/noises";
/// How far a noise carries, and the side of a cell of the grid.
const RANGE: i32 = 10;

type Position = (i32, i32);

/// What the world knows of a noise. Players are sent a view of it.
#[derive(Default, Serialize)]
struct Noise {
    what: &'static str,
    at: Position,
    leads_to: Option<Position>,
    loot: u32,
}

/// The view of a noise that players receive.
#[derive(Deserialize)]
struct Heard {
    what: String,
    at: Position,
    leads_to: Option<Position>,
    loot: Option<u32>,
}

/// The custom filter: it passes the noises within range of a place.
#[derive(Clone, Serialize, Deserialize)]
struct Earshot(Position);

impl CustomFilter for Earshot {
    const GRAMMAR: &'static str = "earshot-1";
    type Update = Position;

    fn matches(&self, _topic: &str, content: &Content) -> bool {
        let apart = |a, b| f64::from(a) - f64::from(b);
        content.json().is_ok_and(|Heard { at: (x, y), .. }| {
            apart(x, self.0.0).hypot(apart(y, self.0.1)) <= RANGE.into()
        })
    }

    fn update(&mut self, position: Position) -> Result<(), BoxError> {
        self.0 = position;
        Ok(())
    }
}

/// The filter's index: only players in the nine cells around a noise can be in range.
#[derive(Default)]
struct Grid(HashMap<Position, BTreeSet<u64>>);

fn cell((x, y): Position) -> Position {
    (x.div_euclid(RANGE), y.div_euclid(RANGE))
}

impl FilterIndex<Earshot> for Grid {
    fn insert(&mut self, key: u64, filter: &Earshot) {
        self.0.entry(cell(filter.0)).or_default().insert(key);
    }

    fn remove(&mut self, key: u64, filter: &Earshot) {
        let cell = cell(filter.0);
        if self.0.get_mut(&cell).is_some_and(|keys| keys.remove(&key) && keys.is_empty()) {
            self.0.remove(&cell);
        }
    }

    fn candidates(&self, _topic: &str, content: &Content) -> Vec<u64> {
        let Ok((x, y)) = content.json().map(|noise: Heard| cell(noise.at)) else { return vec![] };
        let around = (x - 1..=x + 1).flat_map(|x| (y - 1..=y + 1).map(move |y| (x, y)));
        around.filter_map(|cell| self.0.get(&cell)).flatten().copied().collect()
    }
}

/// The trigger: whoever hears a portal is pulled through it, before the world's next message.
#[derive(Deserialize)]
struct Portals;

impl Trigger for Portals {
    fn fire(&self, firing: &mut Firing<'_>) {
        if let Ok(Heard { leads_to: Some(position), .. }) = firing.content().json() {
            firing.update(&position);
        }
    }
}

struct Player {
    name: &'static str,
    node: Node,
    subscription: Subscription,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    let world = game().listen("127.0.0.1:0").start().await?;
    let mut ada = Player::enter(&world, "ada", (0, 0)).await?;
    let mut bo = Player::enter(&world, "bo", (100, 0)).await?;
    // A node with triggers must know who listens before it can publish without waiting.
    let _advertisement = world.advertise_topic(TOPIC).await?;

    let public = View::new("public", ["what", "at", "leads_to"]);
    let opened = public.extend("opened", ["loot"]);
    let noise = |what, at| Noise { what, at, loot: 50, ..Noise::default() };

    println!("\nsomething happens near each");
    tick(&world, &public, [noise("an orc", (3, 4)), noise("a bell", (95, 0))]).await?;
    tick(&world, &opened, [noise("a chest", (-6, 8))]).await?;
    assert_eq!(ada.listen()?, ["an orc", "a chest with 50 gold"]);
    assert_eq!(bo.listen()?, ["a bell"]);

    println!("\na storm rages where nobody is");
    let before = ada.node.stats().bytes_received();
    let thunder = "thunder ".repeat(100).leak();
    tick(&world, &public, (0..200).map(|y| noise(thunder, (50, y)))).await?;
    let (bytes, whole) = (ada.node.stats().bytes_received() - before, 200 * thunder.len() as u64);
    println!("  of its {whole} bytes, {bytes} reach ada's node");
    assert!(bytes < whole / 20 && ada.listen()?.is_empty() && bo.listen()?.is_empty());

    println!("\nada walks over to bo");
    ada.subscription.live_filter().edit(Edit::new().update(&(85, 0))).await?;
    tick(&world, &public, [noise("an orc", (3, 4)), noise("a bell", (95, 0))]).await?;
    assert_eq!(ada.listen()?, ["a bell"]);
    assert_eq!(bo.listen()?, ["a bell"]);

    println!("\na portal opens beside bo, and in the same tick a dragon wakes beyond it");
    let portal = Noise { leads_to: Some((500, 500)), ..noise("a portal", (105, 0)) };
    tick(&world, &public, [portal, noise("a bell", (95, 0)), noise("a dragon", (505, 500))])
        .await?;
    assert_eq!(ada.listen()?, ["a bell"]);
    assert_eq!(bo.listen()?, ["a portal", "a dragon"]);
    assert_eq!(
        bo.subscription.live_filter().custom_filter().map(|Earshot(position)| position),
        Some((500, 500))
    );

    for node in [ada.node, bo.node, world] {
        node.shutdown().await?;
    }
    Ok(())
}

/// Code is never sent over the network, so each node registers it.
fn game() -> Builder {
    Node::builder().indexed_custom_filter::<Earshot, Grid>("earshot").trigger::<Portals>("portals")
}

/// One turn of the world's loop, which never waits to publish. It awaits the receipts only to keep
/// the example's output in order.
async fn tick(
    world: &Node,
    view: &View,
    noises: impl IntoIterator<Item = Noise>,
) -> Result<(), BoxError> {
    let publish = |noise| world.try_publish(TOPIC, Content::from_view(&noise, view)?);
    for receipt in noises.into_iter().map(publish).collect::<Result<Vec<_>, _>>()? {
        assert_eq!(receipt.await?.status(), ReceiptStatus::Complete);
    }
    Ok(())
}

impl Player {
    async fn enter(world: &Node, name: &'static str, position: Position) -> Result<Self, BoxError> {
        let node =
            game().join(world.local_addr().ok_or("a member has an address")?).start().await?;
        let near = Interest::new(TOPIC)
            .custom_filter("earshot", &Earshot(position))
            .trigger("portals", &());
        println!("{name} enters at {position:?}");
        Ok(Self { name, subscription: node.subscribe(near).await?, node })
    }

    /// One turn of a player's loop: all that has arrived, with no waiting.
    fn listen(&mut self) -> Result<Vec<String>, BoxError> {
        let mut heard = Vec::new();
        while let Some(event) = self.subscription.try_next() {
            let Event::Message(message) = event else { continue };
            let Heard { mut what, at, loot, .. } = message.json()?;
            what.extend(loot.map(|gold| format!(" with {gold} gold")));
            println!("  {} hears {what} at {at:?}", self.name);
            heard.push(what);
        }
        Ok(heard)
    }
}
