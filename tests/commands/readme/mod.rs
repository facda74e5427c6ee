//! The README's program is the one in `program.rs`, and prints what the README says.

use std::sync::OnceLock;

const README: &str = include_str!("../../../README.md");

static PRINTED: OnceLock<String> = OnceLock::new();

/// Takes the place of the standard one in the program.
macro_rules! println {
    ($($words:tt)*) => { PRINTED.set(format!($($words)*)).unwrap() };
}

include!("program.rs");

#[test]
fn the_program_in_the_readme_prints_what_is_said() {
    let block = format!("```rust\n{}```", include_str!("program.rs"));
    assert!(README.contains(&block), "the README has another program than {block}");
    main().unwrap();
    let said = format!("It prints `{}`", PRINTED.get().unwrap());
    assert!(README.contains(&said), "the README does not say: {said}");
}
