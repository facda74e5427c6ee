//! The `filter` command: the JSON of an edit's steps, and of its result.

use std::collections::BTreeMap;

use axum::http::StatusCode;
use rootcast::{ConstraintId, Edit, Value};
use rootcast_base::excerpt;
use rootcast_filter::json::{JsonToken, read_value, tokens};
use rootcast_formats::json::AsString;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::{
    Problem,
    session::{ClientFilter, Session},
};

/// What the node counts for each constraint or value of a filter, beside its text.
pub(super) const OVERHEAD: usize = 32;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(super) enum ClientEditStep<'a> {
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
    /// A lower bound on their size in a filter, where each becomes a constraint that repeats the field.
    fn size(&self) -> usize {
        let size = |json: &&RawValue| tokens(json.get()).map(JsonToken::min_size).sum::<usize>();
        self.values.iter().map(|json| OVERHEAD + self.field.len() + size(json)).sum()
    }

    fn read(&self) -> Result<Vec<Value>, Problem> {
        let read = |json: &&RawValue| {
            // No filter can hold a map, and one takes a hundred times the memory of its text.
            if tokens(json.get()).any(|token| token == JsonToken::OpenObject) {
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
pub(super) fn check_size(steps: &[ClientEditStep<'_>], limit: usize) -> Result<(), Problem> {
    let (mut added, mut removed) = (0, 0);
    for step in steps {
        match step {
            ClientEditStep::Add(constraint) | ClientEditStep::Modify { constraint, .. } => {
                added += OVERHEAD + constraint.len();
            }
            ClientEditStep::AddValues(values) | ClientEditStep::SetValues(values) => {
                added += values.size()
            }
            ClientEditStep::RemoveValues(values) => removed += values.size(),
            ClientEditStep::Remove(_) | ClientEditStep::RemoveAll => {}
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
pub(super) struct EditResultJson {
    added: Vec<AsString<ConstraintId>>,
    constraints: BTreeMap<String, String>,
    not_evaluable: u64,
}

/// With no steps, it only reads the filter.
pub(super) async fn apply(
    session: &Session,
    filter: &ClientFilter,
    steps: Vec<ClientEditStep<'_>>,
) -> Result<EditResultJson, Problem> {
    let ids = BTreeMap::from_iter(filter.constraints().map(|(id, _)| (id.to_string(), id)));
    let known = |id: String| {
        let missing = || format!("the filter has no constraint \"{}\"", excerpt(&id));
        ids.get(&id).copied().ok_or_else(|| Problem::not_found(missing()))
    };
    let mut edit = if steps.is_empty() { Edit::new() } else { filter.begin_edit() };
    for step in steps {
        edit = match step {
            ClientEditStep::Add(constraint) => edit.add_constraint(constraint),
            ClientEditStep::Modify { id, constraint } => {
                edit.modify_constraint(known(id)?, constraint)
            }
            ClientEditStep::Remove(id) => edit.remove_constraint(known(id)?),
            ClientEditStep::RemoveAll => edit.remove_all(),
            ClientEditStep::AddValues(it) => edit.add_values(&it.field, it.read()?),
            ClientEditStep::RemoveValues(it) => edit.remove_values(&it.field, it.read()?),
            ClientEditStep::SetValues(it) => edit.set_values(&it.field, it.read()?),
        };
    }
    Ok(EditResultJson {
        added: session.edit(filter, edit).await?.into_iter().map(AsString).collect(),
        constraints: filter.constraints().map(|(id, text)| (id.to_string(), text)).collect(),
        not_evaluable: filter.not_evaluable(),
    })
}
