//! Holds every name that a script or a config file may use. A release may add lines to the
//! snapshot, and never removes one.

use std::collections::BTreeSet;

use clap::{Arg, Command, CommandFactory};

use crate::{
    args::CommandLine,
    config::{SCHEMA, variable_name},
};

#[test]
fn the_commands_and_their_flags_keep_their_names() {
    let mut top = CommandLine::command();
    top.build();
    let joining = flags(top.find_subcommand("node").unwrap());
    let mut lines = Vec::from_iter(joining.iter().map(|flag| format!("JOINING {flag}")));
    describe(&top, "rootcast", &joining, &mut lines);
    insta::assert_snapshot!("commands", lines.join("\n"));
}

#[test]
fn the_variables_and_the_config_keys_keep_their_names() {
    let mut lines = vec![variable_name("config")];
    for (header, keys) in &SCHEMA.tables {
        for &key in keys {
            let name = format!("{}.{key}", header.trim_matches(['[', ']']));
            lines.push(name.trim_start_matches('.').into());
            let is_flag = header.is_empty() && key != "preset" && SCHEMA.header(key).is_none();
            lines.extend(is_flag.then(|| variable_name(key)));
        }
    }
    lines.sort();
    insta::assert_snapshot!("keys", lines.join("\n"));
}

/// A line for the command with its arguments in their order, and one for each flag. `JOINING`
/// stands for the flags of `node`.
fn describe(command: &Command, path: &str, joining: &BTreeSet<String>, lines: &mut Vec<String>) {
    lines.push(command.get_positionals().fold(path.into(), |line, arg| format!("{line} {arg}")));
    let mut own = flags(command);
    if own.is_superset(joining) {
        own = &own - joining;
        own.insert("JOINING".into());
    }
    lines.extend(own.iter().map(|flag| format!("{path} {flag}")));
    let mut below = Vec::from_iter(command.get_subcommands().filter(|it| it.get_name() != "help"));
    below.sort_by_key(|it| it.get_name());
    for it in below {
        describe(it, &format!("{path} {}", it.get_name()), joining, lines);
    }
}

fn flags(command: &Command) -> BTreeSet<String> {
    let spelling = |arg: &Arg| {
        let short = arg.get_short().map(|short| format!(", or -{short}"));
        let defaults = arg.get_default_values().iter().filter(|_| arg.get_action().takes_values());
        let default = String::from_iter(defaults.map(|it| format!(", default {}", it.display())));
        format!("{arg}{}{default}", short.unwrap_or_default())
    };
    let flags =
        command.get_arguments().filter(|arg| !arg.is_positional() && arg.get_id() != "help");
    flags.map(spelling).collect()
}
