//! Puts obstacles into words.

use crds::{Chain, DISK, Link, MEMORY, Quantity, Reason, Resources, Runtime};

use super::EXAMPLES;
use crate::{
    fit::{Demand, Obstacle},
    state::{Member, Promise},
};

pub fn chain(obstacle: Obstacle, message: String) -> Chain {
    let (general, specific) = obstacle.reasons();
    Chain::from(Link::new(specific, message)).under(general, "")
}

pub fn about_group(demand: &Demand, obstacle: Obstacle, members: &[Member]) -> String {
    match obstacle {
        Obstacle::NotReady => match members {
            [only] => only.agent.readiness().1,
            _ => "not connected, silent or unhealthy".into(),
        },
        Obstacle::Cordoned => match members {
            [only] => cordoned(*only),
            _ => "cordoned or being drained".into(),
        },
        Obstacle::Dedicated => match members {
            [only] => dedicated(*only),
            _ => "dedicated to other namespaces".into(),
        },
        Obstacle::RuntimeMissing if demand.runtime == Runtime::Process => "cannot run processes".into(),
        Obstacle::RuntimeMissing => {
            match members.iter().find(|it| !it.agent.object.status.container_problem.is_empty()) {
                Some(one) => format!(
                    "{} cannot run containers: {}",
                    one.name, one.agent.object.status.container_problem
                ),
                None => "cannot run containers".into(),
            }
        }
        Obstacle::Unsupported(lack) => lack.to_string(),
        Obstacle::Suspected => "this run's tasks keep failing there, and do not elsewhere".into(),
        Obstacle::PortTaken(0) => "has no port left to choose".into(),
        Obstacle::PortTaken(port) => format!("needs port {port}, which another task holds or is about to"),
        Obstacle::ValueMismatch(index) => format!("needs {}", demand.constraints[index]),
        Obstacle::LimitReached(index) => format!("{} is reached", demand.constraints[index]),
        Obstacle::Short(name) => {
            let most = members.iter().map(|member| demand.available(*member, name)).max().unwrap_or(0);
            let kept = members.iter().find_map(|member| kept(demand, *member, name)).unwrap_or_default();
            format!("{}, most free is {}{kept}", needs(demand, obstacle, name), rounded(name, most))
        }
    }
}

pub fn promised(promise: &Promise) -> String {
    let names: Vec<_> = promise.agents.keys().take(EXAMPLES).map(String::as_str).collect();
    let more = promise.agents.len() - names.len();
    let more = if more > 0 { format!(" and {more} more") } else { String::new() };
    let how = if promise.chosen_at.is_some() { "kept" } else { "made" };
    format!("room is being {how} for it on {}{more}", names.join(", "))
}

pub fn cordoned(member: Member) -> String {
    let state = if member.agent.object.spec.drain { "being drained" } else { "cordoned" };
    format!("{state}; `muster uncordon {}` ends that", member.name)
}

fn dedicated(member: Member) -> String {
    format!("dedicated to namespace {}", member.agent.object.spec.dedicated.as_deref().unwrap_or_default())
}

/// Says for whom room is kept, if that makes a difference.
fn kept(demand: &Demand, member: Member, resource: &str) -> Option<String> {
    let promises =
        demand.promises_on(member).filter(|_| demand.available(member, resource) < member.free(resource));
    let (first, _) = promises.min_by_key(|(promise, _)| promise.number)?;
    Some(format!(
        ", after what is kept for {}",
        job_as_seen_from(demand.namespace, &first.namespace, &first.job)
    ))
}

/// What is said about a Job is read with its namespace's tokens, so it names no other namespace's Jobs.
pub fn job_as_seen_from(readers: &str, namespace: &str, name: &str) -> String {
    if readers == namespace {
        format!("job/{name} in namespace {namespace}")
    } else {
        "a Job of another namespace".into()
    }
}

pub fn about_agent(demand: &Demand, obstacle: Obstacle, member: Member) -> String {
    let label = |index: usize| {
        let key = &demand.constraints[index].key;
        member.labels().get(key).map_or_else(|| format!("no label {key}"), |value| format!("{key}={value}"))
    };
    match obstacle {
        Obstacle::NotReady
        | Obstacle::Cordoned
        | Obstacle::Dedicated
        | Obstacle::RuntimeMissing
        | Obstacle::Unsupported(_)
        | Obstacle::Suspected
        | Obstacle::PortTaken(_) => about_group(demand, obstacle, &[member]),
        Obstacle::ValueMismatch(index) => {
            format!("needs {}, has {}", demand.constraints[index], label(index))
        }
        Obstacle::LimitReached(index) => {
            format!("{} is reached at {}", demand.constraints[index], label(index))
        }
        Obstacle::Short(name) => {
            let (free, offer) =
                (rounded(name, demand.available(member, name)), rounded(name, member.agent.offer.get(name)));
            let kept = kept(demand, member, name).unwrap_or_default();
            format!("{}, {free} free of {offer}{kept}", needs(demand, obstacle, name))
        }
    }
}

fn needs(demand: &Demand, obstacle: Obstacle, name: &str) -> String {
    let amount = Resources::quantity(name, demand.wanted.get(name));
    match obstacle.reasons() {
        (_, Reason::Custom) => format!("needs {amount} {name}"),
        _ => format!("needs {amount}"),
    }
}

/// What is left of `8Gi` after `512M` has no short exact form.
fn rounded(name: &str, units: u64) -> Quantity {
    const MI: u64 = 1 << 20;
    let exact = Resources::quantity(name, units);
    let unwieldy = [MEMORY, DISK].contains(&name) && units > MI && exact.to_string().len() > 6;
    if unwieldy { Resources::quantity(name, units / MI * MI) } else { exact }
}
