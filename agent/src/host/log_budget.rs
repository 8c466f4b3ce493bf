//! Which finished tasks' output has to go, so that the rest fits on the disk. It does no I/O.

use std::collections::{BTreeMap, HashMap};

use crds::Time;
use uuid::Uuid;

pub struct LogBudget {
    budget: u64,
    total: u64,
    oldest_first: BTreeMap<(Time, Uuid), u64>,
    ended_at: HashMap<Uuid, Time>,
}

impl LogBudget {
    pub fn new(budget: u64) -> Self {
        Self { budget, total: 0, oldest_first: BTreeMap::new(), ended_at: HashMap::new() }
    }

    /// Returns the tasks whose output is to be dropped.
    pub fn add(&mut self, task: Uuid, ended_at: Time, bytes: u64) -> Vec<Uuid> {
        if bytes > 0 {
            self.total += bytes;
            self.oldest_first.insert((ended_at, task), bytes);
            self.ended_at.insert(task, ended_at);
        }
        let mut dropped = Vec::new();
        while let Some(&(_, oldest)) = self.oldest_first.keys().next().filter(|_| self.total > self.budget) {
            self.remove(oldest);
            dropped.push(oldest);
        }
        dropped
    }

    pub fn remove(&mut self, task: Uuid) {
        self.total -=
            self.ended_at.remove(&task).and_then(|at| self.oldest_first.remove(&(at, task))).unwrap_or(0);
    }
}
