//! Runs the checker on a scenario, and reports what it has found.

use stateright::{Checker, HasDiscoveries, Model};

use crate::{
    cluster::Cluster,
    properties,
    scenario::{PlantedFault, Scenario},
};

/// A protocol that never comes to rest would have no end of states.
const MAX_TRANSITIONS: usize = 50_000_000;

fn search(scenario: Scenario, until: HasDiscoveries) -> impl Checker<Cluster> {
    let checker = Cluster::new(scenario, properties::of).checker();
    let checker = checker.finish_when(until).target_state_count(MAX_TRANSITIONS).spawn_bfs().join();
    println!(
        "{} states, {} transitions, {} states of single nodes",
        checker.unique_state_count(),
        checker.state_count(),
        checker.model().steps().node_state_count(),
    );
    checker
}

/// The actions that lead to a discovery, and the nodes as they are then.
fn trace(checker: &impl Checker<Cluster>, property: &'static str) -> Option<String> {
    let lines =
        checker.discovery(property)?.into_vec().into_iter().flat_map(
            |(state, action)| match action {
                Some(action) => vec![checker.model().describe(&state, action)],
                None => state.hosts.iter().map(|host| format!("{host:?}")).collect(),
            },
        );
    Some(Vec::from_iter(lines).join("\n"))
}

/// Visits every state. Each property must hold, and each witness be reached.
#[track_caller]
pub fn holds(scenario: Scenario) {
    let checker = search(scenario, HasDiscoveries::AnyFailures);
    let properties = checker.model().properties().into_iter();
    let (always, sometimes): (Vec<_>, Vec<_>) =
        properties.partition(|it| it.expectation.discovery_is_failure());
    for property in always {
        if let Some(trace) = trace(&checker, property.name) {
            panic!("it is not true that {}:\n{trace}", property.name);
        }
    }
    assert!(checker.state_count() < MAX_TRANSITIONS, "the search has not finished");
    for property in sometimes {
        assert!(checker.discovery(property.name).is_some(), "no state has {}", property.name);
    }
}

/// With the fault planted, some state must break this property.
#[track_caller]
pub fn finds(fault: PlantedFault, scenario: Scenario, property: &'static str) {
    let scenario = Scenario { planted: Some(fault), ..scenario };
    let checker = search(scenario, HasDiscoveries::AnyOf([property].into()));
    let trace = trace(&checker, property);
    println!("{}", trace.unwrap_or_else(|| panic!("it is still true that {property}")));
}
