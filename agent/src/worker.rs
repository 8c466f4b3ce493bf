//! Carries out the reconciler's effects on this machine.

use std::{collections::HashMap, io, sync::Arc, time::Duration};

use protocol::{
    LogLevel,
    link::{Answer, Assignments, Health, MAX_REPORTS, Question, Report},
};
use tokio::{
    sync::{mpsc, watch},
    task::JoinSet,
};
use uuid::Uuid;

use crate::{
    attempt::{self, Attempt, Handle, Progress},
    contract::{journal, logs, task_dir::TaskDir},
    health::{self, HealthMonitor},
    host::{Host, log_budget::LogBudget},
    linux::{disk::remove_tree, errno::retry_while_exhausted},
    reconcile::{Effect, Outdated, Reconciler},
    supervise::ExecutorHandle,
};

pub struct Worker {
    host: Arc<Host>,
    pub monitor: Arc<HealthMonitor>,
    reconciler: Reconciler,
    log_budget: LogBudget,
    handles: HashMap<Uuid, Handle>,
    reporter: mpsc::Sender<Progress>,
    progress: mpsc::Receiver<Progress>,
    health: watch::Receiver<Health>,
    background: JoinSet<()>,
}

impl Worker {
    /// Adopts whatever an earlier agent process left in the data directory, and destroys what it left elsewhere.
    pub fn recover(host: Arc<Host>, monitor: Arc<HealthMonitor>, log_budget: u64) -> io::Result<Self> {
        let (reporter, progress) = mpsc::channel(MAX_REPORTS);
        let (reconciler, handles, background) = Default::default();
        let log_budget = LogBudget::new(log_budget);
        let health = monitor.health.subscribe();
        let mut worker = Self {
            host: host.clone(),
            monitor,
            reconciler,
            log_budget,
            handles,
            reporter,
            progress,
            health,
            background,
        };
        for uid in host.data_dir.tasks()? {
            let Some(executor) = ExecutorHandle::adopt(host.data_dir.task(uid))? else {
                remove_tree(&host.data_dir.task(uid).0);
                continue;
            };
            worker.adopt(uid, executor)?;
        }
        let names = host.setting.cgroup.child_names();
        let ours =
            names.iter().filter_map(|name| name.strip_prefix(&host.setting.cgroup_prefix)?.parse().ok());
        for uid in ours {
            if !worker.handles.contains_key(&uid) {
                worker.adopt(uid, ExecutorHandle::vanished(host.data_dir.task(uid)))?;
            }
        }
        Ok(worker)
    }

    fn adopt(&mut self, uid: Uuid, executor: ExecutorHandle) -> io::Result<()> {
        let layers = self.host.images.hold(executor.layers()?);
        self.reconciler.adopt(uid);
        let attempt = self.attempt(uid);
        self.background.spawn(attempt.resume(executor, layers));
        Ok(())
    }

    /// Returns the reports to send.
    pub fn assign(&mut self, news: Assignments) -> Result<Vec<Report>, Outdated> {
        let effects = self.reconciler.assign(news, journal::now())?;
        Ok(self.perform(effects))
    }

    /// Lets the exclusive tasks run until this time since boot.
    pub fn renew(&mut self, until: Duration) -> Vec<Report> {
        let effects = self.reconciler.renew(until);
        self.perform(effects)
    }

    /// The same for these tasks alone.
    pub fn renew_named(&mut self, until: Duration, tasks: Vec<Uuid>) -> Vec<Report> {
        let effects = self.reconciler.renew_named(until, tasks);
        self.perform(effects)
    }

    pub fn seen_version(&self) -> u64 {
        self.reconciler.seen_version()
    }

    /// Waits until tasks have come further, and returns the reports to send. Safe to cancel.
    pub async fn progress(&mut self) -> Vec<Report> {
        let mut arrived = Vec::new();
        tokio::select! {
            _ = self.progress.recv_many(&mut arrived, MAX_REPORTS) => {}
            Ok(()) = self.health.changed() => {}
        }
        let mut effects = Vec::new();
        for Progress { report, log_bytes } in arrived {
            if let Some(end) = &report.end {
                tracing::debug!(task = %report.task, cause = ?end.cause, "ended");
                self.handles.remove(&report.task);
                for uid in self.log_budget.add(report.task, end.at, log_bytes) {
                    self.tidy(uid, drop_log);
                }
            }
            effects.extend(self.reconciler.progressed(report));
        }
        self.perform(effects)
    }

    /// Returns work that blocks.
    pub fn answer(&self, question: Question) -> Box<dyn FnOnce() -> Answer + Send> {
        match question {
            Question::LogLevel(wanted) => Box::new(|| Answer::LogLevel(LogLevel::exchange(wanted))),
            Question::Log { task, from } => {
                let dir = self.host.data_dir.task(task);
                Box::new(move || {
                    if dir.0.try_exists().is_ok_and(|exists| !exists) {
                        return Answer::NoLog;
                    }
                    logs::read(&dir, from)
                        .unwrap_or_else(|error| Answer::Failed(format!("cannot read the log: {error}")))
                })
            }
        }
    }

    fn perform(&mut self, mut effects: Vec<Effect>) -> Vec<Report> {
        if let Some(complaint) = health::stuck_on(&self.health.borrow()) {
            effects.extend(self.reconciler.give_up_queued(&attempt::declined(&complaint)));
        }
        while self.background.try_join_next().is_some() {}
        let mut reports = Vec::new();
        for effect in effects {
            match effect {
                Effect::Launch(task, work) => {
                    tracing::debug!(task = %task.uid, name = task.name, "starting");
                    let attempt = self.attempt(task.uid);
                    self.background.spawn(attempt.run(task, work));
                }
                Effect::Pin(uid, digest) => {
                    drop(self.handles.get(&uid).map(|it| it.pinned.send_replace(Some(digest))))
                }
                Effect::Renew(uid, until) => {
                    self.handles.entry(uid).or_default().fence_at.send_replace(Some(until));
                }
                Effect::Report(report) => reports.push(report),
                Effect::Order(uid, order) => {
                    tracing::debug!(task = %uid, ?order, "stopping");
                    if let Some(handle) = self.handles.get(&uid) {
                        handle.orders.send_modify(|given| *given = (*given).max(Some(order)));
                    }
                }
                Effect::Remove(uid) => {
                    self.log_budget.remove(uid);
                    self.tidy(uid, |dir| remove_tree(&dir.0));
                }
            }
        }
        reports
    }

    fn attempt(&mut self, uid: Uuid) -> Attempt {
        let handle = self.handles.entry(uid).or_default();
        Attempt::new(self.host.clone(), self.monitor.clone(), uid, handle, self.reporter.clone())
    }

    fn tidy(&mut self, uid: Uuid, act: fn(&TaskDir)) {
        let host = self.host.clone();
        self.background
            .spawn(async move { drop(host.run_blocking(move |host| act(&host.data_dir.task(uid))).await) });
    }
}

fn drop_log(dir: &TaskDir) {
    match retry_while_exhausted(|| logs::drop_all(dir)) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => {
            tracing::warn!("cannot drop the output in {}: {error}", dir.0.display());
        }
        _ => {}
    }
}
