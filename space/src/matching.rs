//! Whether a tuple matches a template, in time that is at most their lengths multiplied.

use std::cmp::Ordering;

use crate::{
    Field,
    template::{Operand, Term, WireTemplate},
};

impl WireTemplate {
    pub fn matches(&self, id: i64, fields: &[u8]) -> bool {
        self.id.is_none_or(|own| own == id) && self.matches_fields(fields)
    }

    /// After a mismatch, only the last wildcard backtracks and takes one more field. That is
    /// enough, because it can take whatever an earlier wildcard could.
    pub fn matches_fields(&self, mut fields: &[u8]) -> bool {
        let (mut terms, mut retry) = (&self.terms[..], None);
        while !self.terms.is_empty() {
            if let [Term::Wildcard, rest @ ..] = terms {
                (terms, retry) = (rest, Some((rest, fields)));
                continue;
            }
            let Some(field) = Field::take_from(&mut fields) else { return terms.is_empty() };
            match (terms, &mut retry) {
                ([term, rest @ ..], _) if term.accepts(field) => terms = rest,
                (_, Some((after, taken_up_to))) => {
                    Field::take_from(taken_up_to);
                    (terms, fields) = (*after, *taken_up_to);
                }
                (_, None) => return false,
            }
        }
        true
    }
}

impl Term {
    fn accepts(&self, field: Field<'_>) -> bool {
        let is_within = |bound: &Option<Operand>, beyond: Ordering| {
            bound.as_ref().is_none_or(|it| field.order(it.field()).is_some_and(|it| it != beyond))
        };
        match (self, field) {
            (_, Field::Blank(kind)) => self.kind().is_none_or(|own| own == kind),
            (Self::Value(value), _) => field.equals(value.field()),
            (Self::Not(value), _) => !field.equals(value.field()),
            (Self::Type(kind), _) => field.kind() == *kind,
            (Self::Range(min, max), _) => {
                is_within(min, Ordering::Less) && is_within(max, Ordering::Greater)
            }
            (Self::Glob(glob), Field::String(text)) => matches_glob(glob, text),
            (Self::Glob(_) | Self::Wildcard, _) => false,
        }
    }
}

fn matches_glob(glob: &str, text: &str) -> bool {
    let Some((head, rest)) = glob.split_once('*') else { return glob == text };
    let (middle, tail) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = text.strip_prefix(head).and_then(|text| text.strip_suffix(tail));
    let mut parts = middle.split('*');
    between
        .and_then(|text| parts.try_fold(text, |text, part| Some(text.split_once(part)?.1)))
        .is_some()
}
