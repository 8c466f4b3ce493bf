//! Gives back the attempts that ran nothing on one agent, once the run has started well on another.

use crds::{JobSpec, TaskTemplate, Time};
use jiff::Timestamp;
use roaring::RoaringBitmap;

use super::{count, visit::Visit};
use crate::{
    retry,
    state::{AgentHash, Cause, Evidence, JobTasks, Progress, Run, Tries},
};

/// Whether an ending that has been charged to the workload could turn out to be its agent's fault.
pub fn is_refundable(cause: Cause, task: &TaskTemplate) -> bool {
    cause.is_launch_failure() && !is_program_chosen_by_instance(task)
}

/// Then one instance's start says nothing about another's.
fn is_program_chosen_by_instance(task: &TaskTemplate) -> bool {
    let Some(program) = task.command.first().or(task.args.first()).filter(|word| word.contains("$(")) else {
        return false;
    };
    let values = task.env.iter().filter_map(|variable| variable.value.as_ref());
    values.chain([program]).any(|text| text.contains("$(MUSTER_INSTANCE)"))
}

/// Moves an instance's launch failures to the infrastructure's budget, which bounds how often that happens.
pub fn refund(tries: &mut Tries, spec: &JobSpec, run: &mut Run, now: Timestamp) {
    let started_on: Vec<_> = run.evidence.started_on.iter().map(|agent| AgentHash::of(agent)).collect();
    let is_due = |failed_on: &mut AgentHash| started_on.iter().any(|agent| agent != failed_on);
    for _ in tries.refundable.extract_if(.., is_due) {
        if spec.max_infrastructure_failures().is_none_or(|most| tries.spent.infrastructure + 1 < most) {
            tries.spent.counted = tries.spent.counted.saturating_sub(1);
            tries.spent.infrastructure += 1;
            run.failures.counted = run.failures.counted.saturating_sub(1);
            run.failures.uncounted += 1;
        }
    }
    if tries.cause.take_if(|cause| retry::exhaustion(spec, tries.spent, *cause).is_none()).is_some() {
        tries.failed = false;
        tries.retry_at = Some(Time::whole_milliseconds(now));
    }
}

fn note_live_starts(evidence: &mut Evidence, tasks: &JobTasks, run: u32) {
    if tasks.census_of(run).started == 0 {
        return;
    }
    for (_, task) in tasks.live().filter(|(_, task)| task.run == run && task.has_started) {
        if !evidence.wants_starts() {
            return;
        }
        evidence.note_start(&task.agent);
    }
}

impl Visit<'_> {
    /// Returns the instances whose refund could still come, and would then change the run's outcome.
    pub fn give_refunds(&mut self, spec: &JobSpec, run: &mut Run, progress: &mut Progress) -> RoaringBitmap {
        if run.halt.is_some() || !run.awaits_start(progress) {
            return RoaringBitmap::new();
        }
        note_live_starts(&mut run.evidence, &self.entry.tasks, run.number);
        if let Some(mut gang) = run.gang.take() {
            refund(&mut gang.tries, spec, run, self.now);
            run.failure.take_if(|_| !gang.tries.failed);
            run.gang = Some(gang);
            return RoaringBitmap::new();
        }
        if !run.evidence.started_on.is_empty() {
            self.refund_instances(spec, run, progress);
            count::review_failure(spec, run, progress);
        }

        let census = self.entry.tasks.census_of(run.number);
        let has_too_many = |most: u32| progress.failed_in(run.number).len() > most.into();
        let would_halt_early =
            census.started < census.live && spec.max_failed_instances.is_some_and(has_too_many);
        if self.cut_short || would_halt_early {
            progress.refundable_in(run.number)
        } else {
            RoaringBitmap::new()
        }
    }

    fn refund_instances(&mut self, spec: &JobSpec, run: &mut Run, progress: &mut Progress) {
        let only_start = run.evidence.started_on.first().filter(|_| run.evidence.wants_starts());
        let only_start = only_start.map(|agent| AgentHash::of(agent));
        let is_due = |tries: &&Tries| tries.refundable.iter().any(|agent| Some(*agent) != only_start);
        for instance in progress.refundable_in(run.number) {
            let Some(mut tries) = progress.tries_in(run.number, instance).filter(is_due).cloned() else {
                continue;
            };
            if !self.reserve_shard(instance, progress) {
                self.cut_short = true;
                return;
            }
            refund(&mut tries, spec, run, self.now);
            progress.record(instance, tries);
        }
    }
}
