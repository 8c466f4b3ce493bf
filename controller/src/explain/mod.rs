//! Ranks and groups the fit function's answers, to say why a Job has no room.

mod inquiries;
mod wording;

use std::collections::BTreeSet;

use crds::{Chain, Link, Reason, VetoGroup};
use protocol::explanation::Outlook;

use self::wording::{about_group, chain};
pub use self::wording::{job_as_seen_from, promised};
use crate::{
    fit::{Demand, Obstacle},
    sketch::{self, Site},
    state::{Fleet, Member},
};

const EXAMPLES: usize = 3;
/// With more groups than this, those with the same reason are merged, to keep status small.
const MAX_GROUPS: usize = 16;

/// How far an agent is from fitting. Less is closer.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Distance {
    outlook: Outlook,
    mismatches: u32,
    unavailable: bool,
    limits_reached: u32,
    /// Summed over the resources, in thousandths of what is wanted.
    shortfall: u64,
}

struct Assessed<'a> {
    member: Member<'a>,
    veto: Option<Obstacle<'a>>,
    distance: Distance,
}

/// Every agent, closest to fitting first.
fn assess<'a>(demand: &Demand<'a>, members: impl Iterator<Item = Member<'a>>) -> Vec<Assessed<'a>> {
    let assess = |member| Assessed {
        member,
        veto: demand.obstacles(member).next(),
        distance: distance(demand, member),
    };
    let mut all: Vec<_> = members.map(assess).collect();
    all.sort_unstable_by_key(|it| (it.distance, it.member.name));
    all
}

fn distance(demand: &Demand, member: Member) -> Distance {
    let mut distance = Distance {
        outlook: Outlook::Fits,
        mismatches: 0,
        unavailable: false,
        limits_reached: 0,
        shortfall: 0,
    };
    for obstacle in demand.obstacles(member) {
        let lasting = match obstacle {
            Obstacle::NotReady | Obstacle::Cordoned | Obstacle::Suspected => {
                distance.unavailable = true;
                false
            }
            Obstacle::Dedicated | Obstacle::RuntimeMissing | Obstacle::Unsupported(_) => {
                distance.unavailable = true;
                true
            }
            Obstacle::ValueMismatch(_) => {
                distance.mismatches += 1;
                true
            }
            Obstacle::LimitReached(_) | Obstacle::PortTaken(_) => {
                distance.limits_reached += 1;
                false
            }
            Obstacle::Short(name) => {
                let wanted = demand.wanted.get(name);
                distance.shortfall +=
                    (u128::from(wanted - demand.available(member, name)) * 1000 / u128::from(wanted)) as u64;
                wanted > member.agent.offer.get(name)
            }
        };
        distance.outlook = distance.outlook.max(if lasting { Outlook::Never } else { Outlook::NotNow });
    }
    distance
}

/// Why a Job that has instances ready has no room for them.
pub struct NoRoom {
    pub reasons: Chain,
    pub vetoes: Vec<VetoGroup>,
    pub outlook: Outlook,
}

pub fn no_room(demand: &Demand, fleet: &Fleet) -> NoRoom {
    let assessed = assess(demand, fleet.members());
    let outlook = assessed.first().map_or(Outlook::Never, |closest| closest.distance.outlook);
    let verdict = match outlook {
        Outlook::Never => "fits on no agent, even an idle one",
        _ => "fits on no agent right now",
    };
    unschedulable(demand, &assessed, outlook, verdict)
}

/// The agents are judged with as many of the members in place as fit.
pub fn no_room_for_gang(demand: &Demand, fleet: &Fleet, members: u32) -> NoRoom {
    let GangSketch { demand, sites, room, outlook } = sketch_gang(demand, fleet, members);
    let verdict = match outlook {
        Outlook::Never => {
            format!("the gang needs room for {members}, which even idle agents lack; {room} fit")
        }
        _ => format!("the gang needs room for {members} at once, and {room} fit right now"),
    };
    unschedulable(&demand, &assess(&demand, sites.iter().map(Site::member)), outlook, &verdict)
}

struct GangSketch<'a> {
    demand: Demand<'a>,
    sites: Vec<Site<'a>>,
    room: u32,
    outlook: Outlook,
}

fn sketch_gang<'a>(demand: &Demand<'a>, fleet: &'a Fleet, members: u32) -> GangSketch<'a> {
    let (mut demand, mut sites) = (demand.clone(), sketch::sites(fleet.members(), Site::now));
    let room =
        sketch::deal(&mut sites, &mut demand, members, |demand, it| demand.fits(it.member())).len() as u32;
    let outlook = match room == members {
        true => Outlook::Fits,
        false if sketch::room_when_idle(&demand, fleet, members) == members => Outlook::NotNow,
        false => Outlook::Never,
    };
    GangSketch { demand, sites, room, outlook }
}

fn unschedulable(demand: &Demand, assessed: &[Assessed], outlook: Outlook, verdict: &str) -> NoRoom {
    let vetoes = group(demand, assessed);
    let reasons = match assessed.first().zip(vetoes.first()) {
        Some((closest, group)) => {
            let message = format!("{verdict}; the closest of {} is {}", assessed.len(), closest.member.name);
            group.reasons.clone().under(Reason::Unschedulable, message)
        }
        None => Chain::from(Link::new(Reason::NoAgents, "no agent has joined"))
            .under(Reason::Unschedulable, "there is nowhere to run"),
    };
    NoRoom { reasons, vetoes, outlook }
}

fn group(demand: &Demand, assessed: &[Assessed]) -> Vec<VetoGroup> {
    let vetoed = || assessed.iter().filter_map(|it| Some((it.veto?, it.member)));
    let detailed = vetoed().map(|(veto, _)| veto).collect::<BTreeSet<_>>().len() <= MAX_GROUPS;
    let mut groups: Vec<(Obstacle, Vec<Member>)> = Vec::new();
    for (veto, member) in vetoed() {
        let same = |other: Obstacle| if detailed { other == veto } else { other.reasons() == veto.reasons() };
        match groups.iter_mut().find(|(other, _)| same(*other)) {
            Some((_, members)) => members.push(member),
            None => groups.push((veto, vec![member])),
        }
    }
    let worded = groups.into_iter().map(|(veto, members)| {
        let examples = members.iter().take(EXAMPLES).map(|member| member.name.to_string()).collect();
        VetoGroup::new(chain(veto, about_group(demand, veto, &members)), members.len() as u32, examples)
    });
    worded.collect()
}
