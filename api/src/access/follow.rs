//! Follows the stored tokens and credentials, and the list of servers.

use std::{convert::Infallible, time::Duration};

use records::keys::{CREDENTIALS, TOKENS};
use store::Store;
use tokio::{sync::watch, time::sleep};

use super::files::Files;
use crate::servers::Roster;

/// Between two looks at the store, so that a busy one costs little.
const PAUSE: Duration = Duration::from_millis(50);

/// Wakes open replies when a token changes, and keeps the files current.
pub async fn follow(
    store: &Store,
    roster: &Roster,
    files: &Files,
    tokens_changed: &watch::Sender<()>,
) -> Infallible {
    let mut servers = roster.subscribe();
    let mut seen = 0;
    servers.mark_changed();
    loop {
        let latest = store.version();
        let has_changed =
            |prefix| !store.follow(prefix, seen).take(1).is_ok_and(|changes| changes.is_empty());
        let credentials_changed = has_changed(CREDENTIALS);
        if credentials_changed || has_changed(TOKENS) {
            tokens_changed.send_replace(());
        }
        if servers.borrow_and_update().has_changed() || credentials_changed {
            files.refresh();
        }
        seen = latest;
        sleep(PAUSE).await;
        let mut feed = store.follow("", seen);
        tokio::select! {
            () = feed.moved() => {}
            _ = servers.changed() => servers.mark_changed(),
        }
    }
}
