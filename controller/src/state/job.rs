//! Everything that is stored under one Job's uid.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use crds::{AgentFeature, Job, TaskTemplate};
use store::{Entry, Key, Version};

use super::{Agenda, Fleet, JobTasks, Progress, Promise, Rank, Run, Turn, Uid, progress::Shard};
use crate::{amounts::Amounts, support};

pub struct StoredJob {
    pub key: Key,
    pub object: Box<Job>,
    pub version: Version,
    pub bytes: usize,
    /// What one instance reserves.
    pub wanted: Amounts,
    /// What an agent must support to run one.
    pub features: Vec<AgentFeature>,
    held_over: Option<Box<TaskTemplate>>,
}

impl StoredJob {
    pub fn new(entry: &Entry, job: Job) -> Self {
        let wanted = (&job.spec.task.reservation()).into();
        Self {
            key: entry.key.clone(),
            features: support::features_for(&job.spec.task),
            object: job.into(),
            version: entry.version,
            bytes: entry.value.len(),
            wanted,
            held_over: None,
        }
    }

    pub fn namespace(&self) -> &str {
        self.object.metadata.namespace.as_deref().unwrap_or_default()
    }

    /// How many instances have to start at once.
    pub fn together(&self) -> u32 {
        if self.object.spec.gang { self.object.spec.instances.max(1) } else { 1 }
    }

    /// What a new Task runs.
    pub fn task(&self) -> &TaskTemplate {
        self.held_over.as_deref().unwrap_or(&self.object.spec.task)
    }

    /// Makes new Tasks run an earlier template or, with `None`, the spec's.
    pub fn hold_over(&mut self, template: Option<&TaskTemplate>) {
        if self.held_over.as_deref() != template {
            self.held_over = template.cloned().map(Box::new);
            self.wanted = (&self.task().reservation()).into();
            self.features = support::features_for(self.task());
        }
    }
}

pub struct JobEntry {
    pub turn: Turn,
    /// `None` once the Job is deleted. The entry stays until its Tasks and records are gone too.
    pub job: Option<StoredJob>,
    pub run: Option<Run>,
    /// By run.
    pub templates: BTreeMap<u32, TaskTemplate>,
    /// By [`Run::first`]. All but the current run's are waiting to be deleted.
    pub progress: BTreeMap<u32, Progress>,
    pub has_peers: bool,
    promise: Option<Arc<Promise>>,
    pub tasks: JobTasks,
    /// The agents that the run keeps off, as of the last visit.
    pub suspects: Arc<BTreeSet<String>>,
    /// On the listening clock, the latest that a lease can have been granted to a task which is not live
    /// in the store and yet may be running.
    pub stray_lease: Option<Duration>,
}

impl JobEntry {
    pub fn new(uid: Uid) -> Self {
        Self {
            turn: Turn { uid: uid.clone(), ..Turn::default() },
            job: None,
            run: None,
            templates: BTreeMap::new(),
            progress: BTreeMap::new(),
            has_peers: false,
            promise: None,
            tasks: JobTasks::new(uid),
            suspects: Arc::default(),
            stray_lease: None,
        }
    }

    pub fn is_empty(&self) -> bool {
        let no_records = self.run.is_none() && self.templates.is_empty() && self.progress.is_empty();
        self.job.is_none() && no_records && !self.has_peers && self.promise.is_none() && self.tasks.is_empty()
    }

    /// Whether a Task's start could bring a refund.
    pub fn awaits_start(&self) -> bool {
        // A gang has no progress but what is in its run.
        let none = Progress::default();
        self.run.as_ref().is_some_and(|run| run.awaits_start(self.progress.get(&run.first).unwrap_or(&none)))
    }

    pub fn promise(&self) -> Option<&Promise> {
        self.promise.as_deref()
    }

    pub fn set_promise(&mut self, promise: Option<Promise>, fleet: &mut Fleet) {
        let old = std::mem::replace(&mut self.promise, promise.map(Arc::new));
        fleet.replace_promise(&self.turn.uid, old.as_ref(), self.promise.as_ref());
    }

    pub fn rank(&self) -> Rank {
        (self.turn.priority, self.promise().map_or(u64::MAX, |promise| promise.number))
    }

    pub(super) fn set_job(&mut self, job: Option<StoredJob>, agenda: &mut Agenda, fleet: &mut Fleet) {
        if let Some(new) = &job {
            let mut turn = Turn { priority: Reverse(new.object.spec.priority), ..self.turn.clone() };
            if self.job.is_none() {
                (turn.namespace, turn.arrival) = (new.namespace().into(), new.version);
                turn.created = new.object.metadata.creation_timestamp.unwrap_or_default().0;
            }
            if turn != self.turn {
                fleet.changed |= agenda.is_waiting(&self.turn);
                agenda.clear(&std::mem::replace(&mut self.turn, turn));
                self.cap_priority(fleet);
            }
        }
        let intent = |job: &Option<StoredJob>| {
            job.as_ref().map(|job| (job.object.metadata.generation, job.object.metadata.deletion_timestamp))
        };
        if intent(&self.job) != intent(&job) && !self.tasks.live_instances().is_empty() {
            self.tasks.mark_live_unexamined();
            // Its Tasks may have become ones that a waiting Job can preempt.
            fleet.changed = true;
        }
        // The record stays until the visit, but binds nobody who is visited first.
        if let Some(promise) = self.promise().filter(|_| job.is_none()) {
            self.set_promise(Some(Promise { agents: BTreeMap::new(), ..promise.clone() }), fleet);
        }
        self.job = job;
        agenda.touch(&self.turn);
    }

    pub(super) fn cap_priority(&mut self, fleet: &mut Fleet) {
        self.tasks.set_priority(fleet.accounts.capped(&self.turn.namespace, self.turn.priority.0), fleet);
    }

    pub(super) fn load_shard(&mut self, first_run: u32, index: u32, shard: Option<Shard>) {
        self.progress.entry(first_run).or_default().load(index, shard);
        self.progress.retain(|_, progress| !progress.shards.is_empty());
    }
}
