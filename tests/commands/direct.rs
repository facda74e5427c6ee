//! `send`, and what `node` prints of it.

use serde_json::{Value, json};

use crate::{harness::Launcher, numbers};

#[test]
fn a_direct_message_reaches_only_its_node() {
    let launcher = Launcher::default();
    let mut members = launcher.members(3);
    let send = format!("send {} --json --join {}", members[2].id(), members[0].addr());
    assert_eq!(launcher.run(&format!("{send} hi")).exits(0).json(), [json!({"sent": 1})]);
    launcher.feed(&send, [0xff]).exits(0);

    let mut direct = |index: usize| -> Vec<Value> {
        let printed = members[index].terminate().exits(0).json();
        printed.into_iter().filter(|line| line["type"] == "direct").collect()
    };
    let received = direct(2);
    let from = |index: usize| received[index]["from"].as_str().filter(|id| id.len() == 32).unwrap();
    let text = json!({"type": "direct", "from": from(0), "text": "hi"});
    assert_eq!(received, [text, json!({"type": "direct", "from": from(1), "base64": "/w=="})]);
    assert!(direct(1).is_empty() && direct(0).is_empty());
}

#[test]
fn lines_are_sent_in_order() {
    let launcher = Launcher::default();
    let mut member = launcher.start("node --listen 127.0.0.1:0");
    let send = format!("send {} --lines --join {}", member.id(), member.addr());
    assert_eq!(launcher.feed(&send, numbers(0..500)).exits(0).notes(), ["sent=500"]);

    let printed = member.terminate().exits(0).text();
    let direct = printed.split_inclusive('\n').filter_map(|line| line.strip_prefix("direct "));
    let payloads: String = direct.map(|line| line.split_once(' ').unwrap().1).collect();
    assert_eq!(payloads, numbers(0..500));
}

#[test]
fn no_such_node_is_code_4() {
    let launcher = Launcher::default();
    let members = launcher.members(2);
    let nobody = "7".repeat(32);
    launcher.run(&format!("send {nobody} hi --join {}", members[0].addr())).fails(4, &nobody);
}
