//! Gives back the attempts that ran nothing on one agent, once the run has started well on another.

use std::time::Duration;

use crds::{Fault, JobSpec, Time};
use jiff::Timestamp;
use roaring::RoaringBitmap;

use super::{charge, open_run::OpenRun, retry};
use crate::{
    index::JobTasks,
    stored::{AgentHash, Attempts, Cause, Evidence, Run, Verdict},
    writes::{Full, Writes},
};

/// Moves an instance's launch failures to the infrastructure's budget, which bounds how often that happens.
pub fn refund(attempts: &mut Attempts, spec: &JobSpec, run: &mut Run, now: Timestamp) {
    let started_on: Vec<_> = run.evidence.started_on.iter().map(|agent| AgentHash::of(agent)).collect();
    let is_due = |failed_on: &mut AgentHash| started_on.iter().any(|agent| agent != failed_on);
    for _ in attempts.refundable.extract_if(.., is_due) {
        if spec.max_infrastructure_failures().is_none_or(|most| attempts.spent.infrastructure + 1 < most) {
            attempts.spent.counted = attempts.spent.counted.saturating_sub(1);
            attempts.spent.infrastructure += 1;
            run.failures.counted = run.failures.counted.saturating_sub(1);
            run.failures.uncounted += 1;
        }
    }
    let is_revived = |cause: &mut Cause| retry::exhaustion(spec, attempts.spent, *cause).is_none();
    let Some(cause) = attempts.cause.take_if(is_revived) else { return };
    attempts.failed = false;
    // As after a loss, only the first retry comes at once.
    let mut wait = Duration::ZERO;
    if attempts.spent.infrastructure > 1 {
        wait = retry::back_off(&spec.retry, &mut attempts.spent);
        run.backoff_cause =
            Some(Verdict { reasons: run.example_of(cause), fault: Some(Fault::Infrastructure) });
    }
    attempts.retry_at = now.checked_add(wait).ok().map(Time::whole_milliseconds);
}

fn note_live_starts(evidence: &mut Evidence, tasks: &JobTasks, run: u32) {
    if tasks.live_counts_of(run).started == 0 {
        return;
    }
    for (_, task) in tasks.live().filter(|(_, task)| task.run == run && task.has_started) {
        if !evidence.wants_starts() {
            return;
        }
        evidence.note_start(&task.agent);
    }
}

/// Gives every refund that the starts so far call for.
pub fn give(
    spec: &JobSpec,
    open: &mut OpenRun,
    tasks: &JobTasks,
    writes: &mut Writes,
    now: Timestamp,
) -> Result<(), Full> {
    let run = &mut open.run;
    if run.halt.is_some() || !run.awaits_start(&open.progress) {
        return Ok(());
    }
    note_live_starts(&mut run.evidence, tasks, run.number);
    if let Some(mut gang) = run.gang.take() {
        refund(&mut gang.attempts, spec, run, now);
        run.failure.take_if(|_| !gang.attempts.failed);
        run.gang = Some(gang);
        return Ok(());
    }
    if run.evidence.started_on.is_empty() {
        return Ok(());
    }
    let fits = refund_instances(spec, open, writes, now);
    charge::review_failure(spec, &mut open.run, &open.progress);
    fits
}

fn refund_instances(
    spec: &JobSpec,
    open: &mut OpenRun,
    writes: &mut Writes,
    now: Timestamp,
) -> Result<(), Full> {
    let evidence = &open.run.evidence;
    let only_start =
        evidence.started_on.first().filter(|_| evidence.wants_starts()).map(|it| AgentHash::of(it));
    let is_due = |attempts: &&Attempts| attempts.refundable.iter().any(|agent| Some(*agent) != only_start);
    for instance in open.progress.refundable_in(open.run.number) {
        if let Some(mut attempts) =
            open.progress.attempts_in(open.run.number, instance).filter(is_due).cloned()
        {
            open.prepare_change(instance, writes)?;
            refund(&mut attempts, spec, &mut open.run, now);
            open.progress.record(instance, attempts);
        }
    }
    Ok(())
}

/// The failed instances whose refund could still come, and would then change the run's outcome.
/// `is_incomplete` says that the plan could not take every ending and refund.
pub fn undecided(
    spec: &JobSpec,
    OpenRun { run, progress, .. }: &OpenRun,
    tasks: &JobTasks,
    is_incomplete: bool,
) -> RoaringBitmap {
    if run.halt.is_some() || !progress.has_refundable_in(run.number) {
        return RoaringBitmap::new();
    }
    let counts = tasks.live_counts_of(run.number);
    let has_too_many = |most: u32| progress.failed_in(run.number).len() > most.into();
    let would_halt_early =
        counts.started < counts.live && spec.max_failed_instances.is_some_and(has_too_many);
    if is_incomplete || would_halt_early { progress.refundable_in(run.number) } else { RoaringBitmap::new() }
}
