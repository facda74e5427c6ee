//! Who may use a space over HTTP: the gateway checks the token, and the host the user.

use base64::{Engine, prelude::BASE64_STANDARD};
use rootcast_gateway::{Options, Token};
use serde_json::json;

use crate::{
    clients::{HttpResponse, assert_problem},
    spaces::HostedSpaces,
};

const ADMIN: &str = "admin:pass:wörd";
const ANN: &str = "ann:hers";

const READING: [&str; 7] = [
    "POST read?space=a",
    "POST read?space=a&wait=1ms",
    "POST count?space=a",
    "POST page?space=a",
    "GET signatures?space=a",
    "GET activity?space=a",
    "GET watch?space=a",
];
const WRITING: [&str; 8] = [
    "POST write?space=a",
    "POST update?space=a&id=1",
    "POST take?space=a",
    "POST take?space=a&wait=1ms",
    "POST take?space=a&all=true",
    "POST delete?space=a",
    "POST versions?space=a",
    "POST describe?space=a",
];
const EITHER: [&str; 2] = ["GET versions?space=a", "POST begin?space=a"];
const MANAGING: [&str; 3] = [
    "GET grants?space=a",
    "POST grant?space=a&user=ann&right=read",
    "POST revoke?space=a&user=ann&right=read",
];

const ADMINISTERING: [&str; 3] = [
    "GET users?space=a",
    "POST set-password?space=a&user=admin",
    "POST remove-user?space=a&user=admin",
];

fn basic(login: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(login))
}

async fn call(it: &HostedSpaces, login: &str, line: &str) -> HttpResponse {
    let ((method, route), header) = (line.split_once(' ').unwrap(), basic(login));
    let headers = Vec::from_iter((!login.is_empty()).then_some(("authorization", &*header)));
    let path = format!("/v1/spaces/{route}").replace("/?", "?");
    it.server.call(method, &path, &headers, if method == "POST" { "[1]" } else { "" }).await
}

async fn allow(it: &HostedSpaces, login: &str, lines: &[&str]) {
    for line in lines {
        let response = call(it, login, line).await;
        assert!(response.status < 300, "{line}: {response:?}");
    }
}

async fn forbid(it: &HostedSpaces, lines: &[&str]) {
    for line in lines {
        call(it, ANN, line).await.fails(403, "user_forbidden", "lacks the right");
    }
}

#[tokio::test]
async fn every_route_needs_its_right_at_the_host() {
    let it = HostedSpaces::with(Options::default(), |host| {
        host.rights(true).admin("admin", "pass:wörd").spectator("ann")
    })
    .await;
    let all = [&READING[..], &WRITING, &EITHER, &MANAGING, &ADMINISTERING].concat();
    let create = format!("POST ?space=c&host={}", it.node.id());
    for line in all.iter().chain([&&*create]) {
        let response = call(&it, "", line).await;
        response.fails(401, "user_unauthorized", "needs a user");
        // A Basic challenge would make a browser ask, and then send the password by itself.
        assert_eq!(response.headers["www-authenticate"], "Bearer");
    }
    call(&it, "admin:guess", READING[0]).await.fails(401, "user_unauthorized", "wrong password");
    call(&it, "admin", READING[0]).await.fails(400, "bad_request", "USER:PASSWORD");
    forbid(&it, &all).await;
    call(&it, ANN, &create).await.fails(403, "user_forbidden", "spectator");
    assert_eq!(call(&it, ANN, "GET ?").await.json(), json!({"spaces": []}));

    allow(&it, ADMIN, &[MANAGING[1]]).await;
    allow(&it, ANN, &[&READING[..6], &EITHER].concat()).await;
    forbid(
        &it,
        &[&WRITING[..6], &WRITING[7..], &MANAGING, &["POST read?space=a&space=b"]].concat(),
    )
    .await;
    assert_eq!(call(&it, ANN, "GET ?").await.json()["spaces"].as_array().unwrap().len(), 1);

    let header = basic(ANN);
    let headers = [("authorization", &*header)];
    let mut events = it.server.events_at("/v1/spaces/watch?space=a", &headers).await;
    let write = "POST grant?space=a&user=ann&right=write";
    allow(&it, ADMIN, &[MANAGING[2], write, WRITING[0]]).await;
    assert_problem(&events.next().await, "user_forbidden", "`read`");
    events.ends().await;
    allow(&it, ANN, &[&WRITING[..6], &WRITING[7..], &EITHER].concat()).await;
    forbid(&it, &[&READING[..], &MANAGING].concat()).await;
}

