//! A message's JSON body, parsed into a few flat arrays.
//!
//! Publishers and relays parse bodies that others chose, so the memory must stay near the body's own
//! size whatever its shape. A value takes 12 bytes and an object's member 20, beside the bytes of
//! strings. Each level of nesting has its own arrays, in which a container's contents are adjacent.

use std::{fmt, ops::Range};

use serde::{
    Deserializer,
    de::{DeserializeSeed, Error, MapAccess, SeqAccess, Visitor},
};

use crate::{
    json::{JsonToken, tokens},
    number::is_integer,
};

#[derive(Debug)]
pub(crate) struct Body {
    pub root: BodyNode,
    pub contents: BodyArena,
}

#[derive(Debug, Default)]
pub(crate) struct BodyArena {
    /// All strings and names, unescaped, and the digits of long integers.
    text: String,
    levels: Vec<NestingLevel>,
}

#[derive(Debug, Default)]
struct NestingLevel {
    items: Vec<BodyNode>,
    /// Those of one object are sorted by name, each name once.
    members: Vec<(ArenaRange, BodyNode)>,
}

/// Numbers are kept as bytes, whose alignment does not pad a node to 16 bytes.
#[derive(Clone, Copy, Debug)]
pub(crate) enum BodyNode {
    Null,
    Bool(bool),
    Signed([u8; 8]),
    Unsigned([u8; 8]),
    Float([u8; 8]),
    Long(ArenaRange),
    Text(ArenaRange),
    List { level: u8, items: ArenaRange },
    Map { level: u8, members: ArenaRange },
}

const _: () = assert!(size_of::<BodyNode>() == 12);

/// A range in one of the arrays. None is longer than the body, whose length fits a `u32`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ArenaRange(u32, u32);

impl ArenaRange {
    fn new(range: Range<usize>) -> Self {
        Self(range.start as u32, range.end as u32)
    }

    fn range(self) -> Range<usize> {
        self.0 as usize..self.1 as usize
    }
}

impl Body {
    /// `None` if it is not JSON, or is nested deeper than serde_json's limit of 127.
    pub(crate) fn parse(bytes: &[u8]) -> Option<Self> {
        u32::try_from(bytes.len()).ok()?;
        let json = str::from_utf8(bytes).ok()?;
        let mut numbers = tokens(json).filter_map(|token| match token {
            JsonToken::Number(text) => Some(text),
            _ => None,
        });
        let mut builder = BodyBuilder {
            contents: BodyArena::default(),
            level: 0,
            numbers: &mut numbers,
            unseen: 0,
        };
        let mut deserializer = serde_json::Deserializer::from_str(json);
        let root = builder.deserialize(&mut deserializer).ok()?;
        deserializer.end().ok()?;
        Some(Self { root, contents: builder.contents })
    }
}

impl BodyArena {
    pub(crate) fn text(&self, span: ArenaRange) -> &str {
        &self.text[span.range()]
    }

    pub(crate) fn items(&self, level: u8, items: ArenaRange) -> &[BodyNode] {
        &self.levels[usize::from(level)].items[items.range()]
    }

    pub(crate) fn members(&self, level: u8, members: ArenaRange) -> &[(ArenaRange, BodyNode)] {
        &self.levels[usize::from(level)].members[members.range()]
    }

    fn push_text(&mut self, text: &str) -> ArenaRange {
        self.text.push_str(text);
        ArenaRange::new(self.text.len() - text.len()..self.text.len())
    }
}

struct BodyBuilder<'a> {
    contents: BodyArena,
    /// The level of the next container that opens.
    level: u8,
    /// The texts of the body's numbers. It is only advanced to find the digits of a long integer.
    numbers: &'a mut dyn Iterator<Item = &'a str>,
    /// How many numbers have been read that `numbers` has yet to pass.
    unseen: usize,
}

impl BodyBuilder<'_> {
    /// Begins a container, and returns its level.
    fn open(&mut self) -> usize {
        let level = usize::from(self.level);
        if self.contents.levels.len() == level {
            self.contents.levels.push(NestingLevel::default());
        }
        self.level += 1;
        level
    }

    /// Ends a container, and returns its level.
    fn close(&mut self) -> u8 {
        self.level -= 1;
        self.level
    }
}

impl<'de> DeserializeSeed<'de> for &mut BodyBuilder<'_> {
    type Value = BodyNode;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<BodyNode, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut BodyBuilder<'_> {
    type Value = BodyNode;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("JSON")
    }

    fn visit_unit<E: Error>(self) -> Result<BodyNode, E> {
        Ok(BodyNode::Null)
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<BodyNode, E> {
        Ok(BodyNode::Bool(value))
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<BodyNode, E> {
        self.unseen += 1;
        Ok(BodyNode::Signed(value.to_ne_bytes()))
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<BodyNode, E> {
        self.unseen += 1;
        Ok(BodyNode::Unsigned(value.to_ne_bytes()))
    }

    /// A float of this size may be an integer that serde_json has rounded.
    fn visit_f64<E: Error>(self, value: f64) -> Result<BodyNode, E> {
        if value.abs() < i64::MAX as f64 {
            self.unseen += 1;
        } else if let Some(text) = self.numbers.nth(std::mem::take(&mut self.unseen))
            && is_integer(text)
        {
            return Ok(BodyNode::Long(self.contents.push_text(text)));
        }
        Ok(BodyNode::Float(value.to_ne_bytes()))
    }

    fn visit_str<E: Error>(self, value: &str) -> Result<BodyNode, E> {
        Ok(BodyNode::Text(self.contents.push_text(value)))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<BodyNode, A::Error> {
        let level = self.open();
        let start = self.contents.levels[level].items.len();
        while let Some(item) = items.next_element_seed(&mut *self)? {
            self.contents.levels[level].items.push(item);
        }
        let items = ArenaRange::new(start..self.contents.levels[level].items.len());
        Ok(BodyNode::List { level: self.close(), items })
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<BodyNode, A::Error> {
        let level = self.open();
        let start = self.contents.levels[level].members.len();
        while let Some(BodyNode::Text(name)) = entries.next_key_seed(&mut *self)? {
            let value = entries.next_value_seed(&mut *self)?;
            self.contents.levels[level].members.push((name, value));
        }

        // Of members with the same name the last counts, as it does for most readers of JSON.
        let BodyArena { text, levels } = &mut self.contents;
        let (members, name) = (&mut levels[level].members, |span: ArenaRange| &text[span.range()]);
        members[start..].reverse();
        members[start..].sort_by_key(|member| name(member.0));
        let mut previous = None;
        let repeats =
            |it: &mut (ArenaRange, BodyNode)| previous.replace(name(it.0)) == Some(name(it.0));
        members.extract_if(start.., repeats).for_each(drop);

        let members = ArenaRange::new(start..members.len());
        Ok(BodyNode::Map { level: self.close(), members })
    }
}
