//! `rootcast node`: a member that relays, and prints direct messages and peer events.

use std::io::{IsTerminal, stdout};

use futures_util::{Stream, StreamExt, stream};
use rootcast::{DirectMessage, PeerEvent};

use crate::{
    console::Console,
    context::{CommandContext, CommandResult, ready_line},
    records::OutputRecord,
};

enum NodeOutput {
    Direct(DirectMessage),
    Peer(PeerEvent),
}

pub async fn run(cx: &mut CommandContext<'_>) -> CommandResult {
    cx.console.stop_with_output()?;
    let node = cx.join_retrying().await?;
    let CommandContext { config, console, stop, http, .. } = cx;
    let mut outputs = stream::select(
        node.direct_messages().inspect(|message| http.share(message)).map(NodeOutput::Direct),
        node.peer_events().map(NodeOutput::Peer),
    );
    // This must follow `peer_events`, because only a node's first listener hears of its initial peers.
    http.serve_sharing(&node);
    console.note(ready_line(&node, http));
    stop.interrupts(follow(&mut outputs, console)).await;
    let leave = async {
        let left = node.shutdown().await;
        // Their senders were told that these messages had arrived.
        while let Some(output) = outputs.next().await {
            print(&output, console);
        }
        left
    };
    Ok(http.stop(config.timeout, leave).await?)
}

async fn follow(outputs: &mut (impl Stream<Item = NodeOutput> + Unpin), console: &mut Console) {
    while let Some(item) = console.next_to_print(outputs).await {
        print(&item, console);
    }
}

fn print(output: &NodeOutput, console: &mut Console) {
    match output {
        NodeOutput::Direct(message) => console.print(&OutputRecord::Direct(message)),
        NodeOutput::Peer(event) => {
            if event.missed() > 0 {
                console.note(format!(
                    "missed {} peer events while output was blocked",
                    event.missed()
                ));
            }
            // A script takes the rest of the line for the id.
            let is_for_person = stdout().is_terminal();
            console.print(&if is_for_person {
                OutputRecord::NamedPeer(event)
            } else {
                OutputRecord::Peer(event)
            });
        }
    }
}
