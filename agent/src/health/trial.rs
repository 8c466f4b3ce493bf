//! Tries a runtime out, by the same path that tasks take.

use std::sync::Arc;

use crds::{Ending, Runtime};
use nix::unistd::Uid;
use protocol::link::{Assignment, Cause, Work};
use tokio::sync::watch;
use uuid::Uuid;

use crate::{
    contract::failure::{Doing, Failure},
    host::Host,
    images::Image,
    launch,
    linux::disk::remove_tree,
    supervise::Prepared,
};

/// Returns what is wrong. The trial's command does not exist, so getting as far as that is a pass.
pub async fn run(host: &Arc<Host>, runtime: Runtime) -> Option<String> {
    let is_container = runtime == Runtime::Container;
    if let Some(withholding) = host.setting.policy.withholding(runtime) {
        // Withheld containers are reported as a problem, since servers of the first release understand nothing
        // else.
        return is_container.then_some(withholding);
    }
    if is_container && !Uid::effective().is_root() {
        return Some(
            "that takes root, so start the agent as root, or remove `image` to run a process".into(),
        );
    }
    let uid = Uuid::new_v4();
    let outcome = try_launch(host, uid, is_container.then(Image::default)).await;
    drop(host.run_blocking(move |host| remove_tree(&host.data_dir.trial(uid).0)).await);
    let advice = if is_container {
        " (containers need Linux 5.10, and a data directory that overlayfs can write to)"
    } else {
        ""
    };
    outcome
        .err()
        .filter(|failure| failure.ending != Ending::CommandNotFound)
        .map(|failure| failure.message + advice)
}

async fn try_launch(host: &Arc<Host>, uid: Uuid, image: Option<Image>) -> Result<(), Failure> {
    let start = host.run_blocking(move |host| {
        let task = Assignment { uid, name: "trial".into(), ..Assignment::default() };
        let mut work = Work::default();
        work.template.command = vec!["/dev/null/absent".into()];
        let spec = launch::spec(&task, &work, image.as_ref(), &host.setting)?;
        let prepared = Prepared::new(host.data_dir.trial(uid), &spec);
        prepared.and_then(|prepared| prepared.start(&host.fork_server)).doing("start an executor")
    });
    let executor = start.await.doing("start an executor")??;
    executor.relay_until_exit(watch::channel(None).1).await;
    let conclusion =
        host.run_blocking(move |host| executor.conclude(host.setting.boot_id, host.setting.cgroup_of(uid)));
    match conclusion.await.doing("conclude a trial")?.end.cause {
        Cause::Observed { ending, message } => Err(Failure::new(ending, message)),
        Cause::Stopped => Ok(()),
    }
}
