//! Holds a run to one image. Only agents reach registries, so the first digest that one reports wins.

use crds::{ImageName, Task};
use records::{Unreadable, keys};
use store::{Store, Txn};

use crate::{
    error::Result,
    transact::{Decision, transact},
};

pub fn pinned(store: &Store, task: &Task) -> Result<Option<String>, Unreadable> {
    let entry = store.get(&keys::image(records::owner_uid(task), task.spec.run));
    entry.map(|entry| records::read(&entry.key, &entry.value)).transpose()
}

pub async fn pin(store: &Store, task_key: &str, digest: &str) -> Result<()> {
    let attempt = || {
        let mut txn = Txn::default();
        if let Some(task) = store.get(task_key).and_then(|it| records::decode::<Task>(task_key, &it.value))
            && let (job, run) = (records::owner_uid(&task), task.spec.run)
            // The controller deletes the two records together.
            && let Some(template) = store.get(&keys::template(job, run))
            && store.get(&keys::image(job, run)).is_none()
            && ImageName::is_digest(digest)
        {
            txn.check(template.key, Some(template.version)).check(keys::image(job, run), None);
            txn.put(keys::image(job, run), records::encode(&digest));
        }
        Ok(Decision { txn, outcome: () })
    };
    transact(store, attempt).await.map(drop)
}
