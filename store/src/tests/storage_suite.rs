//! openraft's own tests of a log store and a state machine.

use std::sync::Arc;

use openraft::{
    StorageError,
    testing::log::{StoreBuilder, Suite},
};
use tempfile::TempDir;

use crate::{
    database::{Folder, Opened},
    platform::RealPlatform,
    raft_types::RaftTypes,
    storage::{Disk, LogStore, StateMachine},
};

struct EmptyFolders;

impl StoreBuilder<RaftTypes, LogStore, StateMachine, TempDir> for EmptyFolders {
    async fn build(&self) -> Result<(TempDir, LogStore, StateMachine), StorageError<RaftTypes>> {
        let path = tempfile::tempdir().unwrap();
        let opened = Folder::lock(path.path(), Arc::new(RealPlatform)).unwrap().open("main");
        let Ok(Opened::Whole(database)) = opened else { panic!("an empty folder does not open") };
        let log = database.log();
        let (disk, writer) = Disk::new(*database);
        tokio::spawn(writer);
        Ok((path, LogStore::new(disk.clone(), log), StateMachine::new(disk)))
    }
}

#[tokio::test(start_paused = true)]
async fn the_storage_passes_the_suite_of_openraft() {
    Suite::test_all(EmptyFolders).await.unwrap();
}
