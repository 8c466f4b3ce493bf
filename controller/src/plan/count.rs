//! Counts each ending into its instance's progress, once.

use crds::{Fault, JobSpec, Reason, TaskState, Time};
use jiff::Timestamp;
use store::Key;

use super::{draft::Room, refund, visit::Visit};
use crate::{
    retry::{self, Decision, Exhaustion, Spent},
    state::{AgentHash, Cause, Progress, Run, Setback, Tries, Verdict, message_of},
};

impl Visit<'_> {
    pub fn count_endings(&mut self, spec: &JobSpec, run: &mut Run, progress: &mut Progress) {
        while let Some((instance, key)) = self.entry.tasks.uncounted.first().cloned() {
            self.note_stray_lease(&key);
            if !self.count(&key, spec, run, progress) {
                self.cut_short = true;
                return;
            }
            self.entry.tasks.uncounted.remove(&(instance, key.clone()));
            self.draft.examined.push(key);
        }
    }

    /// Returns `false` for lack of room.
    fn count(&mut self, key: &Key, spec: &JobSpec, run: &mut Run, progress: &mut Progress) -> bool {
        let Some(task) = self.entry.tasks.get(key) else { return true };
        let deleted = task.deleted;
        if let Some(gang) = &mut run.gang {
            if gang.is_under_way() && task.run == run.number && task.has_started {
                run.evidence.note_start(&task.agent);
            }
            gang.note(key, task, spec.is_service());
        } else if task.run >= run.first && !progress.has_counted(task.instance, task.run, task.attempt) {
            if !self.reserve_shard(task.instance, progress) {
                return false;
            }
            self.count_instance(key, spec, run, progress);
        }
        !deleted || self.drop_task(key)
    }

    /// Sets room aside for a change to an instance's progress. Returns `false` if there is none.
    pub fn reserve_shard(&mut self, instance: u32, progress: &Progress) -> bool {
        let shard = Progress::shard_of(instance);
        let mut room = Room { bytes: Progress::TRIES_BYTES, ..Room::default() };
        if !self.changed_shards.contains(&shard) {
            room = room.and(Room::put(progress.shard_bytes(shard)));
        }
        let has_room = self.draft.reserve(room);
        self.changed_shards.extend(has_room.then_some(shard));
        has_room
    }

    fn count_instance(&self, key: &Key, spec: &JobSpec, run: &mut Run, progress: &mut Progress) {
        let Some(task) = self.entry.tasks.get(key) else { return };
        let has_succeeded = task.state == TaskState::Succeeded;
        let mut before = progress.tries_in(run.number, task.instance).cloned().unwrap_or_default();
        if task.run == run.number && task.has_started {
            if has_succeeded {
                run.evidence.end_streak(&task.agent);
            }
            run.evidence.note_start(&task.agent);
            if !before.refundable.is_empty() {
                refund::refund(&mut before, spec, run, self.now);
            }
        }
        if has_succeeded && !spec.is_service() {
            progress.succeed(task.instance);
        } else if let Some(setback) = task.decode(key).map(Setback::from) {
            let counts =
                Counts { unsuccessful: (!has_succeeded).into(), successes: progress.succeeded.len() };
            progress.record(task.instance, charge(&setback, before, counts, spec, run, self.now));
        }
    }
}

#[derive(Clone, Copy)]
pub struct Counts {
    /// The Tasks of a setback that did not succeed. Only a gang's can have several.
    pub unsuccessful: u32,
    /// The instances that have succeeded so far.
    pub successes: u64,
}

