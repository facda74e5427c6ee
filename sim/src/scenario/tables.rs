//! The tables of a scenario file, as serde fills them. The values are not checked yet, because the
//! range of one key may depend on another.

use std::{collections::BTreeMap, sync::LazyLock};

use rootcast_engine::Setting;
use rootcast_text::toml_file::{Schema, Table, keys_of};
use serde::Deserialize;
use toml::Spanned;

use super::quantity::Scalar;

type Value = Option<Spanned<Scalar>>;
type SpannedTable<T> = Spanned<Table<T>>;

/// The keys whose tables form a list.
pub(super) const LISTS: [&str; 2] = ["topics", "faults"];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct TopTable {
    pub nodes: Value,
    pub guests: Value,
    pub duration: Value,
    pub preset: Value,
    pub replay: Value,
    pub lookups: Value,
    pub direct_rate: Value,
    pub network: Option<SpannedTable<NetworkTable>>,
    pub node: Option<SpannedTable<BTreeMap<String, Spanned<Scalar>>>>,
    #[serde(default)]
    pub topics: Vec<SpannedTable<TopicsTable>>,
    pub churn: Option<SpannedTable<ChurnTable>>,
    #[serde(default)]
    pub faults: Vec<SpannedTable<FaultTable>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct NetworkTable {
    pub latency: Value,
    pub rtt_matrix: Value,
    pub jitter: Value,
    pub loss: Value,
    pub repeat: Value,
    pub reorder: Value,
    pub bandwidth: Value,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct TopicsTable {
    pub count: Value,
    pub subscribers: Value,
    pub publishers: Value,
    pub rate: Value,
    pub size: Value,
    pub median_stay: Value,
    pub median_absence: Value,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ChurnTable {
    pub median_uptime: Value,
    pub median_downtime: Value,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct FaultTable {
    pub at: Value,
    pub kind: Value,
    pub fraction: Value,
    pub lasting: Value,
}

pub(super) static SCHEMA: LazyLock<Schema> = LazyLock::new(|| Schema {
    tables: vec![
        ("", keys_of::<TopTable>()),
        ("[network]", keys_of::<NetworkTable>()),
        ("[node]", Setting::NAMES.into()),
        ("[[topics]]", keys_of::<TopicsTable>()),
        ("[churn]", keys_of::<ChurnTable>()),
        ("[[faults]]", keys_of::<FaultTable>()),
    ],
    hints: &[("node", "the number of them is nodes")],
});
