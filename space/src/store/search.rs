//! Finding tuples. An index gives the candidates, and the matcher has the last word.

use bytes::Bytes;
use rusqlite::{Connection, Params};

use super::{Outcome, Row, Shelf, Store, catalogue::find_shelf, damaged, folder, keys};
use crate::{
    Field,
    template::{Term, Wanted},
    tuple::fields,
    wire::{self, Number},
};

/// So many candidates are simply all read.
const FEW: usize = 256;
/// A random match is one of so many that follow a random place in the order of draws. One alone
/// would favour those that happen to follow a wide space.
const SAMPLE: usize = 16;

macro_rules! select {
    ($index:literal, $rest:literal) => {
        concat!(
            "SELECT id, draw, expires, fields FROM tuples INDEXED BY ",
            $index,
            " WHERE shelf = ?1 AND ",
            $rest
        )
    };
}

const BY_ID: &str = select!("by_id", "id BETWEEN ?2 AND ?3 ORDER BY id");
const BY_DRAW: &str = select!("by_draw", "draw BETWEEN ?2 AND ?3 ORDER BY draw");
const BY_SIGNATURE: &str = select!("by_signature", "signature = ?2 AND id >= ?3 ORDER BY id");
// SQLite merges the two ranges as it goes, where for `IN` it would sort them.
const BY_LEAD_ID: &str = concat!(
    select!("by_lead_id", "lead = ?2 AND id >= ?4 UNION ALL "),
    select!("by_lead_id", "lead = ?3 AND id >= ?4 ORDER BY id")
);
const BY_LEAD_DRAW: &str = concat!(
    select!("by_lead_draw", "lead = ?2 AND draw BETWEEN ?4 AND ?5 UNION ALL "),
    select!("by_lead_draw", "lead = ?3 AND draw BETWEEN ?4 AND ?5 ORDER BY draw")
);
const IDS_BY_PAIR: &str = "SELECT id FROM tuples INDEXED BY by_pair
    WHERE shelf = ?1 AND pair IS NOT NULL AND pair IN (?2, ?3, ?4, ?5)";
const IDS_BY_SIGNATURE: &str =
    "SELECT id FROM tuples INDEXED BY by_signature WHERE shelf = ?1 AND signature = ?2";

/// A view of one shelf as it was at one moment. While it lives, the journal only grows.
pub(crate) struct Snapshot {
    db: Connection,
    shelf: Shelf,
    now: i64,
}

/// The tuples of one shelf that match a template, and have not expired.
pub(crate) struct Search<'a> {
    db: &'a Connection,
    shelf: i64,
    wanted: &'a Wanted,
    now: i64,
}

enum Candidates {
    /// Sorted ids.
    Few(Vec<i64>),
    /// The keys of a value and of its type's blank.
    Lead([i64; 2]),
    Signature(i64),
    All,
}

impl Store {
    pub(crate) fn search<'a>(&'a self, shelf: Shelf, wanted: &'a Wanted, now: i64) -> Search<'a> {
        Search { db: &self.db, shelf: shelf.0, wanted, now }
    }

    /// Of what has been committed, which decides what the latest version is too. `None` if the
    /// version is not yet part of that.
    pub(crate) fn snapshot(
        &self,
        space: &str,
        version: Option<Number>,
        now: i64,
    ) -> Outcome<Option<Snapshot>> {
        let db = folder::reader(&self.folder)?;
        // The view is fixed by the first read.
        db.execute_batch("BEGIN")?;
        Ok(find_shelf(&db, space, version)?.map(|(shelf, _)| Snapshot { db, shelf, now }))
    }

    /// Even if it has expired.
    pub(crate) fn row(&self, shelf: Shelf, id: i64) -> Outcome<Option<Row>> {
        let (wanted, mut found) = (Wanted { id: Some(id), ..Wanted::default() }, None);
        self.search(shelf, &wanted, i64::MIN)
            .oldest_first(0, |row| found.replace(row).is_some())?;
        Ok(found)
    }

    pub(crate) fn expired(&self, now: i64, limit: u32) -> Outcome<Vec<(Shelf, i64)>> {
        let sql = "SELECT shelf, id FROM tuples WHERE expires <= ?1 ORDER BY expires LIMIT ?2";
        self.all(sql, (now, limit), |row| Ok((Shelf(row.get(0)?), row.get(1)?)))
    }

    /// The commonest first.
    pub(crate) fn signatures(&self, shelf: Shelf) -> Outcome<Vec<wire::Signature>> {
        let sql = "SELECT min(id), count(*) FROM tuples INDEXED BY by_signature WHERE shelf = ?1
                   GROUP BY signature ORDER BY 2 DESC, 1 LIMIT 1000";
        let groups = self.all(sql, [shelf.0], |row| <(i64, i64)>::try_from(row))?;
        let describe = |(id, count): (i64, i64)| {
            let row = self.row(shelf, id)?.ok_or_else(|| damaged("its indexes disagree"))?;
            Ok((fields(&row.fields).map(|field| field.kind()).collect(), count.unsigned_abs()))
        };
        groups.into_iter().map(describe).collect()
    }
}

