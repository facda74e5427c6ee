//! The scans that are under way. Each is told of the changes that its snapshot may lack, so that its call
//! can act on the matches as they are when the scan is done.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, Weak},
};

use rootcast_store_client::wire::CallId;

use crate::{
    lock,
    rows::{
        keys::{SpaceId, VersionId},
        scan::Scan,
        tuples::TupleRow,
    },
    template::WireTemplate,
    wire::TupleChange,
};

/// By id: the tuple's present form, or `None` if it is gone or matches no more.
type ChangedMatches = BTreeMap<i64, Option<TupleRow>>;

/// A scan counts as under way until its call drops this.
pub(crate) struct ScanTicket(Arc<Mutex<ChangedMatches>>);

#[derive(Default)]
pub(super) struct Scans(Vec<OpenScan>);

struct OpenScan {
    call_id: CallId,
    version_id: VersionId,
    template: WireTemplate,
    changes: Weak<Mutex<ChangedMatches>>,
}

impl ScanTicket {
    pub fn changes(&self) -> MutexGuard<'_, ChangedMatches> {
        lock(&self.0)
    }
}

impl Scans {
    pub fn begin(&mut self, scan: &Scan, call_id: CallId) -> ScanTicket {
        let changes = Arc::default();
        let (version_id, template) = (scan.version_id, scan.template.clone());
        self.0.push(OpenScan { call_id, version_id, template, changes: Arc::downgrade(&changes) });
        ScanTicket(changes)
    }

    pub fn drop_ended(&mut self) {
        self.0.retain(|scan| scan.changes.strong_count() > 0);
    }

    /// A job is not committed meanwhile, since it has too many changes to tell of.
    pub fn has_any(&self, space: SpaceId) -> bool {
        self.0.iter().any(|scan| scan.version_id.space == space)
    }

    pub fn has_one_for(&self, call_id: CallId) -> bool {
        self.0.iter().any(|scan| scan.call_id == call_id)
    }

    pub fn note(&self, version_id: VersionId, change: &TupleChange, after: Option<&TupleRow>) {
        for OpenScan { template, changes, .. } in
            self.0.iter().filter(|it| it.version_id == version_id)
        {
            let matches = |fields: &[u8]| template.matches(change.id, fields);
            let after = after.filter(|row| matches(&row.fields));
            if after.is_some() || change.before.as_deref().is_some_and(matches) {
                changes.upgrade().inspect(|it| _ = lock(it).insert(change.id, after.cloned()));
            }
        }
    }
}
