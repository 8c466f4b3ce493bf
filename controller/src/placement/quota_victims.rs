//! Which of a namespace's own tasks have to go for a higher priority to fit in its Quotas.

use std::cmp::Reverse;

use records::keys;

use super::{eviction::Candidate, fit::Demand, quota};
use crate::{
    amounts::Amounts,
    index::{Fleet, TaskEntry},
};

pub struct Victims {
    /// How many instances the Quotas allow once these are gone.
    pub instances: u32,
    /// The indexes of the candidates. None of them could be spared.
    pub chosen: Vec<usize>,
}

/// `leaving` is what the namespace's tasks hold that are being stopped. The search ends at `most` candidates.
pub fn choose(
    demand: &Demand,
    fleet: &Fleet,
    candidates: &[Candidate],
    leaving: &Amounts,
    wanted: u32,
    most: usize,
) -> Victims {
    let is_own = |candidate: &Candidate| {
        candidate.tasks.iter().any(|(key, _)| keys::namespace_of(key) == demand.namespace)
    };
    let mut gone = leaving.clone();
    let mut left = Vec::new();
    for (index, candidate) in candidates.iter().enumerate().filter(|(_, candidate)| is_own(candidate)) {
        let held = held_by(candidate.tasks.iter().map(|(_, task)| *task));
        if candidate.is_leaving {
            gone.add(&held);
        } else {
            left.push((index, held));
        }
    }
    // The lowest priority goes first, then single tasks before gangs, then the newest, which loses least.
    left.sort_by_key(|(index, _)| {
        let Candidate { priority, tasks, .. } = &candidates[*index];
        (*priority, tasks.len(), Reverse(tasks.first().map(|(_, task)| task.placed_at)))
    });

    let mut chosen = Vec::new();
    while let Some(headroom) = quota::headroom(demand, fleet, &gone)
        && headroom.instances < wanted.into()
        && (chosen.len() < most || headroom.instances == 0)
        && let Some(resource) = headroom.preemptible_resource()
        && let Some(position) = left.iter().position(|(_, held)| held.get(resource) > 0)
    {
        let (index, held) = left.remove(position);
        gone.add(&held);
        chosen.push((index, held));
    }

    let instances = quota::allows(demand, fleet, &gone).min(wanted);
    let needed = chosen.into_iter().rev().filter(|(_, held)| {
        gone.subtract(held);
        let is_needed = quota::allows(demand, fleet, &gone) < instances;
        if is_needed {
            gone.add(held);
        }
        is_needed
    });
    Victims { instances, chosen: needed.map(|(index, _)| index).collect() }
}

pub fn held_by<'a>(tasks: impl Iterator<Item = &'a TaskEntry>) -> Amounts {
    let mut held = Amounts::default();
    tasks.for_each(|task| held.add(&task.held));
    held
}
