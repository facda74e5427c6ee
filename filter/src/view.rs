//! What constraints work on: a borrowed value, which looks the same in a literal, a header and a body.

use std::borrow::Cow;

use crate::{
    body::{ArenaRange, Body, BodyArena, BodyNode},
    datum::Datum,
    number::Number,
};

#[derive(Clone, Copy, Debug)]
pub(crate) enum ValueView<'a> {
    Null,
    Bool(bool),
    Number(Number<'a>),
    Text(&'a str),
    Bytes(&'a [u8]),
    /// A list or a set.
    List(ListView<'a>),
    Map(MapView<'a>),
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum ListView<'a> {
    Data(&'a [Datum<'a>]),
    Body(&'a BodyArena, &'a [BodyNode]),
}

/// Sorted by name, each name once.
#[derive(Clone, Copy, Debug)]
pub(crate) enum MapView<'a> {
    Data(&'a [(Cow<'a, str>, Datum<'a>)]),
    Body(&'a BodyArena, &'a [(ArenaRange, BodyNode)]),
}

impl<'a> ValueView<'a> {
    pub(crate) fn of(datum: &'a Datum<'a>) -> Self {
        match datum {
            Datum::Null => Self::Null,
            Datum::Bool(it) => Self::Bool(*it),
            Datum::Int(it) => Self::Number(Number::Int(*it)),
            Datum::Long(it) => Self::Number(Number::Long(it)),
            Datum::Float(it) => Self::Number(Number::Float(*it)),
            Datum::Text(it) => Self::Text(it),
            Datum::Bytes(it) => Self::Bytes(it),
            Datum::List(it) | Datum::Set(it) => Self::List(ListView::Data(it)),
            Datum::Map(it) => Self::Map(MapView::Data(it)),
        }
    }

    pub(crate) fn of_body(body: &'a Body) -> Self {
        Self::of_node(&body.contents, body.root)
    }

    fn of_node(body: &'a BodyArena, node: BodyNode) -> Self {
        match node {
            BodyNode::Null => Self::Null,
            BodyNode::Bool(it) => Self::Bool(it),
            BodyNode::Signed(it) => Self::Number(Number::Int(i64::from_ne_bytes(it).into())),
            BodyNode::Unsigned(it) => Self::Number(Number::Int(u64::from_ne_bytes(it).into())),
            BodyNode::Float(it) => Self::Number(Number::Float(f64::from_ne_bytes(it))),
            BodyNode::Long(digits) => Self::Number(Number::Long(body.text(digits))),
            BodyNode::Text(text) => Self::Text(body.text(text)),
            BodyNode::List { level, items } => {
                Self::List(ListView::Body(body, body.items(level, items)))
            }
            BodyNode::Map { level, members } => {
                Self::Map(MapView::Body(body, body.members(level, members)))
            }
        }
    }
}

impl<'a> ListView<'a> {
    pub(crate) fn len(self) -> usize {
        match self {
            Self::Data(items) => items.len(),
            Self::Body(_, items) => items.len(),
        }
    }

    pub(crate) fn get(self, position: usize) -> Option<ValueView<'a>> {
        match self {
            Self::Data(items) => items.get(position).map(ValueView::of),
            Self::Body(body, items) => {
                items.get(position).map(|item| ValueView::of_node(body, *item))
            }
        }
    }

    pub(crate) fn iter(self) -> impl Iterator<Item = ValueView<'a>> {
        (0..).map_while(move |position| self.get(position))
    }
}

impl<'a> MapView<'a> {
    pub(crate) fn len(self) -> usize {
        match self {
            Self::Data(members) => members.len(),
            Self::Body(_, members) => members.len(),
        }
    }

    pub(crate) fn get(self, name: &str) -> Option<ValueView<'a>> {
        let position = match self {
            Self::Data(members) => members.binary_search_by(|it| (*it.0).cmp(name)),
            Self::Body(body, members) => members.binary_search_by(|it| body.text(it.0).cmp(name)),
        };
        self.at(position.ok()?).map(|(_, value)| value)
    }

    pub(crate) fn iter(self) -> impl Iterator<Item = (&'a str, ValueView<'a>)> {
        (0..).map_while(move |position| self.at(position))
    }

    fn at(self, position: usize) -> Option<(&'a str, ValueView<'a>)> {
        match self {
            Self::Data(members) => members.get(position).map(|it| (&*it.0, ValueView::of(&it.1))),
            Self::Body(body, members) => {
                members.get(position).map(|it| (body.text(it.0), ValueView::of_node(body, it.1)))
            }
        }
    }
}
