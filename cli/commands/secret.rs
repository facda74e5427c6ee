//! `rootcast secret`: prints a new cluster secret, in the form that `--secret-file` reads.

use rootcast::Secret;

use crate::{console::Console, failure::Failure, records::Record};

pub fn run(console: &mut Console) -> Result<(), Failure> {
    console.print(&Record::Secret(&Secret::generate()?));
    Ok(())
}
