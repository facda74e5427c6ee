//! Views: named subsets of the fields of a JSON payload.

use std::collections::BTreeSet;

use serde_json::Value as Json;

use super::error::Error;

/// The fields of a value that [`Content::from_view`](crate::Content::from_view) sends.
///
/// A field is a name, or a path such as `position.x`. A view of a list is that of each item, and a
/// field that the value lacks is left out.
///
/// ```
/// use rootcast::{Content, View};
///
/// let public = View::new("public", ["name", "position.x"]);
/// let party = public.extend("party", ["health"]);
///
/// let player = serde_json::json!({ "name": "Ada", "health": 9, "position": { "x": 1, "y": 2 } });
/// let sent: serde_json::Value = Content::from_view(&player, &party)?.json()?;
/// assert_eq!(sent, serde_json::json!({ "name": "Ada", "health": 9, "position": { "x": 1 } }));
/// # Ok::<(), rootcast::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct View {
    name: String,
    fields: BTreeSet<String>,
}

impl View {
    /// A view of these fields.
    pub fn new(name: impl Into<String>, fields: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let fields = fields.into_iter().map(|field| field.as_ref().to_owned()).collect();
        Self { name: name.into(), fields }
    }

    /// Another view, of this one's fields and these.
    #[must_use]
    pub fn extend(
        &self,
        name: impl Into<String>,
        fields: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Self {
        let mut view = Self::new(name, fields);
        view.fields.extend(self.fields.iter().cloned());
        view
    }

    /// Its name, which is not sent.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its fields, with those of the views that it extends, in alphabetical order.
    pub fn fields(&self) -> impl Iterator<Item = &str> {
        self.fields.iter().map(String::as_str)
    }

    pub(crate) fn select(&self, mut value: Json) -> Result<Json, Error> {
        match keep(&mut value, &Vec::from_iter(self.fields())) {
            true => Ok(value),
            false => {
                Err(Error::bad_payload(format!("the view {:?} needs a struct or a map", self.name)))
            }
        }
    }
}

/// Cuts `value` down to `paths`, and returns whether it is of a kind that has fields.
fn keep(value: &mut Json, paths: &[&str]) -> bool {
    match value {
        Json::Object(fields) => fields.retain(|name, field| {
            let inner = paths.iter().filter_map(|path| path.strip_prefix(name)?.strip_prefix('.'));
            let inner = Vec::from_iter(inner);
            paths.contains(&name.as_str()) || (!inner.is_empty() && keep(field, &inner))
        }),
        Json::Array(items) => items.retain_mut(|item| keep(item, paths) || item.is_null()),
        _ => return false,
    }
    true
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_view_lets_out_nothing_that_it_does_not_name() {
        let view = View::new("v", ["id", "bag.kind", "pin.length", "absent"]);
        let value = json!({
            "id": { "all": 1 }, "idle": 2, "pin": "1234",
            "bag": [{ "kind": "key", "code": 7 }, "loose", null],
        });
        let expected = json!({ "id": { "all": 1 }, "bag": [{ "kind": "key" }, null] });
        assert_eq!(view.select(value).unwrap(), expected);
        assert!(matches!(view.select(json!(3)), Err(Error::BadPayload { .. })));
    }
}
