//! Times each new Job until its first Task is stored, which is the latency that its author sees.

use std::{collections::HashMap, convert::Infallible, time::Instant};

use crds::{Failures, Phase};
use prometheus_client::metrics::histogram::Histogram;
use records::partial::{self, JobProgress};
use store::{Change, Key, Store};

use crate::kinds::{InStore, JOB};

pub async fn follow(store: &Store, latencies: &Histogram) -> Infallible {
    let prefix = JOB.prefix(None);
    loop {
        // After a gap in the history, no time is known.
        let mut feed = store.follow(&prefix, store.version());
        let mut created = HashMap::new();
        while let Ok(changes) = feed.drain() {
            for start in changes.into_iter().filter_map(|change| placed(&mut created, change)) {
                latencies.observe(start.elapsed().as_secs_f64());
            }
            feed.moved().await;
        }
    }
}

/// When the Job was created, if this change is its first placement.
fn placed(created: &mut HashMap<Key, Instant>, Change { key, before, after, .. }: Change) -> Option<Instant> {
    let start = if before.is_none() { Instant::now() } else { created.remove(&key)? };
    let status: JobProgress = partial::status(&key, &after?)?;
    if status.running > 0 || status.succeeded > 0 || status.failures != Failures::default() {
        return Some(start);
    }
    if status.phase == Phase::Pending {
        created.insert(key, start);
    }
    None
}
