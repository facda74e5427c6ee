//! Validation of requests. The leader validates each, and so does the client, so that a bad call fails at once.

use super::{Login, Op, SpaceRequest, TupleOp};
use crate::{
    ChangeKind, Error, Tuple,
    error::invalid,
    limits::{MAX_BATCH_BYTES, MAX_ITEMS, MAX_TEXT, OVERHEAD, check_name_of, limit_exceeded},
};

impl Login {
    pub fn check(&self) -> Result<(), Error> {
        check_name_of("user", &self.user)?;
        match self.password.len() {
            1..=MAX_TEXT => Ok(()),
            _ => Err(invalid(format_args!("a password has 1 to {MAX_TEXT} bytes"))),
        }
    }
}

impl SpaceRequest {
    pub fn check(&self) -> Result<(), Error> {
        if !matches!(self.op, Op::List | Op::Stats) {
            check_name_of("space", &self.space)?;
        }
        self.login.iter().try_for_each(Login::check)?;
        self.op.check()
    }
}

impl Op {
    fn check(&self) -> Result<(), Error> {
        match self {
            Self::Watch { kinds, .. } if kinds.len() > ChangeKind::ALL.len() => {
                Err(invalid("a watch names each kind of change at most once"))
            }
            Self::Tuples(_, TupleOp::Write(tuples)) => {
                let mut size = 0;
                tuples.iter().try_for_each(|tuple| {
                    Tuple::from(tuple.clone()).check()?;
                    size += tuple.0.len() + OVERHEAD;
                    (size <= MAX_BATCH_BYTES)
                        .then_some(())
                        .ok_or_else(|| limit_exceeded("the tuples are", "4 MiB"))
                })
            }
            Self::Tuples(_, TupleOp::Release(ids)) if ids.len() > MAX_ITEMS => {
                Err(limit_exceeded("the tuples to release are", MAX_ITEMS))
            }
            Self::Tuples(Some(_), TupleOp::WriteUnless(..)) => Err(invalid(
                "a conditional write cannot be part of a transaction, since another could write a match before the commit",
            )),
            Self::Tuples(
                _,
                TupleOp::WriteUnless(tuple, template) | TupleOp::Update(_, tuple, template),
            ) => Tuple::from(tuple.clone()).check().and_then(|()| template.check()),
            Self::Tuples(_, TupleOp::Read(template, _) | TupleOp::Take(template, _))
            | Self::Tuples(_, TupleOp::Delete(template, _) | TupleOp::Count(template))
            | Self::Page { template, .. }
            | Self::Watch { template, .. } => template.check(),
            Self::CreateVersion(_, text) | Self::Describe(text) if text.len() > MAX_TEXT => {
                Err(limit_exceeded("the description is", format_args!("{MAX_TEXT} bytes")))
            }
            Self::Grant { user, .. } | Self::RemoveUser(user) => check_name_of("user", user),
            Self::SetPassword(login) => login.check(),
            _ => Ok(()),
        }
    }
}
