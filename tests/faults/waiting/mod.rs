//! Tests with light traffic, which spend their time waiting for a fault to end, and can all run at
//! once. A sleep here is how long a fault lasts.

mod addresses;
mod cuts;
mod delivery_log;
mod deployment;
mod full_disk;
mod laptop;
mod mtu;
mod reachability;
mod restarts;
mod sleep;
mod sleep_gateway;
mod splits;
mod store;
mod time;

/// A database of tuple spaces of the first release, with the space `jobs` in the versions 1.0 and 2.5.
const FIRST_RELEASE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/space/tests/format-1/spaces.db");
