//! `rootcast secret`: prints a new cluster secret, in the form that `--secret-file` reads.

use rootcast::Secret;

use crate::{console::Console, failure::Failure, records::OutputRecord};

pub fn run(console: &mut Console) -> Result<(), Failure> {
    console.print(&OutputRecord::Secret(&Secret::generate()?));
    Ok(())
}
