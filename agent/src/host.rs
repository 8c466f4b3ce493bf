//! What all of an agent's tasks share.

use std::{io, sync::Arc};

use tokio::{sync::Semaphore, task::spawn_blocking};

use crate::{
    binary,
    data_dir::DataDir,
    health::{Doctor, Wait},
    images::Images,
    launch::Setting,
    nursery::Nursery,
    open_files::Slots,
};

/// More launches or removals at once than this only add threads that wait for each other.
const CONCURRENT_CHORES: usize = 4;

pub struct Host {
    pub data_dir: DataDir,
    pub setting: Setting,
    pub images: Images,
    pub doctor: Doctor,
    pub nursery: Nursery,
    /// For containers, whose images are not trusted.
    pub sealed_nursery: Nursery,
    pub slots: Slots,
    chores: Arc<Semaphore>,
}

impl Host {
    pub fn new(data_dir: DataDir, setting: Setting, images: Images) -> Arc<Self> {
        Arc::new(Self {
            data_dir,
            setting,
            images,
            doctor: Doctor::default(),
            nursery: Nursery::new(|| Ok(binary::OWN.into())),
            sealed_nursery: Nursery::new(binary::sealed),
            slots: Slots::within_limit(),
            chores: Semaphore::new(CONCURRENT_CHORES).into(),
        })
    }

    /// Does brief work that blocks, in its turn. Once begun, it goes on even if nobody waits for it.
    pub async fn chore<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> io::Result<T> {
        let turn = self.chores.clone().acquire_owned().await;
        let host = self.clone();
        let outcome = spawn_blocking(move || {
            let _turn = turn;
            let _waiting = host.doctor.watchdog.begin(Wait::Disk, None);
            work(&host)
        });
        Ok(outcome.await?)
    }
}
