//! `metadata.managedFields`: which manager owns which fields, and how a write changes that.

use crds::{ManagedFields, Time};
use serde::Deserialize;
use serde_json::{Value, json};

use super::set::FieldSet;
use crate::error::FieldConflict;

/// Where client-side apply records its manifest.
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

const APPLY: &str = "Apply";
const UPDATE: &str = "Update";
/// Beyond this many managers that did not apply, the oldest are merged into one.
const MAX_UPDATERS: usize = 10;
const MERGED_UPDATERS: &str = "ancient-changes";
const MAX_CONFLICTS: usize = 100;

/// Who makes a write, and in what way.
pub struct Author<'a> {
    pub manager: &'a str,
    /// Empty for the object itself.
    pub subresource: &'a str,
    pub intent: Intent<'a>,
}

#[derive(Clone, Copy)]
pub enum Intent<'a> {
    /// Takes over whatever it changes.
    Update,
    /// Owns exactly the manifest's fields, and without `force` changes nobody else's.
    Apply { manifest: &'a Value, force: bool },
}

impl Author<'_> {
    /// `kubectl apply --server-side`, which takes over from kubectl's client-side apply.
    pub fn is_kubectl_apply(&self) -> bool {
        self.manager == "kubectl" && self.operation() == APPLY
    }

    fn operation(&self) -> &'static str {
        if matches!(self.intent, Intent::Update) { UPDATE } else { APPLY }
    }

    fn wrote(&self, entry: &ManagedFields) -> bool {
        (&*entry.manager, &*entry.operation, &*entry.subresource)
            == (self.manager, self.operation(), self.subresource)
    }
}

#[derive(Default)]
pub struct Owners(Vec<Owner>);

struct Owner {
    /// Without its `fieldsV1`.
    entry: ManagedFields,
    fields: FieldSet,
}

impl Owners {
    pub fn of(object: &Value) -> Self {
        let entries = Vec::deserialize(&object["metadata"]["managedFields"]).unwrap_or_default();
        Self::decode(entries).unwrap_or_default()
    }

    /// A client may rewrite the record, or clear it with `[{}]`. If it leaves it out or garbles it, the
    /// stored one stands.
    pub fn submitted(entries: Vec<ManagedFields>, stored: &Value) -> Self {
        match &entries[..] {
            [] => Self::of(stored),
            [only] if *only == ManagedFields::default() => Self::default(),
            _ => Self::decode(entries).unwrap_or_else(|| Self::of(stored)),
        }
    }

    fn decode(entries: Vec<ManagedFields>) -> Option<Self> {
        let owners = entries.into_iter().map(|mut entry| {
            let fields = FieldSet::decode(&std::mem::take(&mut entry.fields_v1))?;
            [APPLY, UPDATE].contains(&&*entry.operation).then_some(Owner { entry, fields })
        });
        owners.collect::<Option<_>>().map(Self)
    }

    pub fn write_into(self, object: &mut Value) {
        let entries = self.0.into_iter().filter(|owner| !owner.fields.is_empty()).map(|mut owner| {
            owner.entry.fields_v1 = owner.fields.encode();
            owner.entry
        });
        let entries: Vec<_> = entries.collect();
        let Some(metadata) = object["metadata"].as_object_mut() else { return };
        if entries.is_empty() {
            metadata.shift_remove("managedFields");
        } else {
            metadata.insert("managedFields".into(), json!(entries));
        }
    }

    /// The author's fields, and everyone else's.
    pub(super) fn split(&self, author: &Author) -> (FieldSet, FieldSet) {
        let mut ours = FieldSet::default();
        let mut theirs = FieldSet::default();
        for Owner { entry, fields } in &self.0 {
            if author.wrote(entry) { &mut ours } else { &mut theirs }.add(fields);
        }
        (ours, theirs)
    }

