//! Agents as they would be with some tasks gone and some added, for the fit function to judge.

use std::sync::LazyLock;

use crate::{
    claims::Usage,
    fit::{Demand, Obstacle},
    state::{Fleet, Member},
};

static NOTHING: LazyLock<Usage> = LazyLock::new(Usage::default);

#[derive(Clone)]
pub struct Site<'a> {
    real: Member<'a>,
    pub used: Usage,
    /// The instances that have been added.
    pub planned: u32,
}

impl<'a> Site<'a> {
    pub fn now(member: Member<'a>) -> Self {
        Self { real: member, used: member.used.clone(), planned: 0 }
    }

    /// Once the Tasks that are being stopped are gone.
    pub fn later(member: Member<'a>) -> Self {
        let mut site = Self::now(Member { leaving: &NOTHING, ..member });
        site.used.subtract(&member.leaving.amounts, member.leaving.claims.keys());
        site
    }

    fn idle(member: Member<'a>) -> Self {
        Self::now(Member { used: &NOTHING, leaving: &NOTHING, promises: &[], ..member })
    }

    pub fn name(&self) -> &'a str {
        self.real.name
    }

    pub fn member(&self) -> Member<'_> {
        Member { used: &self.used, ..self.real }
    }

    pub fn add_instance(&mut self, demand: &mut Demand) {
        self.used.add(demand.wanted, &demand.claims());
        self.planned += 1;
        demand.record(self.real, 1);
    }

    /// Whether it has the room for the instances that were added.
    pub fn bears_its_instances(&self, demand: &Demand) -> bool {
        let mut but_one = self.clone();
        but_one.used.subtract(demand.wanted, &demand.claims());
        self.planned == 0 || demand.shortages(but_one.member()).next().is_none()
    }
}

/// In order of name, so that the outcome does not depend on the order in which agents were heard of.
pub fn sites<'a>(
    members: impl Iterator<Item = Member<'a>>,
    sketch: fn(Member<'a>) -> Site<'a>,
) -> Vec<Site<'a>> {
    let mut sites: Vec<_> = members.map(sketch).collect();
    sites.sort_unstable_by_key(Site::name);
    sites
}

/// Deals up to this many instances out over the sites in turn, and returns the site of each.
pub fn deal(
    sites: &mut [Site],
    demand: &mut Demand,
    instances: u32,
    fits: impl Fn(&Demand, &Site) -> bool,
) -> Vec<usize> {
    let (mut chosen, mut open) = (Vec::new(), (0..sites.len()).collect::<Vec<_>>());
    while !open.is_empty() {
        open.retain(|&index| {
            let takes_one = chosen.len() < instances as usize && fits(demand, &sites[index]);
            if takes_one {
                sites[index].add_instance(demand);
                chosen.push(index);
            }
            takes_one
        });
    }
    chosen
}

fn would_fit(demand: &Demand, site: &Site) -> bool {
    demand
        .obstacles(site.member())
        .all(|obstacle| matches!(obstacle, Obstacle::NotReady | Obstacle::Cordoned | Obstacle::Suspected))
}

/// Whether an instance would fit if the agent were there and idle.
pub fn fits_when_idle(demand: &Demand, member: Member) -> bool {
    would_fit(&demand.alone(), &Site::idle(member))
}

/// Whether other tasks are all that can be in the way.
pub fn fits_once_free(demand: &Demand, member: Member) -> bool {
    demand.fits(Site::idle(member).member())
}

/// How many instances, up to this many, would fit if every agent were there and idle.
pub fn room_when_idle(demand: &Demand, fleet: &Fleet, instances: u32) -> u32 {
    deal(&mut sites(fleet.members(), Site::idle), &mut demand.alone(), instances, would_fit).len() as u32
}
