//! Which of a namespace's own tasks have to go for a higher priority to fit in its Quotas.

use std::cmp::Reverse;

use records::keys;

use crate::{
    amounts::Amounts,
    clearing::Unit,
    fit::Demand,
    quota,
    state::{Fleet, TaskEntry},
};

pub struct Victims {
    /// How many instances the Quotas allow once these are gone.
    pub instances: u32,
    /// The indexes of the units. None of them could be spared.
    pub units: Vec<usize>,
}

/// `leaving` is what the namespace's tasks hold that are being stopped. The search ends at `most` units.
pub fn choose(
    demand: &Demand,
    fleet: &Fleet,
    units: &[Unit],
    leaving: &Amounts,
    wanted: u32,
    most: usize,
) -> Victims {
    let is_own = |unit: &Unit| unit.tasks.iter().any(|(key, _)| keys::namespace_of(key) == demand.namespace);
    let mut gone = leaving.clone();
    let mut candidates = Vec::new();
    for (index, unit) in units.iter().enumerate().filter(|(_, unit)| is_own(unit)) {
        let held = held_by(unit.tasks.iter().map(|(_, task)| *task));
        if unit.doomed {
            gone.add(&held);
        } else {
            candidates.push((index, held));
        }
    }
    // The lowest priority goes first, then single tasks before gangs, then the newest, which loses least.
    candidates.sort_by_key(|(index, _)| {
        let Unit { priority, tasks, .. } = &units[*index];
        (*priority, tasks.len(), Reverse(tasks.first().map(|(_, task)| task.placed_at)))
    });

    let mut chosen = Vec::new();
    while let Some(headroom) = quota::headroom(demand, fleet, &gone)
        && headroom.instances < wanted.into()
        && (chosen.len() < most || headroom.instances == 0)
        && let Some(resource) = headroom.preemptible_resource()
        && let Some(position) = candidates.iter().position(|(_, held)| held.get(resource) > 0)
    {
        let (index, held) = candidates.remove(position);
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
    Victims { instances, units: needed.map(|(index, _)| index).collect() }
}

pub fn held_by<'a>(tasks: impl Iterator<Item = &'a TaskEntry>) -> Amounts {
    let mut held = Amounts::default();
    tasks.for_each(|task| held.add(&task.held));
    held
}