    /// Takes in a write from `old`, which is null for a new object, to `new`.
    pub fn record(
        &mut self,
        author: &Author,
        (old, new): (&Value, &Value),
        schema: &Value,
        now: Time,
    ) -> Result<(), Vec<FieldConflict>> {
        let api_version = new["apiVersion"].as_str().unwrap_or_default();
        if self.0.is_empty() && !old.is_null() {
            // What Muster created itself is not tracked until somebody applies a field to it.
            if !matches!(author.intent, Intent::Apply { manifest, .. } if !FieldSet::of(manifest, schema).is_empty())
            {
                return Ok(());
            }
            let earlier = Author { manager: "before-first-apply", subresource: "", intent: Intent::Update };
            self.owner(&earlier, api_version, now).fields = FieldSet::of(old, schema);
        }
        let changed = FieldSet::changed(old, new, schema);
        let mut touched = FieldSet::of(old, schema).without(&FieldSet::of(new, schema));
        touched.add(&changed);
        if author.is_kubectl_apply() {
            // The last-applied annotation keeps its owner, by which kubectl finds the fields to migrate.
            let record = json!({"metadata": {"annotations": {LAST_APPLIED: ""}}});
            touched = touched.without(&FieldSet::of(&record, schema));
        }
        if let Intent::Apply { force: false, .. } = author.intent {
            let conflicts = self.conflicts(author, &touched.without(&handed_over(author, old, schema)));
            if !conflicts.is_empty() {
                return Err(conflicts);
            }
        }
        self.0.iter_mut().for_each(|owner| owner.fields = owner.fields.without(&touched));

        let owner = self.owner(author, api_version, now);
        match author.intent {
            Intent::Update => owner.fields.add(&changed),
            Intent::Apply { manifest, .. } => owner.fields = owner.fields.after_apply(manifest, schema),
        }
        if !touched.is_empty() {
            owner.entry.time = Some(now);
        }
        self.0.retain(|owner| !owner.fields.is_empty());
        self.merge_oldest_updaters(api_version, now);
        Ok(())
    }

    fn owner(&mut self, author: &Author, api_version: &str, now: Time) -> &mut Owner {
        let position = self.0.iter().position(|owner| author.wrote(&owner.entry)).unwrap_or_else(|| {
            let mut entry = ManagedFields::default();
            entry.manager = author.manager.into();
            entry.operation = author.operation().into();
            entry.api_version = api_version.into();
            entry.subresource = author.subresource.into();
            entry.time = Some(now);
            entry.fields_type = "FieldsV1".into();
            self.0.push(Owner { entry, fields: FieldSet::default() });
            self.0.len() - 1
        });
        &mut self.0[position]
    }

    fn conflicts(&self, author: &Author, touched: &FieldSet) -> Vec<FieldConflict> {
        let conflicts = self.0.iter().filter(|owner| !author.wrote(&owner.entry)).flat_map(|owner| {
            let mut fields = Vec::new();
            owner.fields.shared_with(touched).paths("", MAX_CONFLICTS, &mut fields);
            fields.into_iter().map(|field| FieldConflict { manager: owner.entry.manager.clone(), field })
        });
        conflicts.take(MAX_CONFLICTS).collect()
    }

    fn merge_oldest_updaters(&mut self, api_version: &str, now: Time) {
        let merged = Author { manager: MERGED_UPDATERS, subresource: "", intent: Intent::Update };
        loop {
            let updaters = self.0.iter().enumerate();
            let updaters =
                updaters.filter(|(_, it)| it.entry.operation == UPDATE && !merged.wrote(&it.entry));
            let oldest = updaters.clone().min_by_key(|(_, owner)| owner.entry.time);
            let Some((position, _)) = oldest.filter(|_| updaters.count() > MAX_UPDATERS) else { return };
            let fields = self.0.remove(position).fields;
            self.owner(&merged, api_version, now).fields.add(&fields);
        }
    }
}

/// A field that is still as kubectl's last client-side apply left it is no conflict for kubectl.
fn handed_over(author: &Author, old: &Value, schema: &Value) -> FieldSet {
    let record = old["metadata"]["annotations"][LAST_APPLIED].as_str().filter(|_| author.is_kubectl_apply());
    let applied = record.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
    FieldSet::of(&applied, schema).without(&FieldSet::changed(old, &applied, schema))
}
