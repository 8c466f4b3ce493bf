//! What a delete leaves of an object. No I/O happens here.

use bytes::Bytes;
use crds::Time;
use records::Unreadable;
use store::Entry;

use super::served::Served;

/// The finalizer that holds an owner until its dependents are gone.
pub const FOREGROUND: &str = "foregroundDeletion";
/// The finalizer that holds an owner until no dependent names it.
pub const ORPHAN: &str = "orphan";

#[derive(Clone, Copy)]
pub struct Removal {
    /// A finalizer to add.
    pub finalizer: Option<&'static str>,
    /// Whether the client gives no grace period.
    pub force: bool,
    pub now: Time,
}

/// The object with its `deletionTimestamp`, or `None` if it can go at once.
pub fn after_delete<R: Served>(entry: &Entry, removal: Removal) -> Result<Option<Bytes>, Unreadable> {
    let mut stays = R::DELETE_ONLY_MARKS;
    let marked = records::edit(&entry.key, &entry.value, |object: &mut R| {
        // A later delete can change its mind about the dependents.
        let finalizers = &mut object.metadata_mut().finalizers;
        if let Some(finalizer) = removal.finalizer.filter(|wanted| !finalizers.iter().any(|it| it == wanted))
        {
            finalizers.retain(|it| it != FOREGROUND && it != ORPHAN);
            finalizers.push(finalizer.into());
        }
        stays |= !finalizers.is_empty();
        object.metadata_mut().deletion_timestamp.get_or_insert(removal.now);
        object.set_server_fields(Some(object.clone()));
        if removal.force {
            object.stop_by_force();
        }
    })?;
    Ok(stays.then_some(marked))
}
