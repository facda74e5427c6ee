//! `rootcast node`: a member that relays, and prints direct messages and peer events.

use futures_util::{Stream, StreamExt, stream};
use rootcast::{DirectMessage, PeerEvent};

use crate::{
    config::Config, console::Console, failure::Failure, join, records::Record, stop::Stop,
};

enum News {
    Direct(DirectMessage),
    Peer(PeerEvent),
}

pub async fn run(mut config: Config, console: &mut Console, stop: &Stop) -> Result<(), Failure> {
    console.stop_with_output()?;
    config.listen.get_or_insert_with(|| join::DEFAULT_ADDRESS.into());
    let Some(node) = stop.interrupts(join::at_last(&config, console)).await.transpose()? else {
        return Ok(());
    };
    let mut news = stream::select(
        node.direct_messages().inspect(|message| config.http.share(message)).map(News::Direct),
        node.peer_events().map(News::Peer),
    );
    // After that listener, since only a node's first hears of the peers that it began with.
    config.http.serve_sharing(&node);
    console.note(join::ready_line(&node, &config));
    stop.interrupts(follow(&mut news, console)).await;
    let left = join::leave(&node, &config).await;
    // Their senders were told that these messages had arrived.
    while let Some(item) = news.next().await {
        print(&item, console);
    }
    Ok(left?)
}

async fn follow(news: &mut (impl Stream<Item = News> + Unpin), console: &mut Console) {
    while let Some(item) = console.next_to_print(news).await {
        print(&item, console);
    }
}

fn print(news: &News, console: &mut Console) {
    match news {
        News::Direct(message) => console.print(&Record::Direct(message)),
        News::Peer(event) => {
            if event.missed() > 0 {
                console.note(format!(
                    "missed {} peer events while output was blocked",
                    event.missed()
                ));
            }
            console.print(&Record::Peer(event));
        }
    }
}
