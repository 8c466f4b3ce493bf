//! How many more instances a namespace's Quotas allow.

use crds::{Quota, Resources};
use protocol::explanation::Outlook;

use super::fit::Demand;
use crate::{
    amounts::Amounts,
    index::{Account, Fleet},
};

/// The limit that allows the fewest.
pub struct Headroom<'a> {
    pub instances: u64,
    quota: &'a Quota,
    limit: Limit<'a>,
}

enum Limit<'a> {
    Priority(i32),
    Hard { resource: &'a str, hard: u64, left: u64, reserved: bool },
}

/// `None` if nothing limits the Job. `gone` is taken to have been given back.
pub fn headroom<'a>(demand: &Demand, fleet: &'a Fleet, gone: &Amounts) -> Option<Headroom<'a>> {
    let account = fleet.accounts.get(demand.namespace).filter(|account| !account.quotas.is_empty())?;
    let reserved = account.reserved(demand.rank);
    let hard = limits(account).filter_map(|(quota, resource, hard)| {
        let used = account.used.get(resource).saturating_sub(gone.get(resource));
        let left = hard.saturating_sub(used).saturating_sub(reserved.get(resource));
        let limit = Limit::Hard { resource, hard, left, reserved: reserved.get(resource) > 0 };
        Some((
            hard / demand.wanted.get(resource).max(1),
            Headroom { instances: left.checked_div(demand.wanted.get(resource))?, quota, limit },
        ))
    });
    let too_high = account.quotas.values().find_map(|quota| {
        let most = quota.object.spec.max_priority.filter(|most| demand.rank.priority() > *most)?;
        Some(Headroom { instances: 0, quota: &quota.object, limit: Limit::Priority(most) })
    });
    too_high.or_else(|| hard.min_by_key(|(ever, now)| (now.instances, *ever)).map(|(_, now)| now))
}

/// How many more instances may start, once `gone` has been given back.
pub fn allows(demand: &Demand, fleet: &Fleet, gone: &Amounts) -> u32 {
    headroom(demand, fleet, gone).and_then(|it| it.instances.try_into().ok()).unwrap_or(u32::MAX)
}

fn limits(account: &Account) -> impl Iterator<Item = (&Quota, &str, u64)> {
    let quotas = account.quotas.values().map(|quota| &*quota.object);
    quotas.flat_map(|quota| quota.spec.hard.units().map(move |(resource, hard)| (quota, resource, hard)))
}

/// Whether this many instances can start together.
pub fn outlook(demand: &Demand, fleet: &Fleet, together: u32) -> Outlook {
    let Some((now, account)) =
        headroom(demand, fleet, &Amounts::default()).zip(fleet.accounts.get(demand.namespace))
    else {
        return Outlook::Fits;
    };
    let wanted = demand.wanted.times(together);
    if matches!(now.limit, Limit::Priority(_))
        || limits(account).any(|(_, name, hard)| wanted.get(name) > hard)
    {
        Outlook::Never
    } else if now.instances < together.into() {
        Outlook::NotNow
    } else {
        Outlook::Fits
    }
}

/// Whether any Quota of the Job's namespace lets a higher priority preempt within it.
pub fn may_preempt(demand: &Demand, fleet: &Fleet) -> bool {
    let account = fleet.accounts.get(demand.namespace);
    account.is_some_and(|account| account.quotas.values().any(|quota| quota.object.spec.preempt))
}

impl Headroom<'_> {
    /// What is short, if the Quota lets tasks be stopped for it.
    pub fn preemptible_resource(&self) -> Option<&str> {
        match self.limit {
            Limit::Hard { resource, .. } if self.quota.spec.preempt => Some(resource),
            _ => None,
        }
    }

    /// Why this many instances cannot start together.
    pub fn in_words(&self, demand: &Demand, together: u32) -> String {
        let name = &self.quota.metadata.name;
        match self.limit {
            Limit::Priority(most) => {
                format!("priority {} is above the {most} that quota/{name} allows", demand.rank.priority())
            }
            Limit::Hard { resource, hard, left, reserved } => {
                let wanted = demand.wanted.times(together).get(resource);
                let [wanted, hard, left] =
                    [wanted, hard, left].map(|units| Resources::quantity(resource, units));
                let who = if together > 1 { "the gang" } else { "an instance" };
                let kept = if reserved { ", after what is kept for another Job" } else { "" };
                format!(
                    "{who} needs {wanted} of {resource}, and quota/{name} has {left} of {hard} left{kept}"
                )
            }
        }
    }
}
