//! Six real engines, whose network, clock and applications the input controls.
//!
//! Random bytes would not get past a link's sessions, so the input works on the engines' own frames.
//! It may make any node a liar, and no promise of delivery is checked. What is checked is that no engine
//! panics, asks to be woken for ever or takes much memory, and that all fall quiet once the input ends.

#![no_main]

mod call;
mod frame;
mod mutation;
mod world;

use std::time::Duration;

use arbitrary::Arbitrary;

use call::ApiCall;
use frame::FuzzFrame;
use mutation::Mutation;
use world::{FuzzNode, World};

const MAX_STEPS: usize = 128;
const MAX_BYTES: u64 = 32 << 20;

#[derive(Arbitrary, Debug)]
struct Script {
    /// Whether windows, queues and budgets are so small that a few messages fill them.
    is_tight: bool,
    /// Whether the nodes have joined and have a flow running before the first step.
    is_warm: bool,
    steps: Vec<FuzzStep>,
}

/// A number picks among the frames in flight, or among those that were sent lately.
#[derive(Arbitrary, Debug)]
enum FuzzStep {
    ApiCall(FuzzNode, ApiCall),
    /// Delivers up to this many frames, in order.
    DeliverInOrder(u8),
    /// Lets this many milliseconds pass, squared and over four, on a network that loses nothing.
    Run(u8),
    /// Lets as much pass with no node running.
    Pause(u8),
    /// Cuts a node off, or ends that.
    Cut(FuzzNode),
    /// Blocks the path between two nodes, in place of the one that was blocked.
    BlockPath(FuzzNode, FuzzNode),
    Restart(FuzzNode),
    Drop(u8),
    DeliverOutOfOrder(u8),
    Mutation(u8, Mutation),
    Repeat(u8),
    /// Delivers a recent frame as from and to other nodes.
    Misdeliver(u8, FuzzNode, FuzzNode),
    /// Adds the messages of a recent frame, edited, to the next segment from one node to another. They
    /// thus arrive under the link's true sessions and numbers.
    Inject(u8, FuzzNode, FuzzNode, Vec<Mutation>),
}

fn span(root: u8) -> Duration {
    Duration::from_millis(u64::from(root).pow(2) / 4)
}

fn run_script(script: Script) {
    let mut world = World::new(script.is_tight);
    if script.is_warm {
        world.warm_up();
    }
    for step in script.steps.into_iter().take(MAX_STEPS) {
        match step {
            FuzzStep::ApiCall(node, call) => world.call(node, call),
            FuzzStep::DeliverInOrder(count) => world.deliver_in_order(count.into()),
            FuzzStep::Run(root) => world.run(span(root)),
            FuzzStep::Pause(root) => world.pause(span(root)),
            FuzzStep::Cut(node) => world.toggle_cut(node),
            FuzzStep::BlockPath(one, other) => world.blocked_path = Some([one, other]),
            FuzzStep::Restart(node) => world.restart(node),
            FuzzStep::Drop(pick) => drop(world.take(pick)),
            FuzzStep::DeliverOutOfOrder(pick) => {
                world.take(pick).into_iter().for_each(|it| world.deliver(it))
            }
            FuzzStep::Mutation(pick, mutation) => {
                if let Some(mut frame) = world.take(pick) {
                    mutation.apply(&mut frame.bytes);
                    world.deliver(FuzzFrame { content: None, ..frame });
                }
            }
            FuzzStep::Repeat(pick) => {
                world.recent(pick).into_iter().for_each(|it| world.deliver(it))
            }
            FuzzStep::Misdeliver(pick, from, to) => {
                if let Some(frame) = world.recent(pick) {
                    world.deliver(FuzzFrame { from, to, ..frame });
                }
            }
            FuzzStep::Inject(pick, from, to, mutations) => {
                if let Some(mut messages) = world.recent_messages(pick) {
                    mutations.iter().for_each(|mutation| mutation.apply(&mut messages.bytes));
                    world.inject(from, to, messages);
                }
            }
        }
    }
    world.assert_falls_quiet();
}

libfuzzer_sys::fuzz_target!(|script: Script| {
    let used = allocation_counter::measure(|| run_script(script));
    assert!(used.bytes_max <= MAX_BYTES, "{used:?}");
});
