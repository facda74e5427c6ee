//! `rootcast completions`: prints a script with which a shell completes this command.

use clap::CommandFactory;
use clap_complete::Shell;

use crate::{args::Args, console::Console, failure::Failure};

pub fn run(shell: Shell, console: &mut Console) -> Result<(), Failure> {
    // Straight to standard output, a closed pipe would be a panic.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Args::command(), "rootcast", &mut script);
    console.print_text(&String::from_utf8_lossy(&script));
    Ok(())
}
