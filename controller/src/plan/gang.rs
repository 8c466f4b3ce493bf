//! Gangs: all members are placed or none, and they end as one attempt.
//!
//! A gang may span several plans. Its agents hear of it only once the last of them has stored its
//! [`Peers`], and one that cannot be completed is stopped, so no gang waits while it holds anything.

use crds::{Ending, Fault, JobSpec, Reason, Stop, Task, TaskStatus};
use records::{Peers, keys};
use store::Key;

use super::{count, draft::Room, new_task::TASK_BYTES, place::Placed, visit::Visit};
use crate::{
    amounts::Amounts,
    fit::Demand,
    quota,
    sketch::{self, Site},
    state::{Gang, Run, Setback, Stage, StoredJob, TaskEntry, Tries},
};

/// A gang of up to this many waits for a plan that it fits in whole.
const ONE_PLAN: usize = 500;

impl Gang {
    /// Takes in a member's ending. Doing so twice changes nothing.
    pub(super) fn note(&mut self, key: &Key, task: &TaskEntry, is_service: bool) {
        let is_done = task.state == crds::TaskState::Succeeded;
        if !self.is_under_way()
            || (task.run, task.attempt) != (self.run, self.attempt)
            || (is_done && !is_service)
        {
            return;
        }
        self.stage = Stage::Broken;
        if !is_done {
            self.add_unsuccessful(task.instance);
        }
        let Some(setback) = task.decode(key).map(Setback::from) else { return };
        let weight =
            |it: &Setback| (blame(&it.status), std::cmp::Reverse((it.status.finished_at, it.instance)));
        if self.culprit.as_ref().is_none_or(|known| weight(&setback) > weight(known)) {
            self.culprit = Some(setback.into());
        }
    }
}

/// Members crash when they lose a peer, so a loss or an eviction explains a gang's end better than a crash.
fn blame(status: &TaskStatus) -> u8 {
    match status.fault {
        _ if status.ending() == Some(Ending::GangBroken) => 0,
        None => 1,
        Some(Fault::Workload) => 2,
        Some(Fault::Infrastructure) => 3,
        Some(_) => 4,
    }
}

