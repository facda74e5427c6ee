//! A machine that can lose power: each file then goes back to what it held at its last sync. Creating,
//! renaming and deleting a file count as synced at once.

use std::{fs, os::unix::fs::MetadataExt, path::Path};

use tempfile::TempDir;

use crate::harness::Launcher;

pub struct PowerSupply {
    /// Has the library, and the copies that it keeps.
    folder: TempDir,
}

impl PowerSupply {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().display();
        fs::write(folder.path().join("power.c"), include_str!("power.c")).unwrap();
        Launcher::default().shell(&format!("cc -shared -fPIC -o {path}/power.so {path}/power.c"));
        Self { folder }
    }

    /// Where to start the processes whose syncs count.
    pub fn feeding(&self, launcher: &Launcher) -> Launcher {
        let path = self.folder.path().display();
        let (preload, copies) =
            (format!("LD_PRELOAD={path}/power.so"), format!("SYNCED_FOLDER={path}"));
        launcher.through(&["env", &preload, &copies])
    }

    /// Discards what was not synced in a folder, whose processes must be dead.
    pub fn discard_unsynced(&self, data: &Path) {
        for entry in fs::read_dir(data).unwrap().map(Result::unwrap) {
            let about = entry.metadata().unwrap();
            let copy = self.folder.path().join(about.ino().to_string());
            if about.is_file() {
                fs::write(entry.path(), fs::read(copy).unwrap_or_default()).unwrap();
            }
        }
    }
}

#[test]
fn only_what_was_synced_outlasts_a_loss_of_power() {
    let (power, data) = (PowerSupply::new(), tempfile::tempdir().unwrap());
    power.feeding(&Launcher::default()).shell(&format!(
        "cd {}
         echo synced | dd of=old conv=fsync
         mv old renamed
         echo lost | tee -a renamed unsynced",
        data.path().display()
    ));
    power.discard_unsynced(data.path());
    let read = |name| fs::read_to_string(data.path().join(name)).unwrap();
    assert_eq!(["renamed", "unsynced"].map(read), ["synced\n", ""]);
}
