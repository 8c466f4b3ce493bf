//! One task's life on the agent: its image, its start, and its ending.

use std::{
    io::ErrorKind,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use crds::{Ending, Time};
use protocol::link::{Assignment, Cause, End, Report, Work};
use tokio::{
    net::TcpSocket,
    sync::{mpsc, watch},
    task::spawn_blocking,
    time::sleep,
};
use uuid::Uuid;

use crate::{
    disk,
    failure::{Doing, Failure},
    host::Host,
    images::{Held, Lease},
    journal,
    launch::{Launch, Setting},
    logs,
    supervise::Executor,
    task_dir::Order,
};

/// A task that takes longer than this to start is reported as being prepared.
const SLOW_START: Duration = Duration::from_secs(1);

pub struct Progress {
    pub report: Report,
    /// With an ending, the disk that the task's output takes.
    pub log_bytes: u64,
}

/// The worker's end of an [`Attempt`].
#[derive(Default)]
pub struct Handle {
    pub orders: watch::Sender<Option<Order>>,
    pub pinned: watch::Sender<Option<String>>,
    pub fence_at: watch::Sender<Option<Duration>>,
}

pub struct Attempt {
    host: Arc<Host>,
    uid: Uuid,
    orders: watch::Receiver<Option<Order>>,
    pinned: watch::Receiver<Option<String>>,
    fence_at: watch::Receiver<Option<Duration>>,
    progress: mpsc::Sender<Progress>,
}

impl Attempt {
    pub fn new(host: Arc<Host>, uid: Uuid, handle: &Handle, progress: mpsc::Sender<Progress>) -> Self {
        Self {
            host,
            uid,
            orders: handle.orders.subscribe(),
            pinned: handle.pinned.subscribe(),
            fence_at: handle.fence_at.subscribe(),
            progress,
        }
    }

    pub async fn run(self, task: Box<Assignment>, work: Arc<Work>) {
        let (run, runtime) = (work.id.clone(), work.template.runtime());
        let (started_at, end) = match self.start(task, work).await {
            Ok((executor, lease)) => self.supervise(executor, lease).await,
            Err(end) => (None, end),
        };
        let end = self.blame_disk(end);
        if let Cause::Observed { ending, message } = &end.cause {
            self.host.doctor.hear(&self.host, &run, runtime, *ending, message).await;
        }
        self.finish(started_at, end).await;
    }

    pub async fn resume(self, executor: Executor, lease: Arc<Lease>) {
        let (started_at, end) = self.supervise(executor, Some(lease)).await;
        self.finish(started_at, self.blame_disk(end)).await;
    }

    async fn report(&self, report: Report) {
        drop(
            self.progress.send(Progress { report: Report { task: self.uid, ..report }, log_bytes: 0 }).await,
        );
    }

    async fn start(
        &self,
        task: Box<Assignment>,
        work: Arc<Work>,
    ) -> Result<(Executor, Option<Arc<Lease>>), End> {
        self.host.setting.policy.admit(&work.template)?;
        let mut orders = self.orders.clone();
        let image = tokio::select! {
            biased;
            Ok(()) = async { orders.wait_for(Option::is_some).await.map(drop) } => {
                return Err(End { at: journal::now(), exit_code: None, cause: Cause::Stopped });
            }
            image = self.image(&work) => image?,
        };
        let (image, lease) = image.unzip();
        let fence_at = self.fence_at.clone();
        let launch = self.host.chore(move |host| {
            let mut launch = Launch::new(&task, &work, image.as_deref(), &host.setting)?;
            launch.fence_at = task.exclusive.then(|| fence_at.borrow().unwrap_or_default());
            task.ports.values().try_for_each(|port| ensure_free(*port, &host.setting))?;
            let nursery = if image.is_some() { &host.sealed_nursery } else { &host.nursery };
            Executor::start(nursery, host.data_dir.task(task.uid), &launch).doing("start an executor")
        });
        let announce = async {
            sleep(SLOW_START).await;
            self.report(Report::default()).await;
            std::future::pending().await
        };
        let executor = tokio::select! {
            launched = launch => launched.doing("start an executor")??,
            never = announce => never,
        };
        Ok((executor, lease))
    }

    async fn image(&self, work: &Work) -> Result<Option<Held>, Failure> {
        let (images, Some(name)) = (&self.host.images, &work.template.image) else { return Ok(None) };
        if let Some(problem) = self.host.doctor.container_problem() {
            return Err(Failure::new(Ending::RuntimeError, format!("cannot run containers: {problem}")));
        }
        if let Some(held) = work.image_digest.as_ref().and_then(|digest| images.find(name, digest)) {
            return Ok(Some(held));
        }
        self.report(Report::default()).await;
        let digest = match &work.image_digest {
            Some(digest) => digest.clone(),
            None => {
                self.report(Report {
                    resolved: Some(images.resolve(work, name).await?),
                    ..Report::default()
                })
                .await;
                let mut pinned = self.pinned.clone();
                pinned
                    .wait_for(Option::is_some)
                    .await
                    .ok()
                    .and_then(|digest| digest.clone())
                    .unwrap_or_default()
            }
        };
        match images.find(name, &digest) {
            Some(held) => Ok(Some(held)),
            None => images.pull(work, name, &digest).await.map(Some),
        }
    }

    async fn supervise(&self, executor: Executor, _lease: Option<Arc<Lease>>) -> (Option<Time>, End) {
        let tell = |at, unready: Option<String>| {
            self.report(Report {
                started_at: Some(at),
                ready: unready.is_none(),
                unready: unready.unwrap_or_default(),
                ..Report::default()
            })
        };
        tokio::select! {
            biased;
            () = executor.relay_until_exit(self.orders.clone()) => {}
            _ = executor.relay_renewals(self.fence_at.clone()) => {}
            _ = executor.follow(tell) => {}
        }
        let boot_id = self.host.setting.boot_id;
        let conclusion = spawn_blocking(move || executor.conclude(boot_id)).await;
        conclusion.doing("conclude the task").unwrap_or_else(|failure| (None, failure.into()))
    }

    /// An executor that cannot write its journal cannot say why either.
    fn blame_disk(&self, mut end: End) -> End {
        if let Cause::Observed { ending: ending @ (Ending::RuntimeError | Ending::ExecutorCrashed), message } =
            &mut end.cause
            && let Some(trouble) = disk::trouble(self.host.data_dir.path(), 1)
        {
            (*ending, *message) = (Ending::DiskFailure, format!("{message}, while {trouble}"));
        }
        end
    }

    /// The task's files go before its ending is told, so that the disk it reserved is really free.
    async fn finish(&self, started_at: Option<Time>, end: End) {
        let dir = self.host.data_dir.task(self.uid);
        let tidy = spawn_blocking(move || {
            disk::remove_beneath(&dir.0, &dir.scratch());
            logs::size(&dir)
        });
        let report = Report { task: self.uid, started_at, end: Some(end), ..Report::default() };
        drop(self.progress.send(Progress { report, log_bytes: tidy.await.unwrap_or(0) }).await);
    }
}

/// The controller knows only of tasks' ports. Binding without listening finds the others and accepts nothing.
fn ensure_free(port: u16, setting: &Setting) -> Result<(), Failure> {
    // Most programs listen on every address. But agents that share a machine each keep to one of loopback's.
    let (socket, ip): (_, IpAddr) = match setting.local_ip {
        IpAddr::V4(own) if own.is_loopback() && own != Ipv4Addr::LOCALHOST => {
            (TcpSocket::new_v4(), own.into())
        }
        IpAddr::V4(_) => (TcpSocket::new_v4(), Ipv4Addr::UNSPECIFIED.into()),
        IpAddr::V6(_) => (TcpSocket::new_v6(), Ipv6Addr::UNSPECIFIED.into()),
    };
    let bound = socket
        .and_then(|socket| socket.set_reuseaddr(true).and_then(|()| socket.bind(SocketAddr::new(ip, port))));
    match bound {
        Err(error) if error.kind() == ErrorKind::AddrInUse => Err(Failure::new(
            Ending::Declined,
            format!("port {port} is in use by something that is not a task"),
        )),
        _ => Ok(()),
    }
}
