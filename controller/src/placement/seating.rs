//! Finds an agent for every member of a gang, or for none.

use super::{
    fit::Demand,
    quota,
    sketch::{self, Sketch},
};
use crate::{
    amounts::Amounts,
    index::Fleet,
    stored::{Attempts, Reservation},
};

/// An agent's index for each of this many members, or `None` unless all fit.
pub fn seat(
    demand: &Demand,
    members: u32,
    attempts: &Attempts,
    reservation: Option<&Reservation>,
    fleet: &Fleet,
) -> Option<Vec<usize>> {
    if quota::allows(demand, fleet, &Amounts::default()) < members {
        return None;
    }
    let on_untried_agents = || {
        let most = |agent: &str| if attempts.aversion_to(agent).is_some() { 0 } else { members };
        deal(demand, members, fleet, most)
    };
    let anywhere = || deal(demand, members, fleet, |_| members);
    // Under several MaxPerValue limits, dealing in turn can miss a seating that the reservation has found.
    let as_reserved = || {
        let agents = &reservation?.agents;
        deal(demand, members, fleet, |agent| agents.get(agent).copied().unwrap_or(0))
    };
    let is_retry = attempts.attempt > 0;
    is_retry.then(on_untried_agents).flatten().or_else(anywhere).or_else(as_reserved)
}

/// `most` says how many members an agent may get.
fn deal(demand: &Demand, members: u32, fleet: &Fleet, most: impl Fn(&str) -> u32) -> Option<Vec<usize>> {
    let open = fleet.agents().filter(|agent| most(agent.name) > 0 && demand.fits(*agent));
    let mut sketches = sketch::sketches(open, Sketch::now);
    let fits = |demand: &Demand, it: &Sketch| it.planned < most(it.name()) && demand.fits(it.agent());
    let chosen = sketch::deal(&mut sketches, &mut demand.clone(), members, fits);
    let agents: Vec<_> = chosen.iter().filter_map(|index| fleet.index_of(sketches[*index].name())).collect();
    (agents.len() == members as usize).then_some(agents)
}
