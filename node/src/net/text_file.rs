//! The lines of a key file or a secret file, whatever line ends an editor gave them.

/// Far more than a key or two secrets take.
pub(crate) const MAX_BYTES: u64 = 16 << 10;

/// The lines that are not blank, trimmed, each with its number.
pub(crate) fn lines(text: &str) -> Result<Vec<(usize, &str)>, String> {
    let numbered = (1..).zip(text.lines());
    let numbered =
        numbered.flat_map(|(number, line)| line.split('\r').map(move |line| (number, line.trim())));
    let lines = Vec::from_iter(numbered.filter(|(_, line)| !line.is_empty()));
    if lines.is_empty() { Err("it is empty".into()) } else { Ok(lines) }
}
