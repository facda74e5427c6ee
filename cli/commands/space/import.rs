//! `space import`. The input is read a part at a time, so memory stays flat here however long it is.

use std::{
    fmt::Display,
    fs::File,
    io::{self, BufRead, BufReader, Cursor, Read},
    path::PathBuf,
    time::Duration,
};

use bytesize::ByteSize;
use encoding_rs::{Encoding, UTF_8, UTF_16BE};
use rootcast_space::{Error, ErrorKind, Space, Tuple};

use super::{Halt, Visit, args::Import, blocking, lines, text::MAX_TEXT, unless_stopped};
use crate::{
    failure::{Failure, printable},
    stop::Stop,
};

/// With one more tuple, of at most 1 MiB, and UTF-16 that grows by half, a part is
/// well within the 4 MiB of a call.
const PART_BYTES: usize = 1 << 20;
/// More than a field, or a tuple, costs in a call beside its text.
const OVERHEAD: usize = 32;
/// After this long a host is left to find out by itself that a transaction is over.
const ABORT_TIMEOUT: Duration = Duration::from_secs(1);

pub async fn run(args: Import, visit: &mut Visit<'_>) -> Result<(), Halt> {
    // The first part is read before joining, so that a wrong file is found without a cluster.
    let opening = blocking(move || Input::open(args.file)?.with_next_part());
    let input = unless_stopped(visit.stop, opening).await?;
    let space = visit.open(&args.target).await?;
    let mut done = Progress::default();
    let outcome = match args.in_parts {
        true => write_parts(input, &space, &mut done, visit.stop).await,
        false => write_whole(input, &space, &mut done, visit.stop).await,
    };
    match &outcome {
        Ok(()) => visit.report("imported", done.tuples),
        Err(_) if args.in_parts => visit.console.note(format_args!(
            "imported {} tuples, from the first {} lines",
            done.tuples, done.lines
        )),
        Err(Halt::Stopped) => visit.console.note("stopped: nothing was imported"),
        Err(Halt::Failed(_)) => {}
    }
    outcome
}

#[derive(Default)]
struct Progress {
    tuples: usize,
    lines: u64,
}

async fn write_whole(
    mut input: Input,
    space: &Space,
    done: &mut Progress,
    stop: &Stop,
) -> Result<(), Halt> {
    let transaction = unless_stopped(stop, space.begin()).await?;
    let writing = async {
        while !input.part.is_empty() {
            done.tuples += transaction.write_all(&input.part).await.map_err(before_commit)?.len();
            input = blocking(|| input.with_next_part()).await?;
        }
        Ok::<_, Failure>(())
    };
    if let Err(halt) = unless_stopped(stop, writing).await {
        // It would lapse anyway, but holds the host's memory until then.
        let _ = tokio::time::timeout(ABORT_TIMEOUT, transaction.abort()).await;
        return Err(halt);
    }
    Ok(transaction.commit().await?)
}

async fn write_parts(
    mut input: Input,
    space: &Space,
    done: &mut Progress,
    stop: &Stop,
) -> Result<(), Halt> {
    while !input.part.is_empty() {
        done.tuples += space.write_all(&input.part).await?.len();
        done.lines = input.lines;
        input = unless_stopped(stop, blocking(|| input.with_next_part())).await?;
    }
    Ok(())
}

fn before_commit(error: Error) -> Failure {
    match (error.kind(), error.into()) {
        (ErrorKind::Limit, Failure::Usage(text)) => Failure::Usage(format!(
            "{text}; nothing was imported; pass --in-parts to commit as it goes"
        )),
        // Whatever became of that call, its transaction will not be committed.
        (ErrorKind::OutcomeUnknown, _) => {
            Failure::Unconfirmed("the host did not answer in time; nothing was imported".into())
        }
        (_, failure) => failure,
    }
}

struct Input {
    name: String,
    reader: BufReader<Box<dyn Read + Send>>,
    encoding: &'static Encoding,
    /// How many have been read.
    lines: u64,
    /// Empty at the end.
    part: Vec<Tuple>,
    has_ended: bool,
}

impl Input {
    fn open(file: Option<PathBuf>) -> Result<Self, Failure> {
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
            reader: BufReader::new(reader),
            encoding,
            lines: 0,
            part: Vec::new(),
            has_ended,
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

    fn with_next_part(mut self) -> Result<Self, Failure> {
        self.part.clear();
        let (mut bytes, mut line) = (0, Vec::new());
        while bytes < PART_BYTES && !self.has_ended {
            line.clear();
            let read = self.read_line(&mut line);
            self.has_ended = read.map_err(|error| unreadable(&self.name, &error))? == 0;
            self.lines += u64::from(!self.has_ended);
            if let Some(tuple) = self.parse(&line)? {
                bytes += line.len() + OVERHEAD * (1 + tuple.len());
                self.part.push(tuple);
            }
        }
        Ok(self)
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