#[tokio::test]
async fn users_are_registered_only_if_that_is_wanted_and_an_admin_manages_them() {
    let it = HostedSpaces::with(Options::default(), |host| {
        host.rights(true).admin("admin", "pass:wörd")
    })
    .await;
    let names = async || {
        let response = call(&it, ADMIN, ADMINISTERING[0]).await.json();
        Vec::from_iter(
            response["users"].as_array().unwrap().iter().map(|user| user["name"].clone()),
        )
    };
    call(&it, ANN, "GET signatures?space=a&register=false").await.fails(
        401,
        "user_unauthorized",
        "no user",
    );
    let refusal = json!({"host": it.node.id().to_string(), "error": "not_found", "message": "the host has no user \"ann\""});
    assert_eq!(call(&it, ANN, "GET ?").await.json(), json!({"spaces": [], "refusals": [refusal]}));
    let admin = json!({"name": "admin", "admin": true, "configured": true, "spectator": false});
    assert_eq!(call(&it, ADMIN, ADMINISTERING[0]).await.json(), json!({"users": [admin]}));

    forbid(&it, &READING[..1]).await;
    assert_eq!(names().await, ["admin", "ann"]);
    // Every request's body here is `[1]`.
    allow(&it, ANN, &["POST set-password?space=a&user=ann"]).await;
    call(&it, ANN, READING[0]).await.fails(401, "user_unauthorized", "wrong password");
    allow(&it, "ann:[1]", &["GET ?"]).await;
    allow(&it, ADMIN, &["POST remove-user?space=a&user=ann"]).await;
    assert_eq!(names().await, ["admin"]);
}

#[tokio::test]
async fn a_token_needs_the_right_and_a_transaction_serves_one_token_and_user() {
    let secrets = ["first-0123456789", "second-0123456789", "other-0123456789"];
    let mut tokens = secrets.map(|secret| Token::new(secret).unwrap());
    (tokens[0].spaces, tokens[1].spaces, tokens[2].dashboard) = (true, true, true);
    let it =
        HostedSpaces::with(Options { tokens: tokens.into(), ..Options::default() }, |it| it).await;
    let [first, second, other] = secrets.map(|secret| format!("token={secret}"));
    let rest = ["GET ?", "POST ?space=c", "POST commit?transaction=1", "POST abort?transaction=1"];
    for line in [&READING[..], &WRITING, &EITHER, &MANAGING, &ADMINISTERING, &rest].concat() {
        call(&it, ANN, line).await.fails(401, "unauthorized", "needs a token");
        call(&it, ANN, &format!("{line}&{other}")).await.fails(403, "forbidden", "tuple spaces");
    }

    let begun = call(&it, ANN, &format!("POST begin?space=a&{first}")).await.json();
    let id = begun["transaction"].as_str().unwrap();
    for route in ["write", "commit", "abort"] {
        for (login, token) in [(ANN, &second), ("ann:guess", &first), ("", &first)] {
            let line = format!("POST {route}?transaction={id}&{token}");
            call(&it, login, &line).await.fails(410, "aborted", "this token and user");
        }
    }
    allow(&it, ANN, &[&format!("POST commit?transaction={id}&{first}")]).await;
}
