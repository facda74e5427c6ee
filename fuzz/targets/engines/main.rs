//! Six real engines, whose network, clock and applications the input controls.
//!
//! Random bytes would not get past a link's sessions, so the input works on the engines' own frames.
//! It may make any node a liar, and no promise of delivery is checked. What is checked is that no engine
//! panics, asks to be woken for ever or takes much memory, and that all fall quiet once the input ends.

#![no_main]

mod call;
mod edit;
mod frame;
mod world;

use std::time::Duration;

use arbitrary::Arbitrary;

use call::Call;
use edit::Edit;
use frame::Frame;
use world::{Node, World};

const MAX_STEPS: usize = 128;
const MAX_BYTES: u64 = 32 << 20;

#[derive(Arbitrary, Debug)]
struct Script {
    /// Whether windows, queues and budgets are so small that a few messages fill them.
    is_tight: bool,
    /// Whether the nodes have joined and have a stream running before the first step.
    is_warm: bool,
    steps: Vec<Step>,
}

/// A number picks among the frames in flight, or among those that were sent lately.
#[derive(Arbitrary, Debug)]
enum Step {
    Call(Node, Call),
    /// Delivers up to this many frames, in order.
    Flow(u8),
    /// Lets this many milliseconds pass, squared and over four, on a network that loses nothing.
    Run(u8),
    /// Lets as much pass with no node running.
    Pause(u8),
    /// Cuts a node off, or ends that.
    Cut(Node),
    /// Blocks the path between two nodes, in place of the one that was blocked.
    Estrange(Node, Node),
    Restart(Node),
    Drop(u8),
    Overtake(u8),
    Edit(u8, Edit),
    Repeat(u8),
    /// Delivers a recent frame as from and to other nodes.
    Misdeliver(u8, Node, Node),
    /// Adds the messages of a recent frame, edited, to the next segment from one node to another. They
    /// thus arrive under the link's true sessions and numbers.
    Graft(u8, Node, Node, Vec<Edit>),
}

fn span(root: u8) -> Duration {
    Duration::from_millis(u64::from(root).pow(2) / 4)
}

fn play(script: Script) {
    let mut world = World::new(script.is_tight);
    if script.is_warm {
        world.warm_up();
    }
    for step in script.steps.into_iter().take(MAX_STEPS) {
        match step {
            Step::Call(node, call) => world.call(node, call),
            Step::Flow(count) => world.flow(count.into()),
            Step::Run(root) => world.run(span(root)),
            Step::Pause(root) => world.pause(span(root)),
            Step::Cut(node) => world.toggle_cut(node),
            Step::Estrange(one, other) => world.estranged = Some([one, other]),
            Step::Restart(node) => world.restart(node),
            Step::Drop(pick) => drop(world.take(pick)),
            Step::Overtake(pick) => world.take(pick).into_iter().for_each(|it| world.deliver(it)),
            Step::Edit(pick, edit) => {
                if let Some(mut frame) = world.take(pick) {
                    edit.apply(&mut frame.bytes);
                    world.deliver(Frame { content: None, ..frame });
                }
            }
            Step::Repeat(pick) => world.recent(pick).into_iter().for_each(|it| world.deliver(it)),
            Step::Misdeliver(pick, from, to) => {
                if let Some(frame) = world.recent(pick) {
                    world.deliver(Frame { from, to, ..frame });
                }
            }
            Step::Graft(pick, from, to, edits) => {
                if let Some(mut messages) = world.recent_messages(pick) {
                    edits.iter().for_each(|edit| edit.apply(&mut messages.bytes));
                    world.graft(from, to, messages);
                }
            }
        }
    }
    world.assert_falls_quiet();
}

libfuzzer_sys::fuzz_target!(|script: Script| {
    let used = allocation_counter::measure(|| play(script));
    assert!(used.bytes_max <= MAX_BYTES, "{used:?}");
});
