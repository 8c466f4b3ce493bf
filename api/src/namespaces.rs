//! The life of namespaces: `default` exists, new objects need an active one, and deleting one empties it.

use crds::{Namespace, ObjectMeta, Time};
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use records::keys;
use store::{CommitError, Entry, Store, Txn, Version};
use uuid::Uuid;

use crate::{
    error::{ApiError, Result},
    kinds::{KINDS, NAMESPACE, TASK},
    objects::{
        Scope,
        delete::{self, CONCURRENT_DELETES, DeleteOptions, Preconditions},
    },
};

pub async fn ensure_default(store: &Store) -> Result<(), CommitError> {
    let mut metadata = ObjectMeta::named(Namespace::DEFAULT);
    (metadata.uid, metadata.generation) = (Uuid::new_v4().to_string(), Some(1));
    metadata.creation_timestamp = Some(Time::whole_seconds(Timestamp::now()));
    let namespace = Namespace::new(metadata, Default::default());
    // A full store would refuse even a write that is bound to conflict.
    if store.get(&keys::of(&namespace)).is_some() {
        return Ok(());
    }
    let mut txn = Txn::default();
    txn.check(keys::of(&namespace), None).put(keys::of(&namespace), records::encode(&namespace));
    match store.commit(txn).await {
        Ok(_) | Err(CommitError::Conflict) => Ok(()),
        Err(error) => Err(error),
    }
}

/// Makes `txn` depend on the namespace staying active.
pub fn require_active(store: &Store, name: &str, txn: &mut Txn) -> Result<()> {
    let entry = Scope { kind: &NAMESPACE, namespace: None }.get(store, name)?;
    let metadata = records::read::<Namespace>(&entry.key, &entry.value)
        .map(|namespace| namespace.metadata)
        .or_else(|unreadable| records::salvage_metadata(&entry.value).ok_or(unreadable))?;
    if metadata.deletion_timestamp.is_some() {
        return Err(ApiError::Forbidden(format!(
            "the namespace {name} is being deleted, and takes no new objects"
        )));
    }
    txn.check(entry.key, Some(entry.version));
    Ok(())
}

/// Deletes what a namespace holds, if it is still at `version`. Returns whether there was nothing left.
///
/// Another server may finish first and the name be used again, so each delete names what was seen.
pub async fn empty(store: &Store, name: &str, version: Version) -> Result<bool> {
    let mut was_empty = true;
    for kind in KINDS.into_iter().filter(|kind| kind.namespaced && kind.projection.is_none()) {
        let (scope, moment) = (Scope { kind, namespace: Some(name) }, store.version());
        if store.get(&NAMESPACE.key(None, name)).is_none_or(|entry| entry.version != version) {
            return Ok(false);
        }
        // Tasks go with their Jobs, so it is enough to know that there are some.
        let most = if *kind == TASK { 1 } else { usize::MAX };
        let objects = store.page(&keys::prefix(kind.plural, scope.namespace), "", most, moment)?;
        was_empty &= objects.is_empty();
        if *kind != TASK {
            let deletes = stream::iter(objects).map(|entry| delete_unchanged(store, scope, entry));
            deletes.buffer_unordered(CONCURRENT_DELETES).try_collect::<()>().await?;
        }
    }
    Ok(was_empty)
}

async fn delete_unchanged(store: &Store, scope: Scope<'_>, entry: Entry) -> Result<()> {
    let preconditions = Some(Preconditions { uid: None, resource_version: Some(entry.version.to_string()) });
    let (name, options) = (
        entry.key.rsplit('/').next().unwrap_or_default(),
        DeleteOptions { preconditions, ..Default::default() },
    );
    match delete::delete(store, scope, name, &options).await {
        // An unreadable object with finalizers holds the namespace, as a readable one would.
        Ok(_) | Err(ApiError::NotFound(..) | ApiError::Conflict(..) | ApiError::Forbidden(_)) => Ok(()),
        Err(error) => Err(error),
    }
}
