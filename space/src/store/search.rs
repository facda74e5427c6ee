//! Finding tuples. An index gives the candidates, and the matcher checks each of them.

use bytes::Bytes;
use rusqlite::{Connection, Params};

use super::{
    SpaceVersionId, Store, StoreResult, TupleRow, catalogue::find_version_in, damaged, folder, keys,
};
use crate::{
    Field,
    template::{Term, WireTemplate},
    tuple::fields,
    wire::{self, VersionNumber},
};

/// Up to this many candidates are collected by id. More are read by scanning an index.
const FEW: usize = 256;
/// A random match is chosen among this many that follow a random point in checksum order. Taking
/// only the first would favour tuples that happen to follow a wide interval with no checksum.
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
const BY_CHECKSUM: &str = select!("by_draw", "draw BETWEEN ?2 AND ?3 ORDER BY draw");
const BY_SIGNATURE: &str = select!("by_signature", "signature = ?2 AND id >= ?3 ORDER BY id");
// SQLite merges the two ranges as it goes, where for `IN` it would sort them.
const BY_FIRST_FIELD_ID: &str = concat!(
    select!("by_lead_id", "lead = ?2 AND id >= ?4 UNION ALL "),
    select!("by_lead_id", "lead = ?3 AND id >= ?4 ORDER BY id")
);
const BY_FIRST_FIELD_CHECKSUM: &str = concat!(
    select!("by_lead_draw", "lead = ?2 AND draw BETWEEN ?4 AND ?5 UNION ALL "),
    select!("by_lead_draw", "lead = ?3 AND draw BETWEEN ?4 AND ?5 ORDER BY draw")
);
const IDS_BY_PAIR: &str = "SELECT id FROM tuples INDEXED BY by_pair
    WHERE shelf = ?1 AND pair IS NOT NULL AND pair IN (?2, ?3, ?4, ?5)";
const IDS_BY_SIGNATURE: &str =
    "SELECT id FROM tuples INDEXED BY by_signature WHERE shelf = ?1 AND signature = ?2";

/// A view of one space version as it was at one moment. While it lives, the journal only grows.
pub(crate) struct Snapshot {
    db: Connection,
    version_id: SpaceVersionId,
    now: i64,
}

/// The tuples of one space version that match a template, and have not expired.
pub(crate) struct TupleSearch<'a> {
    db: &'a Connection,
    version_id: i64,
    template: &'a WireTemplate,
    now: i64,
}

enum Candidates {
    /// Sorted ids.
    Few(Vec<i64>),
    /// The keys of a value and of its type's blank.
    FirstField([i64; 2]),
    Signature(i64),
    All,
}

impl Store {
    pub(crate) fn search<'a>(
        &'a self,
        version_id: SpaceVersionId,
        template: &'a WireTemplate,
        now: i64,
    ) -> TupleSearch<'a> {
        TupleSearch { db: &self.db, version_id: version_id.0, template, now }
    }

    /// A snapshot of the committed state, which also decides what the latest version is. `None` if
    /// the version is not committed yet.
    pub(crate) fn snapshot(
        &self,
        space: &str,
        version: Option<VersionNumber>,
        now: i64,
    ) -> StoreResult<Option<Snapshot>> {
        let db = folder::reader(&self.folder)?;
        // The view is fixed by the first read.
        db.execute_batch("BEGIN")?;
        Ok(find_version_in(&db, space, version)?.map(|(version_id, _)| Snapshot {
            db,
            version_id,
            now,
        }))
    }

    /// The tuple with this id, even if it has expired.
    pub(crate) fn row(&self, version_id: SpaceVersionId, id: i64) -> StoreResult<Option<TupleRow>> {
        let (template, mut found) = (WireTemplate::by_id(id), None);
        self.search(version_id, &template, i64::MIN)
            .oldest_first(0, |row| found.replace(row).is_some())?;
        Ok(found)
    }

    pub(crate) fn expired(&self, now: i64, limit: u32) -> StoreResult<Vec<(SpaceVersionId, i64)>> {
        let sql = "SELECT shelf, id FROM tuples WHERE expires <= ?1 ORDER BY expires LIMIT ?2";
        self.all(sql, (now, limit), |row| Ok((SpaceVersionId(row.get(0)?), row.get(1)?)))
    }

    /// The commonest first.
    pub(crate) fn signatures(
        &self,
        version_id: SpaceVersionId,
    ) -> StoreResult<Vec<wire::Signature>> {
        let sql = "SELECT min(id), count(*) FROM tuples INDEXED BY by_signature WHERE shelf = ?1
                   GROUP BY signature ORDER BY 2 DESC, 1 LIMIT 1000";
        let groups = self.all(sql, [version_id.0], |row| <(i64, i64)>::try_from(row))?;
        let describe = |(id, count): (i64, i64)| {
            let row = self.row(version_id, id)?.ok_or_else(|| damaged("its indexes disagree"))?;
            Ok((fields(&row.fields).map(|field| field.kind()).collect(), count.unsigned_abs()))
        };
        groups.into_iter().map(describe).collect()
    }
}