impl Visit<'_> {
    /// Breaks an attempt that cannot go on, and settles one whose members have all ended.
    pub fn review_gang(&mut self, spec: &JobSpec, run: &mut Run) {
        let Some(mut gang) = run.gang.take() else { return };
        let tasks = &self.entry.tasks;
        let is_interrupted = gang.stage == Stage::Forming
            && (gang.run != run.number || tasks.live_instances().len() < gang.placed.into());
        let has_members = !tasks.live_instances().is_empty();
        if is_interrupted || (gang.is_under_way() && has_members && gang.size != spec.instances) {
            gang.stage = Stage::Broken;
        }
        if !has_members && tasks.uncounted.is_empty() {
            match gang.stage {
                Stage::Released => gang.stage = Stage::Succeeded,
                Stage::Broken => self.settle_broken(spec, &mut gang, run),
                _ => {}
            }
        }
        if gang.stage == Stage::Succeeded && gang.size < spec.instances {
            gang.stage = Stage::Idle;
        }
        run.gang = Some(gang);
    }

    fn settle_broken(&self, spec: &JobSpec, gang: &mut Gang, run: &mut Run) {
        let (unsuccessful, culprit) = (gang.take_unsuccessful(), gang.culprit.take());
        gang.stage = Stage::Idle;
        // An attempt that this run took over from an earlier one costs nothing.
        if let Some(culprit) = culprit.filter(|_| gang.run == run.number) {
            let counts = count::Counts { unsuccessful, successes: 0 };
            gang.tries = count::charge(&culprit, gang.tries.clone(), counts, spec, run, self.now);
        }
    }

    /// Once one member has ended badly or is being stopped, stops the others.
    pub fn stop_rest_of_gang(&mut self, gang: &mut Gang) {
        if gang.stage == Stage::Forming && self.entry.tasks.has_stopping() {
            gang.stage = Stage::Broken;
        }
        let is_any_staying = self.entry.tasks.census().any(|(_, census)| census.staying > 0);
        let Some(stop) = self.why_broken(gang).filter(|_| is_any_staying) else { return };
        let staying = self.entry.tasks.live().filter(|(_, task)| !task.stopping).map(|(key, _)| key.clone());
        // That is one more than a plan has room for, so the visit is cut short if any are left.
        for key in staying.take(store::Txn::MAX_CHECKS).collect::<Vec<_>>() {
            if !self.ask_to_stop(&key, stop.clone()) {
                return;
            }
        }
    }

    fn why_broken(&self, gang: &Gang) -> Option<Stop> {
        let ended =
            gang.culprit.as_ref().and_then(|it| Some((it.instance, it.status.reasons.last()?.clone())));
        let ended = ended.map(|(instance, link)| (instance, Stop::new(link.reason, link.message)));
        let stopping = || {
            let (key, task) = self.entry.tasks.stopping().next()?;
            Some((task.instance, task.decode(key)?.spec.stop?))
        };
        let message = match ended.or_else(stopping).filter(|_| gang.is_under_way()) {
            Some((_, stop))
                if matches!(stop.reason, Reason::Preempted | Reason::Drained | Reason::GangBroken) =>
            {
                return Some(stop);
            }
            Some((instance, Stop { reason, .. })) => {
                format!("instance {instance} of the gang ended with {reason}")
            }
            None if gang.stage == Stage::Broken => "the gang has to be placed anew".into(),
            None => return None,
        };
        Some(Stop::new(Reason::GangBroken, message))
    }

    /// Places the members that the attempt still lacks, which at first is all of them.
    pub fn form_gang(&mut self, job: &StoredJob, number: u32, gang: &mut Gang, lacking: u32) -> Placed {
        let Some(agents) = self.seat(job, lacking, &gang.tries) else {
            return Placed { lacks_room: true, ..Placed::default() };
        };
        if gang.stage != Stage::Forming {
            let members = agents.len().min(ONE_PLAN).min(self.draft.limits.writes / 4);
            if !self.claim(Room { checks: 0, writes: members + 2, bytes: members * 1024 + 2 * TASK_BYTES }) {
                return Placed::default();
            }
            gang.begin(number, job.object.spec.instances);
        }
        let (mut task, before) = (self.blank_task(job, number), gang.placed);
        for agent in agents {
            let is_last = gang.placed + 1 == gang.size;
            let release = if is_last { Room::put(Peers::bytes_for(gang.size)) } else { Room::default() };
            if !self.claim(Room::put(TASK_BYTES).and(release)) {
                break;
            }
            self.create_task(&mut task, job, gang.placed, gang.attempt, agent);
            gang.placed += 1;
        }
        if gang.placed == gang.size {
            self.release(job, gang);
        }
        Placed { count: gang.placed - before, ..Placed::default() }
    }

    /// An agent's index for each of these members, or `None` unless all fit.
    fn seat(&self, job: &StoredJob, members: u32, tries: &Tries) -> Option<Vec<usize>> {
        let demand = Demand::new(job, self.entry, self.fleet);
        if quota::allows(&demand, self.fleet, &Amounts::default()) < members {
            return None;
        }
        let within = |most: &dyn Fn(&str) -> u32| {
            let open = self.fleet.members().filter(|member| most(member.name) > 0 && demand.fits(*member));
            let mut sites = sketch::sites(open, Site::now);
            let fits =
                |demand: &Demand, site: &Site| site.planned < most(site.name()) && demand.fits(site.member());
            let chosen = sketch::deal(&mut sites, &mut demand.clone(), members, fits);
            let agents: Vec<_> =
                chosen.iter().filter_map(|site| self.fleet.index_of(sites[*site].name())).collect();
            (agents.len() == members as usize).then_some(agents)
        };
        // Dealing in turn can miss a seating under several MaxPerValue limits that the promise has found.
        let promised = || {
            let agents = &self.entry.promise()?.agents;
            within(&|name| agents.get(name).copied().unwrap_or(0))
        };
        let untried = |name: &str| if tries.aversion_to(name).is_some() { 0 } else { members };
        let elsewhere = (tries.attempt > 0).then(|| within(&untried)).flatten();
        elsewhere.or_else(|| within(&|_| members)).or_else(promised)
    }

    fn release(&mut self, job: &StoredJob, gang: &mut Gang) {
        let port_name = job.task().ports.first().map(|port| &port.name);
        let member = |Task { spec, .. }: Task| {
            let address = &self.fleet.member(&spec.agent)?.agent.object.status.address;
            Some((address.as_str(), port_name.and_then(|name| spec.ports.get(name).copied())))
        };
        let members = self.entry.tasks.live().filter_map(|(key, task)| task.decode(key)).filter_map(member);
        let peers = Peers::new(gang.run, gang.attempt, members);
        self.draft.txn.put(keys::peers(&self.entry.turn.uid), records::encode(&peers));
        (self.entry.has_peers, gang.stage) = (true, Stage::Released);
    }
}
