//! `/tokens` and `/rotate`. A user's token is its name and a secret, and only its digest is stored.

use std::sync::Arc;

use axum::{
    Extension, Json,
    extract::{Path, Request, State},
    http::StatusCode,
    response::IntoResponse,
};
use crds::{NameRule, Problem, Time};
use jiff::Timestamp;
use protocol::{
    Secret,
    access::{Grant, Role, TokenRequest},
};
use records::keys::{self, CREDENTIALS, TOKENS};
use serde::Deserialize;
use serde_json::{Value, json};
use store::Txn;

use crate::{
    access::{ADMINISTRATOR, Action, Credentials, Identity, StoredToken, administrator},
    app::App,
    error::{ApiError, Result},
    http::{body, response::Written},
    namespaces,
    transact::{Decision, transact},
};

/// Stands for an unreadable token. It has no namespace, so only the cluster's administrators can revoke it.
fn placeholder(name: &str) -> StoredToken {
    StoredToken {
        grant: Grant { name: name.into(), role: Role::View, ..administrator() },
        fingerprint: String::new(),
    }
}

fn may_manage(identity: &Identity, token: &StoredToken) -> bool {
    identity.may(Action::ManageTokens(token.grant.namespace.as_deref()))
}

pub async fn list(State(app): State<Arc<App>>, Extension(identity): Extension<Identity>) -> Json<Value> {
    let stored = app.store.snapshot(TOKENS).0;
    let visible = stored.iter().filter_map(StoredToken::of).filter(|token| may_manage(&identity, token));
    Json(json!({"items": visible.map(|token| token.grant).collect::<Vec<_>>()}))
}

/// Answers with a kubeconfig, which is the only copy of the token.
pub async fn create(
    State(app): State<Arc<App>>,
    Extension(identity): Extension<Identity>,
    request: Request,
) -> Result<impl IntoResponse> {
    let wanted = TokenRequest::deserialize(body::object(request).await?).map_err(ApiError::bad_body)?;
    identity.require(Action::ManageTokens(wanted.namespace.as_deref()))?;
    let grant = granted(wanted, &identity, Timestamp::now())?;
    let token = Secret::from(&*format!("{}.{}", grant.name, Secret::generate().expose()));
    let stored = records::encode(&StoredToken { grant: grant.clone(), fingerprint: token.fingerprint() });
    let key = keys::token(&grant.name);
    let decide = || {
        if grant.name == ADMINISTRATOR || app.store.get(&key).is_some() {
            let name = &grant.name;
            return Err(ApiError::Taken(format!(
                "there is a token named {name}; revoke it, or choose another name"
            )));
        }
        let mut txn = Txn::default();
        if let Some(namespace) = &grant.namespace {
            namespaces::require_active(&app.store, namespace, &mut txn)?;
        }
        txn.check(key.clone(), None).put(key.clone(), stored.clone());
        Ok(Decision { txn, outcome: () })
    };
    transact(&app.store, decide).await?;
    let kubeconfig = app.files.kubeconfig(app.roster.own_address(), &grant, &token);
    Ok((StatusCode::CREATED, Extension(Written(grant.name)), Json(kubeconfig)))
}

/// A token cannot outlive the one that made it, or expiry would bind no administrator.
fn granted(wanted: TokenRequest, creator: &Identity, now: Timestamp) -> Result<Grant> {
    let TokenRequest { name, role, namespace, expires_in } = wanted;
    let invalid = |problem: Problem| ApiError::BadRequest(problem.to_string());
    NameRule::Job.check(&name).map_err(invalid)?;
    namespace.iter().try_for_each(|it| NameRule::Namespace.check(it)).map_err(invalid)?;
    if expires_in.as_ref().is_some_and(|length| length.get().as_secs() == 0) {
        return Err(ApiError::BadRequest(
            "a token lasts 1s or more; without an expiry, it lasts until it is revoked".into(),
        ));
    }
    let asked = expires_in.map(|length| now + length.get());
    let inherited = creator.grant().and_then(|grant| grant.expires_at).map(|at| at.0);
    let expires_at = asked.into_iter().chain(inherited).min().map(Time::whole_seconds);
    Ok(Grant {
        name,
        role,
        namespace,
        expires_at,
        created_at: Time::whole_seconds(now),
        created_by: creator.to_string(),
    })
}

pub async fn revoke(
    State(app): State<Arc<App>>,
    Extension(identity): Extension<Identity>,
    Path(name): Path<String>,
) -> Result<Json<Grant>> {
    let decide = || {
        let found = app.store.get(&keys::token(&name));
        let found = found.map(|entry| (StoredToken::of(&entry).unwrap_or_else(|| placeholder(&name)), entry));
        let Some((token, entry)) = found.filter(|(token, _)| may_manage(&identity, token)) else {
            let advice = if name == ADMINISTRATOR { "; use `muster token rotate admin`" } else { "" };
            return Err(ApiError::Missing(format!("there is no token named {name:?} to revoke{advice}")));
        };
        let mut txn = Txn::default();
        txn.check(entry.key.clone(), Some(entry.version)).delete(entry.key);
        Ok(Decision { txn, outcome: token.grant })
    };
    Ok(Json(transact(&app.store, decide).await?.0))
}

/// Answers with the new join file or kubeconfig.
pub async fn rotate(State(app): State<Arc<App>>, Path(which): Path<String>) -> Result<Json<Value>> {
    let decide = || {
        let (current, version) = app.keyring.versioned();
        let mut next = Credentials::clone(&current);
        match &*which {
            "join" => next.join_token = Secret::generate(),
            "admin" => next.administrator_token = Secret::generate(),
            _ => return Err(ApiError::NoRoute),
        }
        let stored = app.store.get(CREDENTIALS).map(|entry| entry.value).unwrap_or_default();
        let value = records::edit(CREDENTIALS, &stored, |stored: &mut Credentials| stored.clone_from(&next))?;
        let mut txn = Txn::default();
        txn.check(CREDENTIALS.into(), Some(version)).put(CREDENTIALS.into(), value);
        Ok(Decision { txn, outcome: next })
    };
    let (credentials, _) = transact(&app.store, decide).await?;
    app.files.refresh();
    Ok(Json(match &*which {
        "join" => json!(app.files.join(&credentials)),
        _ => app.files.administrator(app.roster.own_address(), &credentials),
    }))
}