impl Snapshot {
    pub fn search<'a>(&'a self, template: &'a WireTemplate) -> TupleSearch<'a> {
        TupleSearch { db: &self.db, version_id: self.version_id.0, template, now: self.now }
    }
}

impl TupleSearch<'_> {
    /// Gives `visit` the matches with ids above `after`, for as long as it returns `true`. Returns
    /// whether it had them all.
    pub fn oldest_first(
        &self,
        after: i64,
        mut visit: impl FnMut(TupleRow) -> bool,
    ) -> StoreResult<bool> {
        self.ordered(self.candidates()?, after.saturating_add(1), &mut visit)
    }

    /// Some of the matches that pass `is_available`, each about as likely as any other to be among
    /// them.
    pub fn sample(&self, mut is_available: impl FnMut(i64) -> bool) -> StoreResult<Vec<TupleRow>> {
        let mut sample = Vec::new();
        let mut keep = |row: TupleRow| {
            sample.extend(is_available(row.id).then_some(row));
            sample.len() < SAMPLE
        };
        let first_field = match self.candidates()? {
            Candidates::Few(mut ids) => {
                fastrand::shuffle(&mut ids);
                self.ordered(Candidates::Few(ids), 0, &mut keep)?;
                return Ok(sample);
            }
            Candidates::FirstField(keys) => Some(keys),
            Candidates::Signature(_) | Candidates::All => None,
        };
        let start = fastrand::i64(..i64::MAX);
        for (from, to) in [(start + 1, i64::MAX), (i64::MIN, start)] {
            let wants_more = match first_field {
                Some([a, b]) => self.scan(
                    BY_FIRST_FIELD_CHECKSUM,
                    (self.version_id, a, b, from, to),
                    &mut keep,
                )?,
                None => self.scan(BY_CHECKSUM, (self.version_id, from, to), &mut keep)?,
            };
            if !wants_more {
                break;
            }
        }
        Ok(sample)
    }

    fn candidates(&self) -> StoreResult<Candidates> {
        let terms = &self.template.terms;
        // A stored blank matches a value too.
        let forms = |at: usize| match terms.get(at)? {
            Term::Value(value) => Some([value.field(), Field::Blank(value.field().kind())]),
            _ => None,
        };
        if let Some(id) = self.template.id {
            return Ok(Candidates::Few(vec![id]));
        }
        if let Some(first) = forms(0) {
            let pairs = forms(1).map(|second| first.map(|a| second.map(|b| keys::of([a, b]))));
            let few =
                pairs.map(|[[a, b], [c, d]]| self.few(IDS_BY_PAIR, (self.version_id, a, b, c, d)));
            let first_field = || Candidates::FirstField(first.map(|field| keys::of([field])));
            return Ok(few.transpose()?.flatten().unwrap_or_else(first_field));
        }
        let types = terms.iter().map(Term::kind).collect::<Option<Vec<_>>>();
        let Some(types) = types.filter(|types| !types.is_empty()) else {
            return Ok(Candidates::All);
        };
        let key = keys::of_types(types.into_iter());
        Ok(self
            .few(IDS_BY_SIGNATURE, (self.version_id, key))?
            .unwrap_or(Candidates::Signature(key)))
    }

    fn few(&self, sql: &'static str, params: impl Params) -> StoreResult<Option<Candidates>> {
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
        visit: &mut dyn FnMut(TupleRow) -> bool,
    ) -> StoreResult<bool> {
        match candidates {
            Candidates::Few(ids) => {
                for id in ids.into_iter().filter(|id| *id >= from) {
                    if !self.scan(BY_ID, (self.version_id, id, id), visit)? {
                        return Ok(false);
                    }
                }
                Ok(true)
            }
            Candidates::FirstField([a, b]) => {
                self.scan(BY_FIRST_FIELD_ID, (self.version_id, a, b, from), visit)
            }
            Candidates::Signature(key) => {
                self.scan(BY_SIGNATURE, (self.version_id, key, from), visit)
            }
            Candidates::All => self.scan(BY_ID, (self.version_id, from, i64::MAX), visit),
        }
    }

    fn scan(
        &self,
        sql: &'static str,
        params: impl Params,
        visit: &mut dyn FnMut(TupleRow) -> bool,
    ) -> StoreResult<bool> {
        let mut statement = self.db.prepare_cached(sql)?;
        let mut rows = statement.query(params)?;
        while let Some(row) = rows.next()? {
            let (id, expires) = (row.get(0)?, row.get::<_, Option<i64>>(2)?);
            let fields = row.get_ref(3)?.as_blob().map_err(damaged)?;
            // Verify before matching, or a damaged tuple would just seem not to be there.
            if row.get::<_, i64>(1)? != keys::checksum(id, fields) {
                return Err(damaged(format_args!("tuple {id} fails its checksum")));
            }
            if expires.is_none_or(|expires| expires > self.now)
                && self.template.matches_fields(fields)
                && !visit(TupleRow { id, fields: Bytes::copy_from_slice(fields), expires })
            {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
