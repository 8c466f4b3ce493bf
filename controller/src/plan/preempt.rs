//! Preemption: stops the fewest and lowest tasks that let waiting instances start.

use std::collections::BTreeSet;

use crds::{Reason, Stop};
use records::keys;

use super::{
    quota_victims::{self, Victims},
    visit::Visit,
};
use crate::{
    amounts::Amounts,
    clearing::{self, Clearing, Goal, Unit},
    explain::job_as_seen_from,
    fit::Demand,
    quota,
    state::{Fleet, Jobs, Stage, StoredJob, Subject, TaskEntry},
};

/// About as many Tasks as one plan can stop.
const UNITS_PER_VISIT: usize = 48;

impl Visit<'_> {
    /// Returns whether room is on its way for any of these instances. It is promised to the Job, so that
    /// the evicted tasks cannot come back to it.
    pub fn preempt(&mut self, job: &StoredJob, demand: &Demand, instances: u32) -> bool {
        let (spec, before) = (&job.object.spec, self.entry.promise());
        let leaving = quota::may_preempt(demand, self.fleet).then(|| self.leaving_from(job.namespace()));
        if leaving.is_none() && quota::allows(demand, self.fleet, &Amounts::default()) < job.together() {
            return false;
        }
        let mut units = preemptible(self.others, self.set_aside, self.fleet, spec.priority);
        if units.is_empty() && before.is_none() {
            return false;
        }
        let goal = Goal { instances, whole: spec.gang, before, stay: false, most_units: UNITS_PER_VISIT };
        let Some(found) = clear(demand, self.fleet, &mut units, leaving.as_ref(), goal) else { return false };
        // The rest of a gang follows its first member.
        let first_task = |unit: &Unit| unit.tasks.first().map(|(key, _)| (unit.job.clone(), (*key).clone()));
        let victims: Vec<_> = found.victims.iter().filter_map(|unit| first_task(&units[*unit])).collect();

        // A plan writes each key once.
        self.cut_short |= victims.iter().any(|(uid, _)| self.draft.written.contains(uid));
        if self.cut_short || !self.keep_room(Some(self.promise(job, demand, found.agents, None))) {
            return true;
        }
        for (uid, key) in victims {
            let Some(victim) = self.others.get_mut(&uid) else { continue };
            let who = job_as_seen_from(keys::namespace_of(&key), job.namespace(), &job.object.metadata.name);
            let message = format!("{who} needed the room, at priority {}", spec.priority);
            let stop = Some(Stop::new(Reason::Preempted, message));
            if !self.draft.edit_task(&key, &mut victim.tasks, self.fleet, |task| task.spec.stop = stop) {
                self.cut_short = true;
                break;
            }
            tracing::debug!(task = &*key, by = &*job.key, "preempted");
            self.agenda.touch(&victim.turn);
            self.draft.written.insert(uid);
        }
        self.cut_short |= found.is_partial;
        true
    }

    /// What a namespace's tasks hold that have been asked to stop.
    fn leaving_from(&self, namespace: &str) -> Amounts {
        let others = self.fleet.busy.iter().filter_map(|(_, uid)| self.others.get(uid));
        let stopping = others.flat_map(|entry| entry.tasks.stopping()).chain(self.entry.tasks.stopping());
        let own = stopping.filter(|(key, _)| keys::namespace_of(key) == namespace);
        quota_victims::held_by(own.map(|(_, task)| task))
    }
}

