//! A client's edit of a live filter.

use std::collections::BTreeMap;

use rootcast::{ConstraintId, Edit, Filter, Value};
use serde::{Deserialize, Serialize};

use crate::{Problem, Site, json::Text};

#[derive(Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(super) enum Step {
    Add(String),
    Modify { id: String, constraint: String },
    Remove(String),
    RemoveAll,
    AddValues(Values),
    RemoveValues(Values),
    SetValues(Values),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Values {
    field: String,
    values: Vec<Value>,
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
    pub async fn edit(&self, steps: Vec<Step>, site: &Site) -> Result<Edited, Problem> {
        let ids = self.constraints().map(|(id, _)| (id.to_string(), id));
        let ids = BTreeMap::from_iter(ids);
        let known = |id: String| {
            let missing =
                || Problem::not_found(format_args!("the filter has no constraint {id:?}"));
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
                Step::AddValues(it) => edit.add_values(&it.field, it.values),
                Step::RemoveValues(it) => edit.remove_values(&it.field, it.values),
                Step::SetValues(it) => edit.set_values(&it.field, it.values),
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
