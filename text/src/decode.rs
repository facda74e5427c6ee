//! Turns bytes into text. Input is UTF-8, or UTF-16 if a byte-order mark says so, as in the files
//! that PowerShell's `>` writes. No error quotes the input, which may be a secret.

use std::{
    collections::VecDeque,
    io::{self, BufRead, ErrorKind, Read},
};

use bytesize::ByteSize;
use encoding_rs::{Decoder, DecoderResult, UTF_8};

/// Reads all of `source`, which may have up to `max_bytes`. A malformed byte is an error that names
/// its line.
pub fn read(source: impl Read, max_bytes: u64) -> io::Result<String> {
    let (bytes, mut text) = (read_bytes(source, max_bytes)?, String::new());
    match Utf8Reader::new(&bytes[..]).read_to_string(&mut text) {
        Ok(_) => Ok(text),
        Err(error) => {
            let line = 1 + text.matches('\n').count();
            Err(io::Error::new(error.kind(), format!("line {line}: {error}")))
        }
    }
}

/// Like [`read`], for a PEM file, which may have any bytes outside its blocks (RFC 7468). A malformed
/// byte becomes U+FFFD, which a PEM parser skips outside a block and refuses inside one.
pub fn read_pem(source: impl Read, max_bytes: u64) -> io::Result<String> {
    Ok(UTF_8.decode(&read_bytes(source, max_bytes)?).0.into_owned())
}

/// Reads at most one byte past the limit, so an endless source is refused too.
fn read_bytes(source: impl Read, max_bytes: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if source.take(max_bytes + 1).read_to_end(&mut bytes)? as u64 > max_bytes {
        let cause = format!("it is past the limit of {}", ByteSize(max_bytes));
        return Err(io::Error::new(ErrorKind::FileTooLarge, cause));
    }
    Ok(bytes)
}

/// Yields a stream as UTF-8, without its byte-order mark, as soon as each part arrives.
///
/// It yields all that comes before a malformed byte, and then fails with [`ErrorKind::InvalidData`].
/// A NUL counts as malformed, because it is the usual sign of UTF-16 that lacks the mark.
// `encoding_rs_io` has a reader like this one, but it replaces malformed UTF-16 without an error.
pub struct Utf8Reader<R> {
    source: R,
    decoder: Decoder,
    decoded: VecDeque<u8>,
    has_ended: bool,
    is_malformed: bool,
}

impl<R: BufRead> Utf8Reader<R> {
    /// Reads nothing yet.
    pub fn new(source: R) -> Self {
        let (decoder, decoded) = (UTF_8.new_decoder(), VecDeque::new());
        Self { source, decoder, decoded, has_ended: false, is_malformed: false }
    }

    /// Whether a whole line can be read without waiting for the source.
    pub fn has_line(&self) -> bool {
        self.decoded.contains(&b'\n')
    }
}

impl<R: BufRead> BufRead for Utf8Reader<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.decoded.is_empty() && !self.has_ended && !self.is_malformed {
            let bytes = self.source.fill_buf()?;
            let (mut text, is_last) = (String::with_capacity(64 << 10), bytes.is_empty());
            let (result, used) =
                self.decoder.decode_to_string_without_replacement(bytes, &mut text, is_last);
            self.source.consume(used);
            let nul = text.find('\0');
            text.truncate(nul.unwrap_or(text.len()));
            self.decoded = text.into_bytes().into();
            self.has_ended = is_last;
            self.is_malformed = nul.is_some() || matches!(result, DecoderResult::Malformed(..));
        }
        if self.decoded.is_empty() && self.is_malformed {
            let cause =
                format!("it is not {} text; save it as UTF-8", self.decoder.encoding().name());
            return Err(io::Error::new(ErrorKind::InvalidData, cause));
        }
        self.decoded.fill_buf()
    }

    fn consume(&mut self, amount: usize) {
        self.decoded.consume(amount);
    }
}

impl<R: BufRead> Read for Utf8Reader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?;
        self.decoded.read(buffer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_character_or_a_byte_order_mark_may_be_split_between_reads() {
        let marked = "\u{feff}é😀\n".repeat(2);
        let wide = |order: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(order).collect();
        for bytes in [marked.clone().into_bytes(), wide(u16::to_le_bytes), wide(u16::to_be_bytes)] {
            let bytewise = Utf8Reader::new(io::BufReader::with_capacity(1, &bytes[..]));
            assert_eq!(io::read_to_string(bytewise).unwrap(), "é😀\n\u{feff}é😀\n");
        }
    }

    #[test]
    fn a_malformed_or_cut_character_is_an_error_that_names_its_line() {
        for bytes in
            [&b"a\n\xe9b"[..], b"a\n\xc3", b"a\n\0", b"\xff\xfe\n\0\0\xd8", b"\xfe\xff\0\na"]
        {
            let error = read(bytes, 10).unwrap_err().to_string();
            assert!(error.starts_with("line 2: it is not UTF-"), "{bytes:?}: {error}");
        }
    }
}
