//! The payloads of `pub`, `send` and `request`: an argument, a file or standard input, whole or
//! line by line.
//!
//! Payloads are bytes and are never changed. Reading happens off the runtime's thread, and holds no
//! more than the payload limit of any one message, however long the input is.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
    iter,
    path::Path,
};

use tokio::{sync::mpsc, task::spawn_blocking};

use crate::{console::Console, failure::Failure, flags::PayloadArgs};

const READ_BYTES: usize = 64 * 1024;

/// The messages that are still to be sent.
pub struct Input {
    batches: mpsc::Receiver<Result<InputBatch, Failure>>,
    skipped: u64,
}

/// The messages that could be read without waiting.
#[derive(Default)]
pub struct InputBatch {
    bytes: Vec<u8>,
    ends: Vec<usize>,
    /// How many lines came before these, counting those that were skipped.
    lines_before: u64,
    /// The warning for an overlong line that followed these messages.
    skipped: Option<String>,
}

impl Input {
    /// Reads a single message whole, or opens a source of lines. Commands call it before they join,
    /// so that bad input is reported without a cluster.
    pub async fn open(payload: PayloadArgs, limit: usize) -> Result<Self, Failure> {
        let (sender, batches) = mpsc::channel(2);
        blocking(move || {
            let source = match payload.text {
                Some(text) => InputSource::new("TEXT", io::Cursor::new(text.into_encoded_bytes())),
                None => match payload.file {
                    Some(path) => InputSource::file(&path)?,
                    None => InputSource::new("standard input", io::stdin()),
                },
            };
            if payload.lines {
                let lines = Lines { source, limit, read: 0 };
                spawn_blocking(move || lines.forward(&sender));
            } else {
                let _ = sender.try_send(Ok(source.whole(limit)?));
            }
            Ok(Self { batches, skipped: 0 })
        })
        .await
    }

    /// Prints a warning for each skipped line. An error ends the input. Cancel-safe.
    pub async fn next(&mut self, console: &mut Console) -> Result<Option<InputBatch>, Failure> {
        console.wait_for_capacity().await;
        let batch = self.batches.recv().await.transpose()?;
        if let Some(InputBatch { skipped: Some(message), .. }) = &batch {
            console.note(message);
            self.skipped += 1;
        }
        Ok(batch)
    }

    /// Fails if any line was skipped.
    pub fn outcome(&self) -> Result<(), Failure> {
        match self.skipped {
            0 => Ok(()),
            1 => Err(Failure::Usage("1 line was too long, and was skipped".into())),
            lines => Err(Failure::Usage(format!("{lines} lines were too long, and were skipped"))),
        }
    }
}

impl InputBatch {
    pub fn messages(&self) -> impl Iterator<Item = &[u8]> {
        let starts = iter::once(&0).chain(&self.ends);
        starts.zip(&self.ends).map(|(&start, &end)| &self.bytes[start..end])
    }

    /// Each message with the number of its line, from 1.
    pub fn numbered_messages(&self) -> impl Iterator<Item = (u64, &[u8])> {
        (self.lines_before + 1..).zip(self.messages())
    }
}

struct InputSource {
    name: String,
    reader: BufReader<Box<dyn Read + Send>>,
}

impl InputSource {
    fn new(name: &str, reader: impl Read + Send + 'static) -> Self {
        Self { name: name.into(), reader: BufReader::with_capacity(READ_BYTES, Box::new(reader)) }
    }

    fn file(path: &Path) -> Result<Self, Failure> {
        let name = path.display().to_string();
        // A directory opens, and would fail only at the first read.
        let file =
            if path.is_dir() { Err(io::ErrorKind::IsADirectory.into()) } else { File::open(path) };
        Ok(Self::new(&name, file.map_err(|error| unreadable(&name, &error))?))
    }

