//! When a run begins, and when it is over.

use crds::{Chain, JobSpec, Link, Reason, Restart, TaskTemplate, Time};
use jiff::Timestamp;
use records::keys;
use uuid::Uuid;

use super::{status::Tally, visit::Visit};
use crate::state::{Gang, Rollout, Run, StoredJob, Tries, Verdict};

impl Visit<'_> {
    /// The run that the spec calls for, which is a new one after certain changes, and what it waits for.
    pub fn current_run(&mut self, job: &mut StoredJob, may_begin: bool) -> (Run, Option<Verdict>) {
        let mut run = self.entry.run.clone().unwrap_or_default();
        self.forget_times_ahead(&job.object.spec, &mut run);
        let mut blocker = if may_begin { self.follow_spec(job, &mut run) } else { None };
        job.hold_over(self.entry.templates.get(&run.number).filter(|_| run.is_held_over()));
        if !run.cleared && run.halt.is_none() {
            blocker = self.check_dependencies(job);
            run.cleared = blocker.is_none() && !job.object.spec.after.is_empty() && !job.object.spec.suspend;
        }
        (run, blocker)
    }

    /// A Service stays with its run until the next could start, and this returns what that waits for.
    fn follow_spec(&mut self, job: &StoredJob, run: &mut Run) -> Option<Verdict> {
        let spec = &job.object.spec;
        let constraints = Uuid::new_v5(&Uuid::nil(), &records::encode(&spec.constraints));
        if std::mem::replace(&mut run.constraints, constraints) != constraints {
            run.constraints_changed = true;
            // Moving a Service's instances is a rollout too, and can stall.
            run.rollout.iter_mut().for_each(|rollout| (rollout.ready, rollout.gained_at) = (0, None));
        }

        let is_same_sort = run.mode == spec.mode && run.gang.is_some() == spec.gang;
        let restart = match self.entry.templates.get(&run.number).filter(|_| is_same_sort) {
            Some(template) => Restart::for_template(template, &spec.task).max(for_token(spec, run)),
            None => Restart::Everything,
        };
        let rolls = is_same_sort && run.rollout.is_some();
        let blocker = (rolls && run.cleared && restart != Restart::No)
            .then(|| {
                self.check_dependencies(job).or_else(|| Some(self.missing_input(job, &spec.task)?.into()))
            })
            .flatten();
        let was_held_over = run.is_held_over();
        run.rollout.iter_mut().for_each(|rollout| rollout.held_over = blocker.is_some());
        if blocker.is_some() {
            return blocker;
        }
        if was_held_over {
            self.entry.tasks.mark_live_unexamined();
        }
        if restart != Restart::No {
            *run = next_run(spec, run, rolls || restart == Restart::Unfinished);
            self.draft.txn.put(keys::template(&self.entry.turn.uid, run.number), records::encode(&spec.task));
            self.entry.templates.insert(run.number, spec.task.clone());
            tracing::debug!(job = &*job.key, run = run.number, "a run begins");
        }
        run.token = spec.rerun.as_ref().map(|rerun| rerun.token.clone()).or(run.token.take());
        None
    }
}

/// With `takes_over`, what has succeeded or is running counts for the new run too.
fn next_run(spec: &JobSpec, last: &Run, takes_over: bool) -> Run {
    let number = last.number + 1;
    let renewed = match &last.rollout {
        Some(rollout) if takes_over && for_token(spec, last) != Restart::Everything => rollout.renewed,
        _ => number,
    };
    let gang = last.gang.clone().filter(|_| takes_over).unwrap_or_default();
    Run {
        number,
        first: if takes_over { last.first } else { number },
        mode: spec.mode,
        token: last.token.clone(),
        constraints: last.constraints,
        constraints_changed: last.constraints_changed,
        cleared: takes_over && last.cleared,
        gang: spec.gang.then(|| Gang { tries: Tries::default(), ..gang }),
        rollout: spec.is_service().then(|| Rollout { renewed, ..Rollout::default() }),
        ..Run::default()
    }
}

pub fn is_same_task(old: &TaskTemplate, new: &TaskTemplate) -> bool {
    old == new || Restart::for_template(old, new) == Restart::No
}

fn for_token(spec: &JobSpec, run: &Run) -> Restart {
    Restart::for_token(run.token.as_deref(), spec.rerun.as_ref())
}

/// When the run has to be over, if it is under way.
pub fn deadline(spec: &JobSpec, run: &Run) -> Option<Timestamp> {
    let started = run.started_at.filter(|_| run.finished_at.is_none())?;
    started.0.checked_add(spec.deadline.as_ref()?.get()).ok()
}

/// Starts, suspends, finishes or reopens the run. Returns whether it has just been halted.
pub fn keep_time(
    spec: &JobSpec,
    run: &mut Run,
    tally: &Tally,
    blocker: Option<&Verdict>,
    now: Timestamp,
) -> bool {
    if run.halt.is_some() {
        return false;
    }
    let stamp = Time::whole_milliseconds(now);
    let is_over = match blocker {
        Some(blocker) => blocker.is_failed_dependency() && !spec.suspend && !run.is_held_over(),
        None => tally.is_final(spec),
    };
    if is_over {
        run.started_at.get_or_insert(stamp);
        run.finished_at.get_or_insert(stamp);
        return false;
    }
    // More instances, or a dependency that runs again, reopen a finished run. The deadline starts over.
    if run.finished_at.take().is_some() || spec.suspend {
        run.started_at = None;
    }
    if !spec.suspend {
        run.started_at.get_or_insert(stamp);
    }

    if spec.max_failed_instances.is_some_and(|most| tally.failed.len() > most.into()) {
        run.halt = Some(run.failure.clone().map(|(_, verdict)| verdict).unwrap_or_default());
    } else if let Some(allowed) = &spec.deadline
        && deadline(spec, run).is_some_and(|at| at <= now)
    {
        let left = tally.unfinished.len();
        let message = format!("{left} of {} instances were not done after {allowed}", spec.instances);
        run.halt =
            Some(Verdict { reasons: Chain::from(Link::new(Reason::DeadlineExceeded, message)), fault: None });
    }
    run.finished_at = run.halt.is_some().then_some(stamp);
    run.halt.is_some()
}
