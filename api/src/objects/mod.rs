//! The Kubernetes verbs, for every kind alike.

pub mod admission;
pub mod authorship;
pub mod body;
pub mod columns;
pub mod delete;
pub mod edit;
#[cfg(test)]
mod fuzz;
mod inherited;
mod options;
pub mod projection;
mod protobuf;
mod read;
pub mod removal;
pub mod scale;
mod selector;
mod view;
mod watch;
pub mod write;

use std::sync::Arc;

use axum::{
    Json,
    extract::{Path, Request, State},
    http::Method,
    response::{IntoResponse, Response},
};
use store::{Entry, Key, Store};

pub use self::options::Options;
use self::{
    delete::DeleteOptions,
    edit::Edit,
    view::View,
    write::{Caller, Writer},
};
use crate::{
    App,
    access::{Action, Identity, ObjectAction},
    error::{ApiError, Result},
    kinds::{KINDS, Kind, Verb},
    logs,
    servers::{self, Routed},
    why,
};

/// The collection that a path names. Without a namespace, that is all of a kind.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub kind: &'static Kind,
    pub namespace: Option<&'a str>,
}

impl Scope<'_> {
    pub fn key(self, name: &str) -> Key {
        self.kind.key(self.namespace, name)
    }

    pub fn get(self, store: &Store, name: &str) -> Result<Entry> {
        store.get(&self.key(name)).ok_or_else(|| ApiError::NotFound(self.kind, name.into()))
    }
}

pub async fn core(
    State(app): State<Arc<App>>,
    Path(path): Path<String>,
    request: Request,
) -> Result<Response> {
    handle(app, "v1", &path, request).await
}

pub async fn ours(
    State(app): State<Arc<App>>,
    Path(path): Path<String>,
    request: Request,
) -> Result<Response> {
    handle(app, "muster.dev/v1", &path, request).await
}

/// The scope, the object's name and the subresource.
fn parse<'a>(api_version: &str, path: &'a str) -> Option<(Scope<'a>, Option<&'a str>, Option<&'a str>)> {
    let find = |plural: &str| {
        KINDS.into_iter().find(|kind| kind.api_version == api_version && kind.plural == plural)
    };
    let segments: Vec<_> = path.trim_end_matches('/').split('/').collect();
    let (scope, rest) = match &segments[..] {
        ["namespaces", namespace, plural, rest @ ..] if find(plural).is_some_and(|kind| kind.namespaced) => {
            (Scope { kind: find(plural)?, namespace: Some(*namespace) }, rest)
        }
        [plural, rest @ ..] => (Scope { kind: find(plural)?, namespace: None }, rest),
        [] => return None,
    };
    match *rest {
        _ if segments.contains(&"") => None,
        [] => Some((scope, None, None)),
        _ if scope.kind.namespaced && scope.namespace.is_none() => None,
        [name] => Some((scope, Some(name), None)),
        [name, part] if scope.kind.subresources.contains(&part) => Some((scope, Some(name), Some(part))),
        _ => None,
    }
}

async fn handle(app: Arc<App>, api_version: &str, path: &str, request: Request) -> Result<Response> {
    let (scope, name, subresource) = parse(api_version, path).ok_or(ApiError::NoRoute)?;
    let (store, options) = (&app.store, &Options::of(request.uri())?);
    let verb =
        verb(request.method(), name, options).filter(|verb| verbs(scope.kind, subresource).contains(verb));
    if let Some(verb) = verb {
        let identity = request.extensions().get::<Identity>().ok_or(ApiError::Unauthorized)?;
        identity.require(Action::Object(ObjectAction {
            verb,
            kind: scope.kind,
            namespace: scope.namespace,
            name,
        }))?;
    }
    let request = match (verb, subresource) {
        (Some(_), Some("log" | "why")) => match servers::to_leader(&app, request).await? {
            Routed::Here(request) => request,
            Routed::Answered(response) => return Ok(response),
        },
        _ => request,
    };
    let is_in_one_place = scope.kind.namespaced == scope.namespace.is_some();
    let view = View::wanted(store, scope.kind, request.headers(), options);
    let manager = &options.manager(request.headers())?;
    let user = &request.extensions().get::<Identity>().map(Identity::to_string).unwrap_or_default();
    let caller = Some(Caller { user, roster: &app.roster });
    let writer = Writer { store, scope, options, manager, subresource, caller };
    match (verb, name, subresource) {
        (Some(Verb::Get), Some(name), Some("log")) => logs::serve(app.clone(), scope, name, options).await,
        (Some(Verb::Get), Some(name), Some("why")) => why::answer(&app, scope, name).await,
        (Some(Verb::Get), Some(name), Some("scale")) => {
            Ok(Json(scale::of(&view::as_value(&scope.get(store, name)?))).into_response())
        }
        (Some(Verb::Get), Some(name), _) => read::get(store, scope, name, view),
        (Some(Verb::List), ..) => read::list(&app, scope, options, view),
        (Some(Verb::Watch), ..) => watch::start(&app, scope, name, options, view),
        (Some(Verb::Create), ..) if is_in_one_place => writer.create(body::object(request).await?).await,
        (Some(verb @ (Verb::Update | Verb::Patch)), Some(name), _) => {
            let edit = match verb {
                Verb::Update => Edit::Replace(body::object(request).await?),
                _ => body::patch(request, scope.kind).await?,
            };
            writer.update(name, if subresource.is_some() { scale::edit(edit)? } else { edit }).await
        }
        (Some(Verb::Delete), Some(name), _) => {
            delete::one(store, &app.roster, scope, name, &DeleteOptions::of(request, options).await?).await
        }
        (Some(Verb::DeleteCollection), ..) if is_in_one_place => {
            delete::collection(store, scope, options, &DeleteOptions::of(request, options).await?, view).await
        }
        _ => Err(not_allowed(&request, scope.kind, subresource)),
    }
}

fn verb(method: &Method, name: Option<&str>, options: &Options) -> Option<Verb> {
    Some(match (method.clone(), name) {
        (Method::GET, _) if options.watch => Verb::Watch,
        (Method::GET, Some(_)) => Verb::Get,
        (Method::GET, None) => Verb::List,
        (Method::POST, None) => Verb::Create,
        (Method::PUT, Some(_)) => Verb::Update,
        (Method::PATCH, Some(_)) => Verb::Patch,
        (Method::DELETE, Some(_)) => Verb::Delete,
        (Method::DELETE, None) => Verb::DeleteCollection,
        _ => return None,
    })
}

/// What can be done with a kind, or with one of its subresources.
pub fn verbs(kind: &Kind, subresource: Option<&str>) -> &'static [Verb] {
    match subresource {
        None => kind.verbs,
        Some("scale") => &[Verb::Get, Verb::Update, Verb::Patch],
        Some(_) => &[Verb::Get],
    }
}

fn not_allowed(request: &Request, kind: &Kind, subresource: Option<&str>) -> ApiError {
    let cause = match subresource {
        Some("status") => "; Muster works the status out, and nobody else writes it".into(),
        None if kind.projection.is_some() => format!("; {kind} are a read-only view of {}", kind.stored_as),
        _ => String::new(),
    };
    ApiError::MethodNotAllowed(format!(
        "{} is not allowed on {}{cause}",
        request.method(),
        request.uri().path()
    ))
}
