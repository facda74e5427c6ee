//! The metrics of tuple spaces, and who may see them.

use rootcast_gateway::{Options, Token};
use rootcast_space::{Client, tuple};

use crate::{
    clients::{TestGateway, until},
    spaces::HostedSpaces,
    streams::text_of,
};

/// Waits until a scrape has all of these lines, and returns it.
async fn scrape_with(gateway: &TestGateway, path: &str, lines: &[String]) -> String {
    let mut text = String::new();
    until(async || {
        text = text_of(gateway, path).await;
        lines.iter().all(|wanted| text.lines().any(|line| line == wanted))
    })
    .await;
    text
}

#[tokio::test]
async fn metrics_show_each_space_at_its_own_node_and_in_the_cluster() {
    let it = HostedSpaces::new().await;
    let beside = TestGateway::on(it.node.clone(), Options::default()).await;
    for route in ["write", "write", "write", "take"] {
        it.ok(&format!("{route}?space=a"), "[1]").await;
    }
    it.begin().await;
    let _watch = it.server.events_at("/v1/spaces/watch?space=a", &[]).await;
    let _waiting = it.waiting_take("space=b").await;

    let store = it.server.get("/v1/spaces").await.json()["spaces"][0]["store"].take();
    let [a, b] = ["a", "b"].map(|space| format!("store={store},space=\"{space}\""));
    for (gateway, path, prefix) in
        [(&beside, "/metrics", ""), (&it.server, "/metrics/cluster", "cluster_")]
    {
        let lines = [
            format!("tuples{{{a}}} 2"),
            format!("tuples{{{b}}} 0"),
            format!("transactions{{{a}}} 1"),
            format!("watches{{{a}}} 1"),
            format!("waits{{{a}}} 0"),
            format!("waits{{{b}}} 1"),
            format!("operations_total{{{a},operation=\"write\"}} 3"),
            format!("operations_total{{{a},operation=\"take\"}} 1"),
        ];
        scrape_with(gateway, path, &lines.map(|it| format!("rootcast_{prefix}space_{it}"))).await;
    }
    assert!(!text_of(&it.server, "/metrics").await.contains("rootcast_space_"));
}

#[tokio::test]
async fn with_rights_on_the_metrics_have_sums_and_no_name_of_a_space() {
    let it = HostedSpaces::with(Options::default(), |host| {
        host.space("payroll").rights(true).admin("admin", "sesame")
    })
    .await;
    let beside = TestGateway::on(it.node.clone(), Options::default()).await;
    let admin = Client::new(&it.node).with_user("admin", "sesame");
    for name in ["a", "payroll"] {
        admin.open(name).await.unwrap().write(&tuple![1]).await.unwrap();
    }
    let labels = format!("store=\"{}\",space=\"\"", admin.list().await.unwrap()[0].store());
    for (path, prefix) in [("/metrics", ""), ("/metrics/cluster", "cluster_")] {
        let sum = format!("rootcast_{prefix}space_tuples{{{labels}}} 2");
        let text = scrape_with(&beside, path, &[sum]).await;
        assert!(!text.contains("payroll"), "{text}");
        assert_eq!(text.matches("space=\"").count(), text.matches(&labels).count(), "{text}");
    }
}

#[tokio::test]
async fn a_token_sees_spaces_in_the_metrics_only_with_its_right_which_shows_no_replica() {
    let secrets = ["spaces-0123456789", "stores-0123456789"];
    let mut tokens = secrets.map(|secret| Token::new(secret).unwrap());
    (tokens[0].dashboard, tokens[0].spaces) = (true, true);
    (tokens[1].dashboard, tokens[1].manage_stores) = (true, true);
    let it =
        HostedSpaces::with(Options { tokens: tokens.into(), ..Options::default() }, |it| it).await;
    let [spaces, stores] = secrets.map(|secret| format!("/metrics/cluster?token={secret}"));
    until(async || text_of(&it.server, &spaces).await.contains("space=\"a\"")).await;
    assert!(!text_of(&it.server, &spaces).await.contains("replica_role"));
    let text = text_of(&it.server, &stores).await;
    assert!(text.contains("replica_role") && !text.contains("space=\""), "{text}");
    let overview = format!("/v1/streams/overview?token={}", secrets[0]);
    it.server.get(&overview).await.fails(403, "forbidden", "see stores");
}
