//! The lines of tuples that `import` and `write --lines` read. They are read a part at a time, so
//! memory stays flat however long the input is. Every call blocks.

use std::{
    fmt::Display,
    fs::File,
    io::{self, BufRead, BufReader, Cursor, Read},
    path::PathBuf,
};

use bytesize::ByteSize;
use encoding_rs::{Encoding, UTF_8, UTF_16BE};
use rootcast_space::Tuple;

use super::{lines, text::MAX_TEXT};
use crate::failure::{Failure, printable};

const READ_BYTES: usize = 64 * 1024;
/// A part can exceed this by one tuple of at most 1 MiB, and UTF-16 can grow by half as UTF-8. Even
/// then it is well within the 4 MiB of a call.
const PART_BYTES: usize = 1 << 20;
/// An upper bound on the encoding overhead of one field, or one tuple, in a call.
const OVERHEAD: usize = 32;

pub struct TupleReader {
    name: String,
    reader: BufReader<Box<dyn Read + Send>>,
    encoding: &'static Encoding,
    /// How many lines have been read.
    pub lines: u64,
    /// The current part. It is empty at the end of the input.
    pub part: Vec<Tuple>,
    has_ended: bool,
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
        let (name, mut reader): (_, Box<dyn Read + Send>) = match file.filter(|path| path != "-") {
            None => ("standard input".into(), Box::new(io::stdin())),
            Some(path) => {
                let name = path.display().to_string();
                let file = File::open(path).map_err(|error| unreadable(&name, &error))?;
                (name, Box::new(file))
            }
        };
        let mut head = Vec::new();
        (&mut reader).take(2).read_to_end(&mut head).map_err(|error| unreadable(&name, &error))?;
        let encoding = Encoding::for_bom(&head).map_or(UTF_8, |(encoding, _)| encoding);
        let has_ended = head.is_empty();
        let reader: Box<dyn Read + Send> = Box::new(Cursor::new(head).chain(reader));
        Ok(Self {
            name,
            reader: BufReader::with_capacity(READ_BYTES, reader),
            encoding,
            lines: 0,
            part: Vec::new(),
            has_ended,
            is_incremental: false,
            failure: None,
        })
    }

    /// Lines are found before they are decoded, so that a malformed one is refused by its number.
    fn read_line(&mut self, line: &mut Vec<u8>) -> io::Result<usize> {
        let mut reader = (&mut self.reader).take(MAX_TEXT + 1);
        if self.encoding == UTF_8 {
            return reader.read_until(b'\n', line);
        }
        let end = if self.encoding == UTF_16BE { b"\0\n" } else { b"\n\0" };
        while (&mut reader).take(2).read_to_end(line)? == 2 && !line.ends_with(end) {}
        Ok(line.len())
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
        while bytes < PART_BYTES && !self.has_ended {
            if self.is_incremental && bytes > 0 && !self.reader.buffer().contains(&b'\n') {
                break;
            }
            line.clear();
            let read = self.read_line(&mut line);
            self.has_ended = read.map_err(|error| unreadable(&self.name, &error))? == 0;
            self.lines += u64::from(!self.has_ended);
            if let Some(tuple) = self.parse(&line)? {
                bytes += line.len() + OVERHEAD * (1 + tuple.len());
                self.part.push(tuple);
            }
        }
        Ok(())
    }

    fn parse(&self, line: &[u8]) -> Result<Option<Tuple>, Failure> {
        let refuse = |why: &dyn Display| {
            Failure::Usage(printable(&format!("line {} of {}: {why}", self.lines, self.name)))
        };
        if line.len() as u64 > MAX_TEXT {
            return Err(refuse(&format_args!("it is past the limit of {}", ByteSize(MAX_TEXT))));
        }
        let text = self.encoding.decode_without_bom_handling_and_without_replacement(line);
        let text = text.ok_or_else(|| {
            refuse(&format_args!("it is not {}; save it as UTF-8", self.encoding.name()))
        })?;
        // Files that were joined have a byte-order mark on more lines than the first.
        match text.trim_start_matches('\u{feff}').trim() {
            "" => Ok(None),
            text => lines::parse(text).map(Some).map_err(|why| {
                // The parser has seen only this line.
                refuse(&why.replace(" at line 1 column ", " at column "))
            }),
        }
    }
}

fn unreadable(name: &str, error: &io::Error) -> Failure {
    Failure::Usage(format!("cannot read {name}: {error}"))
}
