//! `cordon`, `uncordon` and `drain`.

use std::{collections::BTreeMap, time::Duration};

use crds::Agent;
use http::Method;
use protocol::explanation::Load;
use serde_json::{Value, json};

use crate::{
    args::{Agents, Drain},
    client::Client,
    exit::Exit,
    kinds::{self, AGENT, Address},
    output::{self, counted},
    progress::{MAX_BARS, Progress},
};

const POLL: Duration = Duration::from_millis(200);
const LISTED_JOBS: usize = 5;

pub async fn cordon(client: &Client, args: Agents) -> anyhow::Result<()> {
    set(client, &args, json!({"unschedulable": true}), "cordoned").await.map(drop)
}

pub async fn uncordon(client: &Client, args: Agents) -> anyhow::Result<()> {
    let spec = json!({"unschedulable": null, "drain": null, "drainDeadline": null});
    set(client, &args, spec, "uncordoned").await.map(drop)
}

pub async fn drain(client: &Client, args: Drain) -> anyhow::Result<()> {
    let spec = json!({"drain": true, "drainDeadline": args.deadline});
    let addresses = set(client, &args.agents, spec, "is being drained").await?;
    if args.no_wait {
        return Ok(());
    }
    let may_draw = addresses.len() <= MAX_BARS;
    let all =
        futures::future::try_join_all(addresses.iter().map(|address| follow(client, address, may_draw)));
    match args.timeout.filter(|timeout| !timeout.get().is_zero()) {
        Some(timeout) => {
            tokio::time::timeout(timeout.get(), all).await.map_err(|_| Exit::TimedOut(timeout))?
        }
        None => all.await,
    }
    .map(drop)
}

/// Changes no agent unless all exist.
async fn set(client: &Client, agents: &Agents, spec: Value, outcome: &str) -> anyhow::Result<Vec<Address>> {
    let has_kind = agents.words.len() > 1 && ["agent", "agents"].contains(&&*agents.words[0]);
    let words: Vec<_> =
        ["agent".into()].into_iter().chain(agents.words.iter().skip(has_kind.into()).cloned()).collect();
    let addresses = kinds::parse_named(&words, client.namespace(), &[&AGENT])?;
    for address in &addresses {
        client.get::<Value>(&address.path()).await?;
    }
    for address in &addresses {
        client.write::<Value>(Method::PATCH, &address.path(), &[], &json!({"spec": spec})).await?;
        drop(output::line(format_args!("{address} {outcome}")));
    }
    Ok(addresses)
}

async fn follow(client: &Client, address: &Address, may_draw: bool) -> anyhow::Result<()> {
    let mut progress = Progress::new(address.to_string(), may_draw);
    let mut most = 0;
    loop {
        let agent: Agent = client.get(&address.path()).await?;
        anyhow::ensure!(agent.spec.drain, "the drain of {address} was called off");
        let drained = agent.status.drained_condition();
        if drained.is_some_and(|it| it.holds() && Some(it.observed_generation) == agent.metadata.generation) {
            drop(progress);
            return Ok(output::line(format_args!("{address} drained"))?);
        }
        let load: Load = client.get(&format!("{}/why", address.path())).await?;
        let left = load.live_tasks.values().sum::<u32>();
        most = most.max(left);
        if left > 0 {
            progress.update(
                (most - left, most),
                String::new(),
                format!("{} left: {}", counted(left, "task"), by_job(&load.live_tasks)),
            );
        }
        tokio::time::sleep(POLL).await;
    }
}

fn by_job(tasks: &BTreeMap<String, u32>) -> String {
    let listed = tasks.iter().take(LISTED_JOBS).map(|(job, count)| format!("{count} of {job}"));
    listed.chain((tasks.len() > LISTED_JOBS).then(|| "...".into())).collect::<Vec<_>>().join(", ")
}
