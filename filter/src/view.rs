//! What constraints work on: a borrowed value, which looks the same in a literal, a header and a body.

use std::borrow::Cow;

use crate::{
    body::{Contents, Node, Span},
    datum::Datum,
    number::Number,
};

#[derive(Clone, Copy, Debug)]
pub(crate) enum View<'a> {
    Null,
    Bool(bool),
    Number(Number<'a>),
    Text(&'a str),
    Bytes(&'a [u8]),
    /// A list or a set.
    List(Items<'a>),
    Map(Members<'a>),
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Items<'a> {
    Data(&'a [Datum<'a>]),
    Body(&'a Contents, &'a [Node]),
}

/// Sorted by name, each name once.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Members<'a> {
    Data(&'a [(Cow<'a, str>, Datum<'a>)]),
    Body(&'a Contents, &'a [(Span, Node)]),
}

impl<'a> View<'a> {
    pub(crate) fn of(datum: &'a Datum<'a>) -> Self {
        match datum {
            Datum::Null => Self::Null,
            Datum::Bool(it) => Self::Bool(*it),
            Datum::Int(it) => Self::Number(Number::Int(*it)),
            Datum::Long(it) => Self::Number(Number::Long(it)),
            Datum::Float(it) => Self::Number(Number::Float(*it)),
            Datum::Text(it) => Self::Text(it),
            Datum::Bytes(it) => Self::Bytes(it),
            Datum::List(it) | Datum::Set(it) => Self::List(Items::Data(it)),
            Datum::Map(it) => Self::Map(Members::Data(it)),
        }
    }
}

impl<'a> Items<'a> {
    pub(crate) fn len(self) -> usize {
        match self {
            Self::Data(items) => items.len(),
            Self::Body(_, items) => items.len(),
        }
    }

    pub(crate) fn get(self, place: usize) -> Option<View<'a>> {
        match self {
            Self::Data(items) => items.get(place).map(View::of),
            Self::Body(body, items) => items.get(place).map(|item| body.view(*item)),
        }
    }

    pub(crate) fn iter(self) -> impl Iterator<Item = View<'a>> {
        (0..).map_while(move |place| self.get(place))
    }
}

impl<'a> Members<'a> {
    pub(crate) fn len(self) -> usize {
        match self {
            Self::Data(members) => members.len(),
            Self::Body(_, members) => members.len(),
        }
    }

    pub(crate) fn get(self, name: &str) -> Option<View<'a>> {
        let place = match self {
            Self::Data(members) => members.binary_search_by(|it| (*it.0).cmp(name)),
            Self::Body(body, members) => members.binary_search_by(|it| body.text(it.0).cmp(name)),
        };
        self.at(place.ok()?).map(|(_, value)| value)
    }

    pub(crate) fn iter(self) -> impl Iterator<Item = (&'a str, View<'a>)> {
        (0..).map_while(move |place| self.at(place))
    }

    fn at(self, place: usize) -> Option<(&'a str, View<'a>)> {
        match self {
            Self::Data(members) => members.get(place).map(|it| (&*it.0, View::of(&it.1))),
            Self::Body(body, members) => {
                members.get(place).map(|it| (body.text(it.0), body.view(it.1)))
            }
        }
    }
}