impl Snapshot {
    pub fn search<'a>(&'a self, wanted: &'a Wanted) -> Search<'a> {
        Search { db: &self.db, shelf: self.shelf.0, wanted, now: self.now }
    }
}

impl Search<'_> {
    /// Gives `visit` the matches with ids above `after`, for as long as it returns `true`. Returns
    /// whether it had them all.
    pub fn oldest_first(&self, after: i64, mut visit: impl FnMut(Row) -> bool) -> Outcome<bool> {
        self.ordered(self.candidates()?, after.saturating_add(1), &mut visit)
    }

    /// Some of the matches that are `open`, each about as likely as any other to be among them.
    pub fn sample(&self, mut is_open: impl FnMut(i64) -> bool) -> Outcome<Vec<Row>> {
        let mut sample = Vec::new();
        let mut keep = |row: Row| {
            sample.extend(is_open(row.id).then_some(row));
            sample.len() < SAMPLE
        };
        let lead = match self.candidates()? {
            Candidates::Few(mut ids) => {
                fastrand::shuffle(&mut ids);
                self.ordered(Candidates::Few(ids), 0, &mut keep)?;
                return Ok(sample);
            }
            Candidates::Lead(keys) => Some(keys),
            Candidates::Signature(_) | Candidates::All => None,
        };
        let start = fastrand::i64(..i64::MAX);
        for (from, to) in [(start + 1, i64::MAX), (i64::MIN, start)] {
            let wants_more = match lead {
                Some([a, b]) => self.scan(BY_LEAD_DRAW, (self.shelf, a, b, from, to), &mut keep)?,
                None => self.scan(BY_DRAW, (self.shelf, from, to), &mut keep)?,
            };
            if !wants_more {
                break;
            }
        }
        Ok(sample)
    }

    fn candidates(&self) -> Outcome<Candidates> {
        let terms = &self.wanted.terms;
        // A stored blank matches a value too.
        let forms = |at: usize| match terms.get(at)? {
            Term::Value(value) => Some([value.field(), Field::Blank(value.field().kind())]),
            _ => None,
        };
        if let Some(id) = self.wanted.id {
            return Ok(Candidates::Few(vec![id]));
        }
        if let Some(first) = forms(0) {
            let pairs = forms(1).map(|second| first.map(|a| second.map(|b| keys::of([a, b]))));
            let few = pairs.map(|[[a, b], [c, d]]| self.few(IDS_BY_PAIR, (self.shelf, a, b, c, d)));
            let lead = || Candidates::Lead(first.map(|field| keys::of([field])));
            return Ok(few.transpose()?.flatten().unwrap_or_else(lead));
        }
        let types = terms.iter().map(Term::kind).collect::<Option<Vec<_>>>();
        let Some(types) = types.filter(|types| !types.is_empty()) else {
            return Ok(Candidates::All);
        };
        let key = keys::of_types(types.into_iter());
        Ok(self.few(IDS_BY_SIGNATURE, (self.shelf, key))?.unwrap_or(Candidates::Signature(key)))
    }

    fn few(&self, sql: &'static str, params: impl Params) -> Outcome<Option<Candidates>> {
        let mut statement = self.db.prepare_cached(sql)?;
        let ids = statement.query_map(params, |row| row.get(0))?.take(FEW + 1);
        let mut ids = ids.collect::<Result<Vec<i64>, _>>()?;
        ids.sort_unstable();
        Ok((ids.len() <= FEW).then_some(Candidates::Few(ids)))
    }

    fn ordered(
        &self,
        candidates: Candidates,
        from: i64,
        visit: &mut dyn FnMut(Row) -> bool,
    ) -> Outcome<bool> {
        match candidates {
            Candidates::Few(ids) => {
                for id in ids.into_iter().filter(|id| *id >= from) {
                    if !self.scan(BY_ID, (self.shelf, id, id), visit)? {
                        return Ok(false);
                    }
                }
                Ok(true)
            }
            Candidates::Lead([a, b]) => self.scan(BY_LEAD_ID, (self.shelf, a, b, from), visit),
            Candidates::Signature(key) => self.scan(BY_SIGNATURE, (self.shelf, key, from), visit),
            Candidates::All => self.scan(BY_ID, (self.shelf, from, i64::MAX), visit),
        }
    }

    fn scan(
        &self,
        sql: &'static str,
        params: impl Params,
        visit: &mut dyn FnMut(Row) -> bool,
    ) -> Outcome<bool> {
        let mut statement = self.db.prepare_cached(sql)?;
        let mut rows = statement.query(params)?;
        while let Some(row) = rows.next()? {
            let (id, expires) = (row.get(0)?, row.get::<_, Option<i64>>(2)?);
            let fields = row.get_ref(3)?.as_blob().map_err(damaged)?;
            // Before the match, or a damaged tuple would just seem not to be there.
            if row.get::<_, i64>(1)? != keys::draw(id, fields) {
                return Err(damaged(format_args!("tuple {id} fails its checksum")));
            }
            if expires.is_none_or(|expires| expires > self.now)
                && self.wanted.fits(fields)
                && !visit(Row { id, fields: Bytes::copy_from_slice(fields), expires })
            {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
