//! Frees space in an etcd that has reached its quota.

use std::{sync::Arc, time::Duration};

use etcd_client::{AlarmAction, AlarmOptions, AlarmType, Client, CompactionOptions, Error};
use tokio::time::timeout;

use super::{Link, members::describe};

/// For each step. Defragmenting rewrites a member's whole file.
const STEP_TIMEOUT: Duration = Duration::from_secs(120);

/// Drops the history, shrinks the members' files and lifts the alarm. If that was not enough, etcd raises
/// the alarm again at the next write.
pub async fn reclaim(link: Arc<Link>) {
    let mut client = link.members.client();
    let revision = link.position.borrow().revision;
    attempt("compact", client.compact(revision, Some(CompactionOptions::new().with_physical()))).await;
    for url in &link.members.config.urls {
        if let Ok(member) = link.members.config.connect(url).await {
            attempt("defragment", shrink(member, url)).await;
        }
    }
    attempt("lift its alarm", lift_alarms(client)).await;
}

async fn attempt<T>(what: &str, step: impl Future<Output = Result<T, Error>>) {
    if let Ok(Err(error)) = timeout(STEP_TIMEOUT, step).await {
        tracing::debug!("etcd did not {what}: {}", describe(&error));
    }
}

async fn shrink(mut member: Client, url: &str) -> Result<(), Error> {
    let status = member.status().await?;
    if status.raft_used_db_size() < status.db_size() / 10 * 9 {
        tracing::info!(url, "defragmenting etcd to free space");
        member.defragment().await?;
    }
    Ok(())
}

async fn lift_alarms(mut client: Client) -> Result<(), Error> {
    let raised = client.alarm(AlarmAction::Get, AlarmType::Nospace, None).await?;
    for alarm in raised.alarms().iter().filter(|it| it.alarm() == AlarmType::Nospace) {
        let mut options = AlarmOptions::new();
        options.with_member(alarm.member_id());
        client.alarm(AlarmAction::Deactivate, AlarmType::Nospace, Some(options)).await?;
    }
    Ok(())
}
