//! The public API of the libraries, an item a line, from rustdoc's JSON.

use std::{
    collections::{BTreeSet, HashMap},
    iter::successors,
    path::Path,
};

use public_api::{Builder, PublicApi};
use regex::Regex;

/// The crates whose types may appear in the public API, and a primitive that begins a path there.
const ALLOWED: [&str; 12] = [
    "alloc",
    "bytes",
    "core",
    "futures_core",
    "i64",
    "rootcast",
    "rootcast_space",
    "rootcast_store",
    "rootcast_stream",
    "serde",
    "serde_core",
    "std",
];

fn read(name: &str) -> PublicApi {
    let file = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("../doc/{name}.json"));
    let api = Builder::from_rustdoc_json(file).omit_blanket_impls(true).build();
    api.expect("run node/tests/api/check, with a toolchain whose JSON `public-api` can read")
}

/// Adds the variants, methods and trait impls of the types that `rootcast` re-exports from the filter
/// crate, since its own JSON has only their names, and calls those types by their public paths.
fn with_reexports(own: Vec<String>) -> Vec<String> {
    let names = Vec::from_iter(own.iter().filter_map(|it| it.strip_prefix("pub use rootcast::")));
    let names = names.join("|");
    let path = Regex::new(&format!(r"(?-u)rootcast_filter::(?:\w+::)*({names})\b")).unwrap();
    let definition = Regex::new(&format!("pub (struct|enum) {path}")).unwrap();

    let api = read("rootcast_filter");
    let parents: HashMap<_, _> = api.items().map(|it| (it.id(), it.parent_id())).collect();
    let types = api.items().filter(|it| definition.is_match(&it.to_string()));
    let types = Vec::from_iter(types.map(|it| it.id()));
    let items = api.items().filter(|it| {
        successors(Some(it.id()), |id| *parents.get(id)?).any(|id| types.contains(&id))
    });
    let items = own.into_iter().chain(items.map(ToString::to_string));
    items.map(|it| path.replace_all(&it, "rootcast::$1").into()).collect()
}

fn items(name: &str) -> Vec<String> {
    read(name).items().map(ToString::to_string).collect()
}

fn hold_to_snapshot(name: &str, items: &[String]) {
    // The compiler's own traits, which no program on stable Rust can name.
    let unstable = Regex::new("core::marker::(Freeze|StructuralPartialEq|UnsafeUnpin) ").unwrap();
    let items = items.iter().map(String::as_str).filter(|it| !unstable.is_match(it));
    let text = Vec::from_iter(items).join("\n");

    let path = Regex::new(r"(?-u)\b([a-z]\w*)(?:::\w+)+").unwrap();
    let foreign = path.captures_iter(&text).filter(|it| !ALLOWED.contains(&&it[1]));
    let foreign = BTreeSet::from_iter(foreign.map(|it| it[0].to_owned()));
    assert!(foreign.is_empty(), "the public API of {name} has {foreign:?}");

    // In another crate's JSON a type has the path of its definition, which is private and may move.
    let private = Regex::new(r"(?-u)\b(rootcast|rootcast_store)::(?:[a-z_]+::)+").unwrap();
    let text = private.replace_all(&text, "$1::");
    insta::with_settings!({ prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!(name, text);
    });
}

#[test]
fn the_library_has_its_recorded_api() {
    hold_to_snapshot("rootcast", &with_reexports(items("rootcast")));
}

#[test]
fn tuple_spaces_have_their_recorded_api() {
    hold_to_snapshot("rootcast_space", &items("rootcast_space"));
}

#[test]
fn stores_and_streams_have_their_recorded_api() {
    for name in ["rootcast_store", "rootcast_stream"] {
        hold_to_snapshot(name, &items(name));
    }
}
