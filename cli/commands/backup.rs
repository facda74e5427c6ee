//! `store backup` and `space backup`, which are one command.

use std::path::{Path, PathBuf};

use rootcast_store::DataFolder;

use crate::{
    context::CommandResult,
    failure::{Failure, printable},
    input::blocking,
};

// A doc comment here would replace the text of `--help`.
#[derive(clap::Args)]
pub struct BackupFolders {
    /// The folder that `serve` was given
    #[arg(long, value_name = "DIR")]
    data: PathBuf,
    /// A folder with no store in it, created if missing; `serve --data` can be given it
    to: PathBuf,
}

/// It is not interrupted, so an exit with 0 always means a whole copy.
pub async fn run(BackupFolders { data, to }: BackupFolders) -> CommandResult {
    Ok(blocking(move || copy(&data, &to)).await?)
}

fn copy(from: &Path, to: &Path) -> Result<(), Failure> {
    if !DataFolder::exists(from) && DataFolder::exists(from.join("replica-1")) {
        let from = from.display();
        return Err(Failure::Usage(printable(&format!(
            "{from} is the folder of a cluster; back up one of its replicas, such as {from}/replica-1"
        ))));
    }
    rootcast_space::Store::backup(from, to).map_err(Failure::of_space_host)
}
