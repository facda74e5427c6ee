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
