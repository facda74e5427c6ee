//! The same spaces in each format, which every later release must open. They are never to be made again.

use std::time::{Duration, UNIX_EPOCH};

use rootcast_space::{
    ErrorKind, Field, Match, Right, Template, Tuple, Type, Version, template, tuple,
};
use tempfile::TempDir;

use crate::harness::*;

pub const FORMAT_1: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/format-1");
const FORMAT_2: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/format-2");

/// The tuples of version 1.0, whose ids count from 1. Each type is the first field of one.
fn written() -> [Tuple; 9] {
    [
        tuple![true, false],
        tuple![-7, i64::MAX],
        tuple![-0.0, 1.5],
        tuple!["é", "text"],
        tuple![&[0_u8, 255][..], &b""[..]],
        tuple![Field::Json(r#"{"a": [1, null]}"#), Field::Json("2")],
        tuple![Field::Xml("<a>&amp;</a>"), Field::Xml("<b/>")],
        tuple![Type::String, 8, Type::Int],
        tuple!["lasting"].with_ttl(Duration::from_secs(99 * 365 * 24 * 3600)),
    ]
}

/// Returns the id of the next tuple.
pub async fn assert_is_whole(folder: TempDir) -> i64 {
    let server = TestServer::start(None, folder, |host| host.rights(true)).await;
    let latest = server.local().with_user("ada", "ada's").open(NAME).await.unwrap();
    let first = latest.switch(Version::new(1, 0)).await.unwrap();
    assert_eq!(contents(&first).await, written());
    for (tuple, id) in written().into_iter().zip(1..) {
        let (id, first_field) =
            (format!("{id}").parse().unwrap(), Match::from(tuple.get(0).unwrap()));
        for template in [
            Template::by_id(id),
            Template::new(tuple.fields().map(Match::from)),
            Template::new(tuple.fields().map(|field| field.kind().into())),
            Template::new([first_field, Match::wildcard()]),
        ] {
            let found = first.read_all(&template).await.unwrap();
            assert!(found.iter().any(|entry| entry.id() == id), "{template:?}");
            assert!(first.read(&template).await.unwrap().is_some(), "{template:?}");
        }
    }
    assert_eq!(tuples(first.read(&template!["bo", 8, 1]).await.unwrap()), written()[7..8]);
    let ttl = first.read(&template!["lasting"]).await.unwrap().unwrap().ttl();
    assert!(ttl.is_some() && ttl < written()[8].ttl());

    let [_, info] = &latest.versions().await.unwrap()[..] else { panic!("it has two versions") };
    assert_eq!((latest.version(), info.author()), (Version::new(2, 5), Some("ada")));
    assert!(info.description() == "one taken" && info.created() > UNIX_EPOCH);
    assert_eq!(grants(&latest).await, [("ada".into(), Right::Manage), ("bo".into(), Right::Read)]);
    assert_eq!(kind(server.local().with_user("bo", "?").open(NAME).await), ErrorKind::Unauthorized);
    let reader = server.local().with_user("bo", "bo's").open(NAME).await.unwrap();
    assert_eq!(kind(reader.write(&tuple![1]).await), ErrorKind::Forbidden);

    assert_eq!(contents(&latest).await, written()[1..]);
    latest.write(&tuple![1]).await.unwrap().into()
}

#[tokio::test]
async fn a_store_of_format_1_opens_with_all_that_it_had() {
    assert_eq!(assert_is_whole(copy_folder(FORMAT_1)).await, 10);
}

#[tokio::test]
async fn a_backup_of_format_2_opens_with_all_that_it_had() {
    assert!(assert_is_whole(copy_folder(FORMAT_2)).await > 1 << 32);
}
