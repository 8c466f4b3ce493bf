//! Holds a run to one image. Only agents reach registries, so the first digest that one reports wins.

use crds::{ImageName, Task};
use records::{Unreadable, keys};
use store::{Store, Txn};

pub fn pinned(store: &Store, task: &Task) -> Result<Option<String>, Unreadable> {
    let entry = store.get(&keys::image(records::owner_uid(task), task.spec.run));
    entry.map(|entry| records::read(&entry.key, &entry.value)).transpose()
}

/// The write that gives the Task's run this digest, unless the run has one.
pub fn pinning(store: &Store, task_key: &str, digest: &str) -> Txn {
    let mut txn = Txn::default();
    if let Some(task) = store.get(task_key).and_then(|it| records::decode::<Task>(task_key, &it.value))
        && let job = records::owner_uid(&task)
        && let image_key = keys::image(job, task.spec.run)
        // The controller deletes the template and the digest together.
        && let Some(template) = store.get(&keys::template(job, task.spec.run))
        && store.get(&image_key).is_none()
        && ImageName::is_digest(digest)
    {
        txn.check(template.key, Some(template.version)).check(image_key.clone(), None);
        txn.put(image_key, records::encode(&digest));
    }
    txn
}
