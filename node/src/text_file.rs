//! Reading the small text files that a node is given, however an editor saved them.

use std::io::Read;

/// Far more than a key or two secrets take.
const MAX_BYTES: u64 = 16 << 10;

/// The lines that are not blank, trimmed, each with its number. An error never quotes the file.
pub(crate) fn lines(file: impl Read) -> Result<Vec<(usize, String)>, String> {
    let mut bytes = Vec::new();
    file.take(MAX_BYTES + 1).read_to_end(&mut bytes).map_err(|error| error.to_string())?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(format!("it is longer than {MAX_BYTES} bytes"));
    }
    // This follows a byte-order mark, as on the UTF-16 that PowerShell's `>` writes.
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    let numbered = (1..).zip(text.lines()).flat_map(|(number, line)| {
        line.split('\r').map(move |line| (number, line.trim().to_owned()))
    });
    let lines = Vec::from_iter(numbered.filter(|(_, line)| !line.is_empty()));
    if lines.is_empty() { Err("it is empty".into()) } else { Ok(lines) }
}
