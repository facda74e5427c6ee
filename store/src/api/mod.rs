//! What programs use: a data folder, a replica, and the client.

mod client;
mod data_folder;
mod locked_folder;
mod name;
mod replica;
mod status;

pub use client::Client;
pub use data_folder::DataFolder;
pub use locked_folder::{LockedFolder, NewStore};
pub use name::check_name;
pub use replica::{Replica, ReplicaBuilder};
pub use status::{ReplicaStatus, StoreStatus};
