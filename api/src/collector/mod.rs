//! Deletes what is due: objects whose owners are gone, Jobs past `ttlAfterFinished`, and the contents of
//! deleted namespaces. Each write names the version that it was decided on, so any number of servers may
//! do this at once.

mod expiry;
mod index;
mod namespaces;
mod steps;

use std::{
    collections::{BTreeSet, HashMap},
    convert::Infallible,
    time::{Duration, Instant},
};

use futures::{StreamExt, stream};
use jiff::Timestamp;
use serde_json::{Value, json};
use store::{Change, Expired, Key, Store, Txn};
use tokio::time::{sleep, timeout};

use self::{
    index::{Index, Object},
    steps::Step,
};
use crate::{
    error::{ApiError, Result},
    kinds::{self, InStore},
    objects::{
        delete::{self, CONCURRENT_DELETES, DeleteOptions, Preconditions},
        edit::Edit,
        options::Options,
        write::Writer,
    },
};

/// Between two looks at the store, so that a busy one costs little.
const PAUSE: Duration = Duration::from_millis(50);
const RETRY_PAUSE: Duration = Duration::from_secs(1);
/// Timers do not follow the wall clock, which may jump ahead, as after a machine has slept.
const LONGEST_WAIT: Duration = Duration::from_secs(300);

/// When to look at an object again, if it does not change first.
enum Revisit {
    Never,
    At(Instant),
    AfterAnyWrite,
}

pub async fn run(store: &Store) -> Infallible {
    loop {
        let Err(expired) = follow(store).await;
        tracing::debug!("the collector starts over: {expired}");
        sleep(PAUSE).await;
    }
}

async fn follow(store: &Store) -> Result<Infallible, Expired> {
    let mut feed = store.follow("", store.version());
    let mut index = Index::default();
    let mut due = BTreeSet::new();
    for kind in kinds::stored().filter(|kind| index::is_collected(kind)) {
        for entry in store.page(&kind.prefix(None), "", usize::MAX, feed.position())? {
            index.update(&entry.key, Some(&entry), &mut due);
        }
    }
    loop {
        index_changes(feed.drain()?, &mut index, &mut due);
        let now = Instant::now();
        due.extend(std::iter::from_fn(|| index.timers.pop_due(now)));
        let steps: Vec<_> = std::mem::take(&mut due)
            .iter()
            .filter_map(|key| index.get(key))
            .map(|object| carry_out(store, object, steps::next(store, &index, object, Timestamp::now(), now)))
            .collect();
        for (key, revisit) in
            stream::iter(steps).buffer_unordered(CONCURRENT_DELETES).collect::<Vec<_>>().await
        {
            match revisit {
                Revisit::Never => {}
                Revisit::At(time) => index.timers.set(key, time),
                Revisit::AfterAnyWrite => drop(due.insert(key)),
            }
        }
        sleep(PAUSE).await;
        let wait = index.timers.next_time().map(|at| at.saturating_duration_since(Instant::now()));
        drop(timeout(wait.unwrap_or(Duration::MAX), feed.moved()).await);
    }
}

fn index_changes(changes: Vec<Change>, index: &mut Index, due: &mut BTreeSet<Key>) {
    let mut latest = HashMap::new();
    for change in changes {
        if change.after.is_none() {
            due.extend(index.dependents(&change.key).map(|it| it.key.clone()));
        }
        if index::collected_kind(&change.key).is_some() {
            latest.insert(change.key.clone(), change.entry());
        }
    }
    latest.iter().for_each(|(key, entry)| index.update(key, entry.as_ref(), due));
}

async fn carry_out(store: &Store, object: &Object, step: Step) -> (Key, Revisit) {
    let revisit = perform(store, object, step).await.unwrap_or_else(|error| {
        tracing::debug!(key = &*object.key, "not collected yet: {error}");
        match error {
            // The change that got in first brings the object up again.
            ApiError::Conflict(..) | ApiError::NotFound(..) | ApiError::Forbidden(_) => Revisit::Never,
            _ => Revisit::At(Instant::now() + RETRY_PAUSE),
        }
    });
    (object.key.clone(), revisit)
}

async fn perform(store: &Store, object: &Object, step: Step) -> Result<Revisit> {
    let Object { metadata, version, .. } = object;
    match step {
        Step::Nothing => {}
        Step::WaitFor(left) => return Ok(Revisit::At(Instant::now() + left.min(LONGEST_WAIT))),
        Step::WaitForTasks => return Ok(Revisit::AfterAnyWrite),
        Step::Delete(policy) => {
            let preconditions =
                Some(Preconditions { uid: None, resource_version: Some(version.to_string()) });
            let options =
                DeleteOptions { preconditions, propagation_policy: Some(policy), ..Default::default() };
            delete::delete(store, object.scope(), &metadata.name, &options).await?;
        }
        Step::KeepOwners(owners) => set_metadata(store, object, "ownerReferences", json!(owners)).await?,
        Step::RemoveFinalizer(finalizer) => {
            let rest: Vec<_> = metadata.finalizers.iter().filter(|it| *it != finalizer).collect();
            set_metadata(store, object, "finalizers", json!(rest)).await?;
        }
        Step::EmptyNamespace => {
            if !namespaces::empty(store, &metadata.name, *version).await? {
                return Ok(Revisit::AfterAnyWrite);
            }
            if metadata.finalizers.is_empty() {
                let mut txn = Txn::default();
                txn.check(object.key.clone(), Some(*version)).delete(object.key.clone());
                store.commit(txn).await?;
            }
        }
    }
    Ok(Revisit::Never)
}

async fn set_metadata(store: &Store, object: &Object, field: &str, value: Value) -> Result<()> {
    let patch = json!({"metadata": {"resourceVersion": object.version.to_string(), field: value}});
    let options = &Options::default();
    let manager = "muster-collector";
    let writer = Writer { store, scope: object.scope(), options, manager, subresource: None, caller: None };
    writer.update(&object.metadata.name, Edit::Merge(patch)).await.map(drop)
}
