//! `rootcast tree`: a topic's own tree, and those of its prefixes in which somebody subscribes.

use std::collections::{BTreeMap, BTreeSet};

use rootcast::{NodeId, Survey, Tree};
use rootcast_formats::inspection;
use serde_json::json;

use super::{Inspector, address};
use crate::{
    failure::{Failure, printable},
    table::{row, table},
};

pub async fn run(topic: &str, inspector: &mut Inspector<'_>) -> Result<(), Failure> {
    let survey = inspector.survey(Some(topic)).await?;
    if inspector.config.json {
        for tree in inspection::trees_in_use(&survey) {
            inspector.print_json("tree", inspection::TreeJson::new(tree, &survey));
        }
        for id in survey.publishers() {
            inspector.print_json(
                "publisher",
                json!({"id": id.to_string(), "name": survey.name_of(*id)}),
            );
        }
    } else {
        inspector.console.print_text(&plain(&survey));
    }
    inspector.report_silent(survey.silent());
    Ok(())
}

fn plain(survey: &Survey) -> String {
    let silent = Vec::from_iter(survey.silent().iter().map(|it| (it.id(), it.addr())));
    let all = survey.nodes().iter().map(|it| (it.id(), it.addr())).chain(silent.iter().copied());
    let addresses = BTreeMap::from_iter(all.map(|(id, addr)| (id, address(addr))));
    let address_of = |id: NodeId| addresses.get(&id).map_or("-", String::as_str);
    let name_of = |id: NodeId| survey.name_of(id).unwrap_or("-");

    let mut parts = Vec::new();
    for tree in inspection::trees_in_use(survey) {
        let places = BTreeMap::from_iter(tree.places().iter().map(|place| (place.node(), place)));
        let rows = outline(&edges(tree)).into_iter().map(|(lines, id)| {
            let mut notes = Vec::new();
            match places.get(&id) {
                Some(place) if place.is_root() => notes.push("root".into()),
                Some(place) if place.parent().is_none() => notes.push("seeking a parent".into()),
                Some(_) => {}
                None if silent.iter().any(|it| it.0 == id) => notes.push("silent".into()),
                None => notes.push("gone".into()),
            }
            match places.get(&id).map_or(0, |place| place.subscriptions()) {
                0 => {}
                1 => notes.push("1 subscription".into()),
                count => notes.push(format!("{count} subscriptions")),
            }
            row![format_args!("{lines}{id}"), address_of(id), name_of(id), notes.join(", ")]
        });
        parts.push(format!(
            "tree {}\n{}",
            printable(tree.name()),
            table(&Vec::from_iter(rows), 0..0)
        ));
    }
    let silent = Vec::from_iter(silent.iter().map(|(id, _)| *id));
    for (heading, ids) in [("publishers", survey.publishers()), ("silent", &silent)] {
        let rows = Vec::from_iter(ids.iter().map(|id| row![id, address_of(*id), name_of(*id)]));
        parts.extend((!rows.is_empty()).then(|| format!("{heading}\n{}", table(&rows, 0..0))));
    }
    parts.join("\n")
}

/// Each node's parent. A node that is known only as another's parent has none.
fn edges(tree: &Tree) -> BTreeMap<NodeId, Option<NodeId>> {
    let named = tree.places().iter().filter_map(|place| Some((place.parent()?, None)));
    let mut edges = BTreeMap::from_iter(named);
    edges.extend(tree.places().iter().map(|place| (place.node(), place.parent())));
    edges
}

/// Each node once, after its parent, with the lines that lead to it. Nodes answer at different moments, so
/// the edges may be those of several trees, and may loop.
fn outline<T: Copy + Ord>(edges: &BTreeMap<T, Option<T>>) -> Vec<(String, T)> {
    let mut children = BTreeMap::<_, Vec<_>>::new();
    edges.iter().for_each(|(id, parent)| children.entry(*parent).or_default().push(*id));
    let tops = children.get(&None).into_iter().flatten().chain(edges.keys());
    let (mut rows, mut seen) = (Vec::new(), BTreeSet::new());
    for top in tops {
        let mut stack = Vec::from_iter(seen.insert(*top).then(|| (*top, String::new(), "", "")));
        while let Some((id, indent, fork, below)) = stack.pop() {
            let unseen =
                children.get(&Some(id)).into_iter().flatten().filter(|it| seen.insert(**it));
            stack.extend(unseen.rev().enumerate().map(|(from_last, child)| {
                let (fork, next) =
                    if from_last == 0 { ("└─ ", "   ") } else { ("├─ ", "│  ") };
                (*child, format!("{indent}{below}"), fork, next)
            }));
            rows.push((indent + fork, id));
        }
    }
    rows
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_node_is_drawn_once_even_in_a_loop() {
        let edges =
            [(2, Some(1)), (3, Some(2)), (4, Some(1)), (5, Some(4)), (7, Some(8)), (8, Some(7))];
        let rows = outline(&edges.into_iter().chain([(1, None)]).collect());
        let drawn = Vec::from_iter(rows.iter().map(|(lines, id)| format!("{lines}{id}")));
        assert_eq!(drawn, ["1", "├─ 2", "│  └─ 3", "└─ 4", "   └─ 5", "7", "└─ 8"]);
    }
}
