//! Lets the tasks of one run share a request to a registry.

use std::{
    collections::HashMap,
    sync::{Mutex, PoisonError},
};

use futures::{
    FutureExt,
    future::{BoxFuture, WeakShared},
};

use crate::contract::failure::Failure;

type Request<T> = BoxFuture<'static, Result<T, Failure>>;

/// The request that is under way for each run. A request is dropped when no task waits for it any more.
pub struct InFlight<T>(Mutex<HashMap<String, WeakShared<Request<T>>>>);

impl<T> Default for InFlight<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone> InFlight<T> {
    /// Joins the run's request if one is under way, and otherwise makes this one.
    pub fn share(&self, run: &str, request: Request<T>) -> impl Future<Output = Result<T, Failure>> + use<T> {
        let mut under_way = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        under_way.retain(|_, request| request.upgrade().is_some_and(|request| request.peek().is_none()));
        under_way.get(run).and_then(WeakShared::upgrade).unwrap_or_else(|| {
            let shared = request.shared();
            under_way.extend(shared.downgrade().map(|weak| (run.to_owned(), weak)));
            shared
        })
    }
}
