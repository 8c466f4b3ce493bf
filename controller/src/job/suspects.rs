//! Keeps a run off the agents that it suspects, unless that leaves it with nowhere to go.

use std::{cmp::Reverse, collections::BTreeSet, sync::Arc};

use crds::Suspect;

use super::suspicion::{self, Survivors};
use crate::{
    index::{Fleet, JobEntry, JobTasks, StoredJob},
    placement::fit::Demand,
    stored::{Evidence, Progress, Run},
};

/// In a Job's status.
const MAX_LISTED: usize = 16;

pub fn find(run: &Run, progress: &Progress, tasks: &JobTasks) -> Arc<BTreeSet<String>> {
    let survivors = Survivors {
        succeeded: progress.succeeded.len(),
        live: tasks.live_counts_of(run.number).live,
        live_on: |agent: &str| tasks.live_on(agent),
    };
    suspicion::suspects(&run.evidence, survivors).into()
}

/// For a run that has an instance to start.
pub fn lapse_if_stranded(job: &StoredJob, entry: &mut JobEntry, evidence: &mut Evidence, fleet: &Fleet) {
    // A Batch run's live tasks will leave their room to it. A Service's never do.
    let will_have_room = job.shape().runs_to_completion() && !entry.tasks.live_instances().is_empty();
    if entry.suspects.is_empty() || will_have_room {
        return;
    }
    if Demand::new(job, entry, fleet).capacity(fleet) < job.shape().together().into() {
        std::mem::take(&mut entry.suspects).iter().for_each(|agent| evidence.end_streak(agent));
    }
}

/// Those with the most failures first.
pub fn listed(suspects: &BTreeSet<String>, evidence: &Evidence) -> Vec<Suspect> {
    let streaks = evidence.streaks.iter().filter(|(agent, _)| suspects.contains(*agent));
    let mut streaks: Vec<_> = streaks.collect();
    streaks.sort_by_key(|(_, streak)| Reverse(streak.length));
    let listed = streaks.into_iter().take(MAX_LISTED).map(|(agent, streak)| {
        let mut suspect = Suspect::default();
        suspect.agent.clone_from(agent);
        suspect.failures = streak.length;
        suspect.reasons = streak.cause.chain(&streak.message);
        suspect
    });
    listed.collect()
}