/// Decides what follows a setback.
pub fn charge(
    setback: &Setback,
    before: Tries,
    counts: Counts,
    spec: &JobSpec,
    run: &mut Run,
    now: Timestamp,
) -> Tries {
    let Setback { instance, agent, status, .. } = setback;
    let cause = Cause::of(status);
    let mut tries = Tries {
        run: setback.run,
        attempt: setback.attempt,
        spent: before.spent,
        avoid: (cause.ending.fault() == Some(Fault::Infrastructure)).then(|| agent.clone()),
        failed_on: before.failed_on,
        refundable: before.refundable,
        ..Tries::default()
    };
    // An attempt that this run took over from an earlier one ran with the old limits, and costs nothing.
    if setback.run != run.number {
        return tries;
    }
    let decision = retry::decide(spec, &mut tries.spent, cause.ending, status);
    let counted = tries.spent.counted - before.spent.counted;
    run.failures.counted += u64::from(counted);
    run.failures.uncounted += u64::from(counts.unsuccessful.saturating_sub(counted));
    tracing::debug!(instance, agent, ending = %cause.ending, ?decision, "an attempt did not finish its instance");

    let is_failure = cause.may_recur_on_agent() && tries.spent.ignored == before.spent.ignored;
    if spec.is_service() && retry::ran_stably(status) {
        run.evidence.end_streak(agent);
    } else if is_failure {
        run.evidence.note_failure(agent, cause, message_of(status), counts.successes);
        Tries::remember(&mut tries.failed_on, AgentHash::of(agent));
    }
    let is_by_rule = matches!(decision, Decision::Fail(Exhaustion::Rule(_)));
    if counted > 0 && !is_by_rule && refund::is_refundable(cause, &spec.task) {
        Tries::remember(&mut tries.refundable, AgentHash::of(agent));
    }

    let mut verdict = Verdict { reasons: status.reasons.clone(), fault: cause.ending.fault() };
    match decision {
        Decision::RetryAfter(wait) if wait.is_zero() && !is_failure => {}
        Decision::RetryAfter(wait) => {
            tries.retry_at = now.checked_add(wait).ok().map(Time::whole_milliseconds);
            run.setback = Some(verdict);
        }
        Decision::Fail(exhaustion) => {
            tries.failed = true;
            tries.cause = Some(cause);
            run.keep_example(cause, &status.reasons);
            let (reason, message) = in_words(exhaustion, *instance, tries.spent, spec);
            verdict.reasons = verdict.reasons.under(reason, message);
            if run.failure.as_ref().is_none_or(|(lowest, _)| instance < lowest) {
                run.failure = Some((*instance, verdict));
            }
        }
    }
    tries
}

/// After a refund, the instance that [`Run::failure`] names may no longer have failed.
pub fn review_failure(spec: &JobSpec, run: &mut Run, progress: &Progress) {
    let failed = progress.failed_in(run.number);
    let Some((_, refunded)) = run.failure.take_if(|(instance, _)| !failed.contains(*instance)) else {
        return;
    };
    run.failure = failed.min().map(|instance| {
        let verdict = progress.tries_in(run.number, instance).and_then(|tries| {
            let cause = tries.cause?;
            let exhaustion = retry::exhaustion(spec, tries.spent, cause).unwrap_or(Exhaustion::Retries);
            let (reason, message) = in_words(exhaustion, instance, tries.spent, spec);
            Some(Verdict {
                reasons: run.example_of(cause).under(reason, message),
                fault: cause.ending.fault(),
            })
        });
        (instance, verdict.unwrap_or(refunded))
    });
}

fn in_words(exhaustion: Exhaustion, instance: u32, spent: Spent, spec: &JobSpec) -> (Reason, String) {
    let times = |count: u32, allowed: Option<u32>| {
        format!("{count} time{} of {} allowed", if count == 1 { "" } else { "s" }, allowed.unwrap_or(count))
    };
    let who = if spec.gang {
        format!("the gang, through instance {instance},")
    } else {
        format!("instance {instance}")
    };
    match exhaustion {
        Exhaustion::Retries => {
            (Reason::RetriesExhausted, format!("{who} failed {}", times(spent.counted, spec.max_failures())))
        }
        Exhaustion::InfrastructureRetries => (
            Reason::InfrastructureRetriesExhausted,
            format!("{who} was lost {}", times(spent.infrastructure, spec.max_infrastructure_failures())),
        ),
        Exhaustion::Rule(rule) => (Reason::FailedByRule, format!("{who} matched retry.rules[{rule}]")),
    }
}
