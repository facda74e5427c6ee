//! The lines of tuples that `import` and `write --lines` read. They are read a part at a time, so
//! memory stays flat however long the input is. Every call blocks.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, ErrorKind, Read},
    path::PathBuf,
};

use bytesize::ByteSize;
use rootcast_space::Tuple;
use rootcast_text::Utf8Reader;

use super::{lines, text::MAX_TEXT};
use crate::{
    failure::{Failure, printable},
    input::unreadable,
};

const READ_BYTES: usize = 64 * 1024;
/// A part can exceed this by one tuple of at most 1 MiB, which is well within the 4 MiB of a call.
const PART_BYTES: usize = 1 << 20;
/// An upper bound on the encoding overhead of one field, or one tuple, in a call.
const OVERHEAD: usize = 32;

pub struct TupleReader {
    name: String,
    reader: Utf8Reader<BufReader<Box<dyn Read + Send>>>,
    /// How many lines have been read.
    pub lines: u64,
    /// The current part. It is empty at the end of the input.
    pub part: Vec<Tuple>,
    /// Whether a part ends where reading would wait or has failed, so that no line is held back.
    is_incremental: bool,
    /// The error that ended the last incremental part. The next read returns it.
    failure: Option<Failure>,
}

impl TupleReader {
    /// Reads standard input, and yields lines as they arrive.
    pub fn incremental() -> Result<Self, Failure> {
        Ok(Self { is_incremental: true, ..Self::open(None)? })
    }

    pub fn open(file: Option<PathBuf>) -> Result<Self, Failure> {
        let (name, source): (_, Box<dyn Read + Send>) = match file.filter(|path| path != "-") {
            None => ("standard input".into(), Box::new(io::stdin())),
            Some(path) => {
                let name = path.display().to_string();
                let file = File::open(path).map_err(|error| unreadable(&name, &error))?;
                (name, Box::new(file))
            }
        };
        let reader = Utf8Reader::new(BufReader::with_capacity(READ_BYTES, source));
        Ok(Self { name, reader, lines: 0, part: Vec::new(), is_incremental: false, failure: None })
    }

    pub fn with_next_part(mut self) -> Result<Self, Failure> {
        self.part.clear();
        match self.failure.take().map_or_else(|| self.fill_part(), Err) {
            Err(failure) if self.is_incremental && !self.part.is_empty() => {
                self.failure = Some(failure)
            }
            outcome => outcome?,
        }
        Ok(self)
    }

    fn fill_part(&mut self) -> Result<(), Failure> {
        let (mut bytes, mut line) = (0, Vec::new());
        while bytes < PART_BYTES && !(self.is_incremental && bytes > 0 && !self.reader.has_line()) {
            line.clear();
            let parsed = match (&mut self.reader).take(MAX_TEXT + 1).read_until(b'\n', &mut line) {
                Ok(0) => break,
                Ok(_) => parse(&line),
                Err(error) if error.kind() == ErrorKind::InvalidData => Err(error.to_string()),
                Err(error) => return Err(unreadable(&self.name, &error)),
            };
            self.lines += 1;
            let refuse = |why| {
                Failure::Usage(printable(&format!("line {} of {}: {why}", self.lines, self.name)))
            };
            if let Some(tuple) = parsed.map_err(refuse)? {
                bytes += line.len() + OVERHEAD * (1 + tuple.len());
                self.part.push(tuple);
            }
        }
        Ok(())
    }
}

/// A blank line has no tuple.
fn parse(line: &[u8]) -> Result<Option<Tuple>, String> {
    if line.len() as u64 > MAX_TEXT {
        return Err(format!("it is past the limit of {}", ByteSize(MAX_TEXT)));
    }
    let text = str::from_utf8(line).map_err(|error| error.to_string())?;
    // Files that were concatenated have a byte-order mark on more lines than the first.
    match text.trim_start_matches('\u{feff}').trim() {
        "" => Ok(None),
        // The parser has seen only this line, so its line number would mislead.
        text => lines::parse(text)
            .map(Some)
            .map_err(|why| why.replace(" at line 1 column ", " at column ")),
    }
}
