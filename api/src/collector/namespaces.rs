//! Empties a namespace that has been deleted.

use futures::{StreamExt, TryStreamExt, stream};
use store::{Entry, Store, Version};

use crate::{
    error::{ApiError, Result},
    kinds::{self, InStore, NAMESPACE, TASK},
    objects::delete::{self, CONCURRENT_DELETES, DeleteOptions, Preconditions},
    scope::Scope,
};

/// Deletes what a namespace holds, if it is still at `version`. Returns whether there was nothing left.
///
/// Another server may finish first and the name be used again, so each delete names what was seen.
pub async fn empty(store: &Store, name: &str, version: Version) -> Result<bool> {
    let mut was_empty = true;
    for kind in kinds::stored().filter(|kind| kind.namespaced) {
        let scope = Scope { kind, namespace: Some(name) };
        let moment = store.version();
        if store.get(&NAMESPACE.key(None, name)).is_none_or(|entry| entry.version != version) {
            return Ok(false);
        }
        // Tasks go with their Jobs, so it is enough to know that there are some.
        let most = if *kind == TASK { 1 } else { usize::MAX };
        let objects = store.page(&kind.prefix(scope.namespace), "", most, moment)?;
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
    let name = entry.key.rsplit('/').next().unwrap_or_default();
    let options = DeleteOptions { preconditions, ..Default::default() };
    match delete::delete(store, scope, name, &options).await {
        // An unreadable object with finalizers holds the namespace, as a readable one would.
        Ok(_) | Err(ApiError::NotFound(..) | ApiError::Conflict(..) | ApiError::Forbidden(_)) => Ok(()),
        Err(error) => Err(error),
    }
}
