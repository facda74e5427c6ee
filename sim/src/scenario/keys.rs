//! The keys of a scenario file, table by table.

use rootcast_engine::Setting;

use super::error::advice;

/// A kind of table.
#[derive(Debug)]
pub(super) struct TableSchema {
    /// Its key at the top of the file.
    pub name: &'static str,
    /// Whether a file holds a list of them.
    pub is_list: bool,
    known: &'static [&'static str],
}

pub(super) const TOP: TableSchema = TableSchema {
    name: "",
    is_list: false,
    known: &[
        "nodes",
        "guests",
        "duration",
        "preset",
        "replay",
        "lookups",
        "direct_rate",
        "network",
        "node",
        "topics",
        "churn",
        "faults",
    ],
};

pub(super) const NETWORK: TableSchema = TableSchema {
    name: "network",
    is_list: false,
    known: &["latency", "rtt_matrix", "jitter", "loss", "repeat", "reorder", "bandwidth"],
};

pub(super) const NODE: TableSchema =
    TableSchema { name: "node", is_list: false, known: Setting::NAMES };

pub(super) const TOPICS: TableSchema = TableSchema {
    name: "topics",
    is_list: true,
    known: &["count", "subscribers", "publishers", "rate", "size", "median_stay", "median_absence"],
};

pub(super) const CHURN: TableSchema =
    TableSchema { name: "churn", is_list: false, known: &["median_uptime", "median_downtime"] };

pub(super) const FAULTS: TableSchema =
    TableSchema { name: "faults", is_list: true, known: &["at", "kind", "fraction", "lasting"] };

const ALL: [&TableSchema; 6] = [&TOP, &NETWORK, &NODE, &TOPICS, &CHURN, &FAULTS];

impl TableSchema {
    pub fn named(name: &str) -> Option<&'static Self> {
        ALL.into_iter().find(|keys| keys.name == name && !name.is_empty())
    }

    /// How a file opens such a table.
    pub fn header(&self) -> String {
        if self.is_list { format!("[[{}]]", self.name) } else { format!("[{}]", self.name) }
    }

    /// What to say of `key`, unless it is one of these.
    pub fn check_key(&self, key: &str) -> Option<String> {
        let has_it = |keys: &&Self| keys.known.contains(&key);
        (!has_it(&self)).then(|| match ALL.into_iter().find(has_it) {
            Some(Self { name: "", .. }) => "it belongs at the top, before any [table]".to_owned(),
            Some(home) => format!("it belongs under {}, as {}.{key}", home.header(), home.name),
            None => advice(key, self.known),
        })
    }
}
