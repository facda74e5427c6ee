//! `rootcast node`: a member that relays, and prints direct messages and peer events.

use futures_util::{Stream, StreamExt, stream};
use rootcast::{DirectMessage, PeerEvent};

use crate::{
    config::Config, console::Console, failure::Failure, join, records::OutputRecord, stop::Stop,
};

enum NodeOutput {
    Direct(DirectMessage),
    Peer(PeerEvent),
}

pub async fn run(mut config: Config, console: &mut Console, stop: &Stop) -> Result<(), Failure> {
    console.stop_with_output()?;
    config.listen.get_or_insert_with(|| join::DEFAULT_ADDRESS.into());
    let Some(node) = stop.interrupts(join::start_retrying(&config, console)).await.transpose()?
    else {
        return Ok(());
    };
    let mut outputs = stream::select(
        node.direct_messages()
            .inspect(|message| config.http.share(message))
            .map(NodeOutput::Direct),
        node.peer_events().map(NodeOutput::Peer),
    );
    // This must follow `peer_events`, because only a node's first listener hears of its initial peers.
    config.http.serve_sharing(&node);
    console.note(join::ready_line(&node, &config));
    stop.interrupts(follow(&mut outputs, console)).await;
    let leave = async {
        let left = node.shutdown().await;
        // Their senders were told that these messages had arrived.
        while let Some(output) = outputs.next().await {
            print(&output, console);
        }
        left
    };
    Ok(config.http.stop(config.timeout, leave).await?)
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
            console.print(&OutputRecord::Peer(event));
        }
    }
}