/// Makes room within the Quotas, and then on the agents. With no `leaving`, nothing goes for a Quota.
fn clear(
    demand: &Demand,
    fleet: &Fleet,
    units: &mut [Unit],
    leaving: Option<&Amounts>,
    mut goal: Goal,
) -> Option<Clearing> {
    let most = if goal.whole { usize::MAX } else { goal.most_units };
    let mut is_partial = false;
    loop {
        let within = match leaving {
            Some(leaving) => quota_victims::choose(demand, fleet, units, leaving, goal.instances, most),
            None => {
                Victims { instances: quota::allows(demand, fleet, &Amounts::default()), units: Vec::new() }
            }
        };
        if goal.whole && within.instances < goal.instances {
            return None;
        }
        is_partial |= within.units.len() >= most;
        goal.instances = goal.instances.min(within.instances);
        let mut found = without(units, &within.units, |units| clearing::find(demand, fleet, units, &goal))?;
        let planned = found.agents.values().sum();
        found.is_partial |= is_partial;
        if planned == goal.instances || within.units.is_empty() {
            let fewer = leaving.filter(|_| !within.units.is_empty() && !found.victims.is_empty()).and_then(
                |leaving| {
                    without(units, &found.victims, |units| reconsider(demand, fleet, units, leaving, &goal))
                },
            );
            match fewer.filter(|fewer| fewer.victims.len() < within.units.len()) {
                Some(fewer) => {
                    found.agents = fewer.agents;
                    found.victims.extend(fewer.victims);
                }
                None => found.victims.extend(within.units),
            }
            return Some(found);
        }
        // The agents have room for fewer, so fewer have to go for the Quotas.
        (goal.instances, is_partial) = (planned, found.is_partial);
    }
}

/// Those that go for an agent's room may give back some of a Quota too. With them doomed, this finds who still has
/// to go for the Quotas, unless the agents would then need more.
fn reconsider(
    demand: &Demand,
    fleet: &Fleet,
    units: &mut [Unit],
    leaving: &Amounts,
    goal: &Goal,
) -> Option<Clearing> {
    let within = quota_victims::choose(demand, fleet, units, leaving, goal.instances, usize::MAX);
    let found = without(units, &within.units, |units| clearing::find(demand, fleet, units, goal))?;
    let planned = within.instances.min(found.agents.values().sum());
    (planned == goal.instances && found.victims.is_empty())
        .then_some(Clearing { victims: within.units, ..found })
}

/// Searches as if these units, none of which is doomed, were.
fn without<T>(units: &mut [Unit], gone: &[usize], search: impl FnOnce(&mut [Unit]) -> T) -> T {
    gone.iter().for_each(|unit| units[*unit].doomed = true);
    let found = search(units);
    gone.iter().for_each(|unit| units[*unit].doomed = false);
    found
}

/// The tasks that may be stopped for this priority, and those that their own Job's visit is about to stop.
fn preemptible<'a>(
    jobs: &'a Jobs,
    set_aside: &BTreeSet<Subject>,
    fleet: &'a Fleet,
    own: i32,
) -> Vec<Unit<'a>> {
    let mut units = Vec::new();
    for (priority, uid) in fleet.busy.iter().take_while(|(priority, _)| *priority <= own) {
        if *priority == own && units.is_empty() {
            break;
        }
        let Some(entry) = jobs.get(uid).filter(|_| !set_aside.contains(&Subject::Job(uid.clone()))) else {
            continue;
        };
        let spec = entry
            .job
            .as_ref()
            .filter(|job| job.object.metadata.deletion_timestamp.is_none())
            .map(|job| &job.object.spec);
        let may_go = *priority < own && spec.is_some_and(|spec| spec.preemptible);
        let gang = entry.run.as_ref().and_then(|run| run.gang.as_ref());
        let is_broken = gang.is_some_and(|gang| gang.stage == Stage::Broken || entry.tasks.has_stopping());
        let kept = spec.filter(|spec| !spec.suspend && !is_broken).map_or(0, |spec| spec.instances);
        if !may_go && entry.tasks.live_instances().max() < Some(kept) {
            continue;
        }
        let unit = |tasks: Vec<(_, &'a TaskEntry)>| {
            let doomed = tasks.iter().any(|(_, task)| task.instance >= kept);
            (may_go || doomed).then_some(Unit { job: uid, priority: *priority, tasks, doomed })
        };
        let staying = entry.tasks.live().filter(|(_, task)| !task.stopping);
        match gang {
            Some(_) => units.extend(unit(staying.collect())),
            None => units.extend(staying.filter_map(|task| unit(vec![task]))),
        }
    }
    units
}
