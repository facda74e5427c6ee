//! Replacing the tokens and the origins of a running gateway.

use std::time::Duration;

use rootcast::SubscriberState;
use rootcast_gateway::{Options, SetupError, Token};

use crate::clients::{TestGateway, publish, until};

const KEPT: &str = "kept-0123456789ab";
const GONE: &str = "gone-0123456789ab";

fn options(tokens: &[(&str, &str)]) -> Options {
    let tokens = tokens.iter().map(|(secret, pattern)| {
        let mut token = Token::new(secret).unwrap();
        (token.subscribe, token.publish) = (vec![pattern.to_string()], vec![pattern.to_string()]);
        token
    });
    Options { tokens: tokens.collect(), ..Options::default() }
}

#[tokio::test]
async fn clients_whose_token_is_gone_or_narrowed_are_closed_and_the_others_go_on() {
    for after in [&[(KEPT, "**")][..], &[(KEPT, "**"), (GONE, "other")]] {
        let server = TestGateway::with(options(&[(GONE, "t"), (KEPT, "t")])).await;
        let connect = async |token| {
            let mut socket = server.socket_at(&format!("/v1/ws?token={token}")).await;
            socket.subscribe(&["t"]).await;
            (server.events(&format!("topic=t&token={token}"), None).await, socket)
        };
        let (mut kept, gone) = (connect(KEPT).await, connect(GONE).await);

        server.gateway.reloader().reload(&options(after)).unwrap();
        gone.0.ends().await;
        assert_eq!(gone.1.closes().await, Some(1008));
        publish(&server.node, "t", "after").await;
        assert_eq!(kept.0.next().await["text"], "after");
        assert_eq!(kept.1.next().await["text"], "after");
        kept.1.subscribe(&["newly/allowed"]).await;
        let refused = server.post(&format!("/v1/publish?topic=t&token={GONE}"), "").await;
        assert_eq!(refused.status, if after.len() == 1 { 401 } else { 403 });
    }
}

#[tokio::test]
async fn a_call_that_waits_when_its_token_is_revoked_has_an_unknown_outcome() {
    let server = TestGateway::with(options(&[(GONE, "t")])).await;
    let mut responder = server.node.responder("t").await.unwrap();
    let path = format!("/v1/request?topic=t&token={GONE}");
    let revoking = async {
        let unanswered = responder.next().await;
        server.gateway.reloader().reload(&options(&[(KEPT, "t")])).unwrap();
        unanswered
    };
    let (response, _unanswered) = tokio::join!(server.post(&path, ""), revoking);
    response.fails(401, "outcome_unknown", "revoked");
}

#[tokio::test]
async fn origins_are_replaced_too() {
    let server = TestGateway::new().await;
    let origin = [("origin", "https://shop.example")];
    assert_eq!(server.call("POST", "/v1/publish?topic=t", &origin, "").await.status, 403);
    let options = Options { origins: vec![origin[0].1.into()], ..Options::default() };
    server.gateway.reloader().reload(&options).unwrap();
    assert_eq!(server.call("POST", "/v1/publish?topic=t", &origin, "").await.status, 200);
}

#[tokio::test]
async fn the_last_token_cannot_be_removed() {
    let server = TestGateway::with(options(&[(KEPT, "t")])).await;
    let refused = server.gateway.reloader().reload(&options(&[]));
    assert!(matches!(refused, Err(SetupError::LastTokenRemoved)));
    assert_eq!(server.post("/v1/publish?topic=t", "").await.status, 401);
}

#[tokio::test]
async fn a_stream_that_waits_to_be_resumed_ends_with_its_token() {
    let mut before = options(&[(GONE, "t")]);
    before.limits.resume_time = Duration::from_secs(3600);
    let server = TestGateway::with(before).await;
    drop(server.events(&format!("topic=t&token={GONE}"), None).await);
    until(async || server.node.own_subscribers(1)[0].state() == SubscriberState::Absent).await;
    server.gateway.reloader().reload(&options(&[(KEPT, "t")])).unwrap();
    until(async || server.node.own_subscribers(1).is_empty()).await;
}
