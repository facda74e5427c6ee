//! Several spaces, asked as one.

use std::time::Duration;

use futures_util::future::try_join_all;
use rootcast_base::excerpt;

use super::{
    Space,
    waiting::{self, MatchOp},
};
use crate::{
    Entry, Error, ErrorKind, Template, Tuple, TupleId,
    wire::{Cardinality, TupleOp},
};

/// The tuples of several spaces, which may be at different hosts. [`Entry::space`] says where one was.
///
/// A call is one call to each space, with the rights needed there, and is not atomic across them. One
/// match comes from a space chosen at random among those that have any or, for a template that says
/// [`first`](Template::first), from the first such space in the order given.
#[derive(Clone, Debug)]
pub struct Union(Vec<Space>);

impl FromIterator<Space> for Union {
    /// A repeated name is left out.
    fn from_iter<I: IntoIterator<Item = Space>>(spaces: I) -> Self {
        let mut names = std::collections::HashSet::new();
        Self(spaces.into_iter().filter(|space| names.insert(space.name().to_owned())).collect())
    }
}

impl Union {
    /// Its spaces, in the order given.
    pub fn spaces(&self) -> &[Space] {
        &self.0
    }

    /// Writes to the one of its spaces that has this name.
    pub async fn write(&self, space: &str, tuple: &Tuple) -> Result<TupleId, Error> {
        let missing = || {
            ErrorKind::NotFound.because(format!("the union has no space \"{}\"", excerpt(space)))
        };
        self.0.iter().find(|own| own.name() == space).ok_or_else(missing)?.write(tuple).await
    }

    /// As [`Space::read`].
    pub async fn read(&self, template: &Template) -> Result<Option<Entry>, Error> {
        self.one(TupleOp::Read, template).await
    }

    /// As [`Space::take`].
    pub async fn take(&self, template: &Template) -> Result<Option<Entry>, Error> {
        self.one(TupleOp::Take, template).await
    }

    /// As [`Space::read_within`].
    pub async fn read_within(
        &self,
        template: &Template,
        wait: Duration,
    ) -> Result<Option<Entry>, Error> {
        waiting::wait(&self.0, TupleOp::Read, template, wait).await
    }

    /// As [`Space::take_within`]. It takes from one space only.
    pub async fn take_within(
        &self,
        template: &Template,
        wait: Duration,
    ) -> Result<Option<Entry>, Error> {
        waiting::wait(&self.0, TupleOp::Take, template, wait).await
    }

    /// The matches of each space in turn, as [`Space::read_all`] gives them.
    pub async fn read_all(&self, template: &Template) -> Result<Vec<Entry>, Error> {
        Ok(try_join_all(self.0.iter().map(|space| space.read_all(template))).await?.concat())
    }

    /// How many tuples match, in all.
    pub async fn count(&self, template: &Template) -> Result<u64, Error> {
        Ok(try_join_all(self.0.iter().map(|space| space.count(template))).await?.iter().sum())
    }

    async fn one(&self, match_op: MatchOp, template: &Template) -> Result<Option<Entry>, Error> {
        for space in waiting::polling_order(&self.0, template) {
            if let Some(entry) =
                space.entries(match_op(template.0.clone(), Cardinality::One)).await?.pop()
            {
                return Ok(Some(entry));
            }
        }
        Ok(None)
    }
}