    fn whole(self, limit: usize) -> Result<InputBatch, Failure> {
        let Self { name, reader } = self;
        let mut bytes = Vec::new();
        let read = reader.take(limit as u64 + 1).read_to_end(&mut bytes);
        match read.map_err(|error| unreadable(&name, &error))? {
            size if size > limit => Err(Failure::Usage(too_long(&name, limit))),
            size => Ok(InputBatch { bytes, ends: vec![size], ..InputBatch::default() }),
        }
    }
}

struct Lines {
    source: InputSource,
    limit: usize,
    read: u64,
}

impl Lines {
    fn forward(mut self, sender: &mpsc::Sender<Result<InputBatch, Failure>>) {
        while let Some(batch) = self.next_batch().transpose() {
            let batch = batch.map_err(|error| unreadable(&self.source.name, &error));
            let failed = batch.is_err();
            if sender.blocking_send(batch).is_err() || failed {
                return;
            }
        }
    }

    /// Only a batch's first line can wait or fail: the others come out of the buffer. So no
    /// finished line is held back by an unfinished one, or lost to an error.
    fn next_batch(&mut self) -> io::Result<Option<InputBatch>> {
        let reader = &mut self.source.reader;
        let mut batch = InputBatch { lines_before: self.read, ..InputBatch::default() };
        loop {
            let size = reader.take(self.limit as u64 + 1).read_until(b'\n', &mut batch.bytes)?;
            if size == 0 {
                return Ok(None);
            }
            self.read += 1;
            if batch.bytes.pop_if(|last| *last == b'\n').is_none() && size > self.limit {
                reader.skip_until(b'\n')?;
                let line = format!("line {} of {}", self.read, self.source.name);
                batch.skipped = Some(format!("skipped: {}", too_long(&line, self.limit)));
                return Ok(Some(batch));
            }
            batch.ends.push(batch.bytes.len());
            if !reader.buffer().contains(&b'\n') {
                return Ok(Some(batch));
            }
        }
    }
}

/// Runs `work` off the node's thread.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Failure> + Send + 'static,
) -> Result<T, Failure> {
    spawn_blocking(work).await.map_err(|error| Failure::Other(error.to_string()))?
}

pub fn too_long(what: &str, limit: usize) -> String {
    format!("{what} is longer than the payload limit of {limit} bytes (max_payload)")
}

pub fn unreadable(name: &str, error: &io::Error) -> Failure {
    Failure::Usage(format!("cannot read {name}: {error}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The messages in `input`, with `!` where a line was skipped.
    fn split(input: &'static str, limit: usize) -> Vec<String> {
        let mut lines =
            Lines { source: InputSource::new("test", input.as_bytes()), limit, read: 0 };
        let mut found = Vec::new();
        while let Some(batch) = lines.next_batch().unwrap() {
            found.extend(batch.messages().map(|bytes| String::from_utf8_lossy(bytes).into_owned()));
            found.extend(batch.skipped.map(|_| "!".to_owned()));
        }
        found
    }

    #[test]
    fn only_the_line_feed_is_taken_off_a_line() {
        assert_eq!(split("a\r\n\n b \n\rc", 9), ["a\r", "", " b ", "\rc"]);
    }

    #[test]
    fn a_final_line_feed_starts_no_message() {
        assert_eq!(split("a\n", 9), ["a"]);
        assert_eq!(split("\n", 9), [""]);
        assert!(split("", 9).is_empty());
    }

    #[test]
    fn a_line_past_the_limit_costs_no_other_line() {
        assert_eq!(split("abc\nabcd\n\nabcdefghij\nabc", 3), ["abc", "!", "", "!", "abc"]);
        assert_eq!(split("a\nabcd", 3), ["a", "!"]);
    }

    #[test]
    fn a_whole_input_may_be_as_long_as_the_limit_and_no_longer() {
        assert!(InputSource::new("test", &b"abc"[..]).whole(3).is_ok());
        assert!(InputSource::new("test", io::repeat(0)).whole(3).is_err());
    }
}
