//! The top-level modules of every crate form layers: none imports another in a circle.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

type Imports = BTreeMap<String, BTreeSet<String>>;

/// The words and punctuation of a source file, without its comments and its unit tests.
fn tokens(file: &Path) -> Vec<String> {
    let text = fs::read_to_string(file).unwrap().replace('\r', "");
    let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let code = code.lines().map(|line| line.split("//").next().unwrap());
    let is_in_word = |it: char| it.is_alphanumeric() || it == '_';
    let spaced = code.flat_map(|line| line.chars().chain([' '])).flat_map(|it| match it {
        _ if is_in_word(it) => vec![it],
        _ => vec![' ', it, ' '],
    });
    spaced.collect::<String>().split_whitespace().map(String::from).collect()
}

fn source_files(path: PathBuf) -> Vec<PathBuf> {
    match fs::read_dir(&path) {
        _ if path.file_stem().is_some_and(|name| name == "tests") => Vec::new(),
        Ok(entries) => entries.flat_map(|entry| source_files(entry.unwrap().path())).collect(),
        Err(_) => Vec::from_iter(path.extension().is_some_and(|it| it == "rs").then_some(path)),
    }
}

/// The first names of the paths that `tokens` starts with: `a` of `a::b`, or `a` and `c` of
/// `{a::b, c}`.
fn first_names(tokens: &[String]) -> Vec<&String> {
    let (mut names, mut depth) = (vec![&tokens[0]], 0);
    for pair in tokens.windows(2) {
        depth += i32::from(pair[0] == "{") - i32::from(pair[0] == "}");
        match (depth, &*pair[0]) {
            (0, _) => break,
            (1, "{" | ",") => names.push(&pair[1]),
            _ => {}
        }
    }
    names
}

/// The modules that each module uses, by their own paths or by the crate root's re-exports.
fn imports(root_file: &str) -> Imports {
    let root_file = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(root_file);
    let (folder, root) = (root_file.parent().unwrap(), tokens(&root_file));
    let modules = BTreeSet::from_iter(root.windows(2).filter(|it| it[0] == "mod").map(|it| &it[1]));
    let mut homes = BTreeMap::new();
    for statement in root.split(|token| token == ";").filter(|it| it.contains(&"use".into())) {
        let mut home = None;
        for pair in statement.windows(2) {
            home = modules.get(&pair[0]).filter(|_| pair[1] == ":").or(home);
            homes.extend(home.filter(|_| pair[1] != ":").map(|home| (&pair[1], *home)));
        }
    }
    homes.retain(|name, _| name.starts_with(char::is_alphabetic));
    homes.extend(modules.iter().map(|module| (*module, *module)));

    let mut imports = Imports::new();
    for file in source_files(folder.into()).into_iter().filter(|file| *file != root_file) {
        let path = file.strip_prefix(folder).unwrap().with_extension("");
        let path =
            Vec::from_iter(path.iter().map(|it| it.to_str().unwrap()).filter(|it| *it != "mod"));
        let (tokens, used) = (tokens(&file), imports.entry(path[0].into()).or_default());
        for prefix in [vec!["crate", ":", ":"], ["super", ":", ":"].repeat(path.len())] {
            let starts = tokens.windows(prefix.len()).enumerate().filter(|(_, it)| *it == prefix);
            let names = starts.flat_map(|(at, _)| first_names(&tokens[at + prefix.len()..]));
            used.extend(names.filter_map(|name| homes.get(name)).map(|home| (*home).clone()));
        }
        used.remove(path[0]);
    }
    imports
}

/// What is left after taking away, again and again, each module that uses none that is left.
fn circles(mut imports: Imports) -> Imports {
    while let Some(lowest) = imports.iter().find(|(_, used)| used.is_empty()).map(|it| it.0.clone())
    {
        imports.remove(&lowest);
        imports.values_mut().for_each(|used| _ = used.remove(&lowest));
    }
    imports
}

#[test]
fn no_crate_has_a_circle_of_imports() {
    let manifest = include_str!("../../Cargo.toml");
    let members = manifest.split("members = [").nth(1).unwrap().split(']').next().unwrap();
    let libraries = members.split('"').skip(1).step_by(2).map(|name| format!("{name}/src/lib.rs"));
    for root_file in libraries.chain(["cli/main.rs".into()]) {
        assert_eq!(circles(imports(&root_file)), Imports::new(), "in {root_file}");
    }
}

#[test]
fn each_layer_of_the_engine_uses_only_those_below() {
    let mut imports = imports("engine/src/lib.rs");
    let layers = ["transport", "interest", "multicast", "services", "engine"];
    for (height, layer) in layers.into_iter().enumerate() {
        let used = Vec::from_iter(layers.into_iter().filter(|it| imports[layer].contains(*it)));
        assert_eq!(used, layers[..height], "in {layer}");
    }
    imports.get_mut("wire").unwrap().insert("services".into());
    assert!(circles(imports).contains_key("transport"));
}
