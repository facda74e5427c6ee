//! A client's edit of a live filter.

use std::collections::BTreeMap;

use axum::http::StatusCode;
use rootcast::{ConstraintId, Edit, Filter, Value};
use rootcast_base::excerpt;
use rootcast_filter::json::{Token, read_value, tokens};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::{Problem, Site, json::Text};

/// What the node counts for each constraint or value of a filter, beside its text.
pub(super) const OVERHEAD: usize = 32;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(super) enum Step<'a> {
    Add(String),
    Modify { id: String, constraint: String },
    Remove(String),
    RemoveAll,
    AddValues(#[serde(borrow)] Values<'a>),
    RemoveValues(#[serde(borrow)] Values<'a>),
    SetValues(#[serde(borrow)] Values<'a>),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Values<'a> {
    field: String,
    #[serde(borrow)]
    values: Vec<&'a RawValue>,
}

impl Values<'_> {
    /// At most what they count for in a filter, where each becomes a constraint that repeats the field.
    fn size(&self) -> usize {
        let size = |json: &&RawValue| tokens(json.get()).map(Token::min_size).sum::<usize>();
        self.values.iter().map(|json| OVERHEAD + self.field.len() + size(json)).sum()
    }

    fn read(&self) -> Result<Vec<Value>, Problem> {
        let read = |json: &&RawValue| {
            // No filter can hold a map, and one takes a hundred times the memory of its text.
            if tokens(json.get()).any(|token| token == Token::OpenObject) {
                let why = "a map cannot be written in a constraint";
                return Err(Problem::new(StatusCode::BAD_REQUEST, "bad_filter", why));
            }
            read_value(json.get())
                .map_err(|why| Problem::bad_request(format_args!("bad value: {why}")))
        };
        self.values.iter().map(read).collect()
    }
}

/// Refuses an edit that adds or removes more than a whole filter, before its constraints are built.
pub(super) fn check_size(steps: &[Step<'_>], limit: usize) -> Result<(), Problem> {
    let (mut added, mut removed) = (0, 0);
    for step in steps {
        match step {
            Step::Add(constraint) | Step::Modify { constraint, .. } => {
                added += OVERHEAD + constraint.len();
            }
            Step::AddValues(values) | Step::SetValues(values) => added += values.size(),
            Step::RemoveValues(values) => removed += values.size(),
            Step::Remove(_) | Step::RemoveAll => {}
        }
    }
    if added.max(removed) > limit {
        return Err(Problem::too_large(format_args!(
            "an edit may add or remove at most {limit} bytes (max_filter_bytes)"
        )));
    }
    Ok(())
}

/// A filter after an edit.
#[derive(Serialize)]
pub(super) struct Edited {
    added: Vec<Text<ConstraintId>>,
    constraints: BTreeMap<String, String>,
    not_evaluable: u64,
}

/// A filter, as its client knows it.
pub(super) struct OwnFilter {
    pub filter: Filter,
    /// The constraint that stands for `from` while the client has no filter of its own.
    pub stand_in: Option<ConstraintId>,
}

impl OwnFilter {
    pub async fn edit(&self, steps: Vec<Step<'_>>, site: &Site) -> Result<Edited, Problem> {
        let ids = self.constraints().map(|(id, _)| (id.to_string(), id));
        let ids = BTreeMap::from_iter(ids);
        let known = |id: String| {
            let missing = || {
                Problem::not_found(format_args!(
                    "the filter has no constraint \"{}\"",
                    excerpt(&id)
                ))
            };
            ids.get(&id).copied().ok_or_else(missing)
        };
        let stand_in =
            self.stand_in.filter(|id| !steps.is_empty() && self.filter.get(&[*id]).is_ok());
        let mut edit = stand_in.into_iter().fold(Edit::new(), Edit::remove_constraint);
        for step in steps {
            edit = match step {
                Step::Add(constraint) => edit.add_constraint(constraint),
                Step::Modify { id, constraint } => edit.modify_constraint(known(id)?, constraint),
                Step::Remove(id) => edit.remove_constraint(known(id)?),
                Step::RemoveAll => edit.remove_all(),
                Step::AddValues(it) => edit.add_values(&it.field, it.read()?),
                Step::RemoveValues(it) => edit.remove_values(&it.field, it.read()?),
                Step::SetValues(it) => edit.set_values(&it.field, it.read()?),
            };
        }
        let added = site.in_force(self.filter.edit(edit)).await?;
        Ok(Edited {
            added: added.into_iter().map(Text).collect(),
            constraints: self.constraints().map(|(id, text)| (id.to_string(), text)).collect(),
            not_evaluable: self.filter.not_evaluable(),
        })
    }

    fn constraints(&self) -> impl Iterator<Item = (ConstraintId, String)> {
        self.filter.constraints().into_iter().filter(|(id, _)| Some(*id) != self.stand_in)
    }
}
