//! Gets bearer tokens from the server that a registry's challenge names.

use std::time::Duration;

use reqwest::{
    Client, RequestBuilder, Response, StatusCode, Url,
    header::{CONTENT_TYPE, HeaderMap, LOCATION, WWW_AUTHENTICATE},
};
use serde::Deserialize;

use super::{
    login::Login,
    transfer::{Deadline, unavailable},
};
use crate::contract::failure::Failure;

pub const MAX_REDIRECTS: usize = 10;

pub struct Challenge {
    realm: Url,
    /// The service and the scopes.
    parameters: Vec<(&'static str, String)>,
}

pub enum Outcome {
    Token(String),
    /// Other credentials may do.
    Refused,
    /// An answer that says nothing about the credentials.
    Failed(Response),
}

impl Challenge {
    /// `None` if the headers ask for no bearer token.
    pub fn find(headers: &HeaderMap, repository: &str, allows_http: bool) -> Result<Option<Self>, Failure> {
        let headers = headers.get_all(WWW_AUTHENTICATE).iter().filter_map(|value| value.to_str().ok());
        let mut challenges = headers.flat_map(http_auth::parse_challenges).flatten();
        let Some(bearer) = challenges.find(|it| it.scheme.eq_ignore_ascii_case("bearer")) else {
            return Ok(None);
        };
        let parameter = |name: &str| {
            bearer.params.iter().find(|it| it.0.eq_ignore_ascii_case(name)).map(|it| it.1.to_unescaped())
        };
        let realm = parameter("realm").and_then(|realm| Url::parse(&realm).ok());
        let realm = realm.filter(|realm| allows_http || realm.scheme() == "https");
        let realm = realm.ok_or_else(|| unavailable("the registry names no token server that uses HTTPS"))?;
        // A mirror can know the repository by another name, so its own scope comes first.
        let scope = parameter("scope").filter(|scope| scope.starts_with("repository:"));
        let mut parameters = vec![("scope", scope.unwrap_or(format!("repository:{repository}:pull")))];
        parameters.extend(parameter("service").map(|service| ("service", service)));
        Ok(Some(Self { realm, parameters }))
    }

    pub async fn answer(
        &self,
        http: &Client,
        login: Option<&Login>,
        timeout: Duration,
    ) -> Result<Outcome, Failure> {
        let is_refresh = matches!(login, Some(Login::RefreshToken(_)));
        let mut url = self.realm.clone();
        if !is_refresh {
            url.query_pairs_mut().extend_pairs(self.parameters_with_single_scopes());
        }
        for _ in 0..=MAX_REDIRECTS {
            let login = login.filter(|_| url.origin() == self.realm.origin());
            let response = Deadline::after(timeout).send(self.request(http, url, login)).await?;
            url = match (redirect(&response), response.status()) {
                (Some(next), _) => next,
                (_, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => return Ok(Outcome::Refused),
                // OAuth refuses with 400, and a server without it does not know the request.
                (_, StatusCode::BAD_REQUEST | StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED)
                    if is_refresh =>
                {
                    return Ok(Outcome::Refused);
                }
                (_, status) if !status.is_success() => return Ok(Outcome::Failed(response)),
                _ => {
                    return token_in(&Deadline::after(timeout).document(response).await?).map(Outcome::Token);
                }
            };
        }
        Err(unavailable("the registry's token server redirects without end"))
    }

    /// A query repeats `scope`, where a challenge and OAuth separate scopes by spaces.
    fn parameters_with_single_scopes(&self) -> impl Iterator<Item = (&str, &str)> {
        self.parameters.iter().flat_map(|(name, value)| {
            value.split(move |c| c == ' ' && *name == "scope").map(move |value| (*name, value))
        })
    }

    fn request(&self, http: &Client, url: Url, login: Option<&Login>) -> RequestBuilder {
        let Some(Login::RefreshToken(token)) = login else { return authorized(http.get(url), login) };
        let form = form_urlencoded::Serializer::new(String::new())
            .extend_pairs([
                ("grant_type", "refresh_token"),
                ("client_id", "muster"),
                ("refresh_token", token),
            ])
            .extend_pairs(&self.parameters)
            .finish();
        http.post(url).header(CONTENT_TYPE, "application/x-www-form-urlencoded").body(form)
    }
}

pub fn authorized(request: RequestBuilder, login: Option<&Login>) -> RequestBuilder {
    match login {
        Some(Login::Password { user, password }) => request.basic_auth(user, Some(password)),
        Some(Login::BearerToken(token)) => request.bearer_auth(token),
        Some(Login::RefreshToken(_)) | None => request,
    }
}

/// Where the answer sends the client, if it does.
pub fn redirect(response: &Response) -> Option<Url> {
    let location = response.headers().get(LOCATION).filter(|_| response.status().is_redirection())?;
    response.url().join(str::from_utf8(location.as_bytes()).ok()?).ok()
}

fn token_in(answer: &[u8]) -> Result<String, Failure> {
    #[derive(Default, Deserialize)]
    struct Tokens {
        token: Option<String>,
        access_token: Option<String>,
    }
    let Tokens { token, access_token } = serde_json::from_slice(answer).unwrap_or_default();
    let token = token.filter(|token| !token.is_empty()).or(access_token);
    token.ok_or_else(|| unavailable("the registry's token server gave no token"))
}
