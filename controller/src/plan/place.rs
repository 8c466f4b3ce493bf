//! Starts each instance that may start and fits.

use crds::{Chain, Link, Quota, Reason, Resource, TaskTemplate};
use records::keys;
use roaring::RoaringBitmap;

use super::{
    draft::Room,
    new_task::TASK_BYTES,
    search::{Found, Search},
    status::{Tally, Wait, Waiting},
    suspects,
    visit::Visit,
};
use crate::{
    amounts::Amounts,
    fit::Demand,
    quota,
    state::{Need, Progress, Run, Stage, StoredJob},
};

#[derive(Default)]
pub struct Placed {
    pub count: u32,
    /// Whether the agents or a Quota stopped it, and not the size of the plan or another Job's turn.
    pub lacks_room: bool,
    /// The instances that wait for an agent on which they have not failed.
    pub deferred: Waiting,
}

impl Visit<'_> {
    /// Returns what the instances that are left are waiting for.
    pub fn start_instances(
        &mut self,
        job: &StoredJob,
        run: &mut Run,
        progress: &Progress,
        tally: &Tally,
        is_blocked: bool,
    ) -> Wait {
        let spec = &job.object.spec;
        let is_stopped =
            spec.suspend || run.halt.is_some() || job.object.metadata.deletion_timestamp.is_some();
        let may_start = !is_stopped && (!is_blocked || run.is_held_over());
        let (ready, backing_off) =
            if may_start { self.ready_instances(run, progress, tally) } else { Default::default() };
        let mut wait = Wait { backing_off, ..Wait::default() };
        self.wake_at(backing_off.soonest);

        let live = self.entry.tasks.live_instances().len();
        let slots = spec.parallelism.map_or(u64::MAX, |most| u64::from(most).saturating_sub(live));
        let wanted = ready.len().min(slots) as u32;
        // Until every ending is counted, an instance that looks ready may have succeeded.
        if self.cut_short || (wanted > 0 && self.allowance.is_nothing()) {
            self.agenda.touch(&self.entry.turn);
            return Wait { is_undecided: wanted > 0, ..wait };
        }
        wait.cause = (wanted > 0)
            .then(|| {
                let missing = self.unreadable_quota(job).or_else(|| self.missing_input(job, job.task()));
                missing.or_else(|| self.outstanding_lease(spec))
            })
            .flatten();
        if wanted > 0 && wait.cause.is_none() {
            suspects::lapse_if_stranded(job, self.entry, &mut run.evidence, self.fleet);
        }
        let placed = match &mut run.gang {
            _ if wanted == 0 || wait.cause.is_some() => Placed::default(),
            Some(gang) => self.form_gang(job, run.number, gang, wanted),
            None => self.place(job, run.number, progress, &ready, wanted),
        };
        if placed.count > 0 {
            (run.cleared, run.waiting_since) = (true, None);
        }

        if let Some(gang) = run.gang.as_mut().filter(|gang| gang.stage == Stage::Forming) {
            if self.cut_short {
                self.agenda.forming = Some(self.entry.turn.clone());
            } else {
                gang.stage = Stage::Broken;
                self.agenda.touch(&self.entry.turn);
            }
            wait.is_undecided = true;
        } else if placed.lacks_room {
            self.face_shortage(job, run, wanted - placed.count, &mut wait);
        } else if placed.count < wanted && placed.deferred.instances > 0 {
            wait.deferred = placed.deferred;
            run.waiting_since = None;
            self.keep_room(None);
            self.wake_at(placed.deferred.soonest);
            self.agenda.wait_for(&self.entry.turn, Need::Room);
        } else if placed.count < wanted && wait.cause.is_none() {
            self.agenda.touch(&self.entry.turn);
            wait.is_undecided = true;
        } else {
            run.waiting_since = None;
            self.keep_room(None);
        }
        wait
    }

    /// The instances that could start, and those that back off.
    fn ready_instances(&self, run: &Run, progress: &Progress, tally: &Tally) -> (RoaringBitmap, Waiting) {
        // An instance waits for its last attempt to be gone, even one of an earlier run.
        let live = self.entry.tasks.live_instances();
        let mut ready = &tally.unfinished - live;
        let mut backing_off = Waiting::default();
        if let Some(gang) = &run.gang {
            let retry_at =
                gang.tries.retry_at.map(|at| at.0).filter(|at| *at > self.now && !ready.is_empty());
            if retry_at.is_some() {
                backing_off = Waiting { soonest: retry_at, instances: ready.len() as u32 };
            }
            let may_begin = gang.stage == Stage::Idle && live.is_empty() && retry_at.is_none();
            if !may_begin && gang.stage != Stage::Forming {
                ready.clear();
            }
        }
        for (at, _) in
            progress.backing_off(run.number, self.now).filter(|(_, instance)| ready.remove(*instance))
        {
            backing_off.add(at);
        }
        (ready, backing_off)
    }

    /// A limit that cannot be read is not the absence of one.
    fn unreadable_quota(&self, job: &StoredJob) -> Option<Chain> {
        let unreadable =
            self.reader.unreadable_beneath(keys::prefix(Quota::PLURAL, Some(job.namespace()))).next()?;
        Some(Link::new(Reason::Unreadable, unreadable.to_string()).into())
    }

    pub fn missing_input(&mut self, job: &StoredJob, template: &TaskTemplate) -> Option<Chain> {
        let mut named = template.references().map(|it| keys::input(it.kind, Some(job.namespace()), it.name));
        if let Some(unreadable) = named.find_map(|key| self.reader.unreadable(&key)) {
            return Some(Link::new(Reason::Unreadable, unreadable.to_string()).into());
        }
        let (key, reference) = self.inputs.missing(job.namespace(), template)?;
        self.agenda.wait_for_key(&self.entry.turn, key);
        let message = format!("{reference} does not exist in namespace {}; create it", job.namespace());
        Some(Link::new(Reason::MissingReference, message).into())
    }

    fn place(
        &mut self,
        job: &StoredJob,
        run: u32,
        progress: &Progress,
        ready: &RoaringBitmap,
        wanted: u32,
    ) -> Placed {
        let mut demand = Demand::new(job, self.entry, self.fleet);
        let within_quota = quota::allows(&demand, self.fleet, &Amounts::default());
        let allowed = self.allowance.instances(&demand, self.fleet, wanted.min(within_quota));
        let mut search = Search::new(self.fleet);
        let mut task = self.blank_task(job, run);
        let mut placed = Placed::default();
        for instance in ready {
            if placed.count == wanted {
                break;
            }
            let tries = progress.tries_in(run, instance);
            let found = match placed.count < within_quota {
                true => search.next(self.fleet, &demand, tries, self.now),
                false => Found::Nothing,
            };
            let agent = match found {
                Found::Agent(agent) => agent,
                Found::Nothing => return Placed { lacks_room: true, ..placed },
                Found::WaitUntil(until) => {
                    placed.deferred.add(until);
                    continue;
                }
            };
            if placed.count == allowed || !self.claim(Room::put(TASK_BYTES)) {
                return Placed { deferred: Waiting::default(), ..placed };
            }
            self.fleet.member_at(agent).into_iter().for_each(|member| demand.record(member, 1));
            self.create_task(&mut task, job, instance, tries.map_or(1, |tries| tries.attempt + 1), agent);
            placed.count += 1;
        }
        placed
    }
}
