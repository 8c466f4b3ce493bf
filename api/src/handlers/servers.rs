//! `/servers`.

use std::sync::Arc;

use axum::{
    Json,
    extract::{Path, State},
};
use records::keys::SERVERS;
use serde_json::{Value, json};
use store::Txn;

use crate::{
    app::App,
    error::{ApiError, Result},
    servers::Leadership,
};

pub async fn list(State(app): State<Arc<App>>) -> Json<Value> {
    let leader = match app.election.leadership() {
        Leadership::Leading => Some(app.roster.own_address().into()),
        Leadership::Following(leader) => Some(leader),
        Leadership::Vacant => None,
    };
    Json(json!({"servers": app.roster.addresses(), "leader": leader, "releases": app.roster.releases()}))
}

/// Takes a server off the list. One that is still running puts itself back.
pub async fn forget(State(app): State<Arc<App>>, Path(address): Path<String>) -> Result<Json<Value>> {
    let entry = app.store.get(&format!("{SERVERS}{address}"));
    let entry =
        entry.ok_or_else(|| ApiError::Missing(format!("no server is listed at {address}; see /servers")))?;
    let mut txn = Txn::default();
    txn.delete(entry.key);
    app.store.commit(txn).await?;
    Ok(Json(json!({"forgotten": address})))
}
