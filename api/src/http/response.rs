//! What a handler adds to a response beside its body: warnings for the client, and marks for the gate.

use axum::{
    http::{HeaderValue, header::WARNING},
    response::Response,
};

/// On a response, the name of what was written. A POST's path does not have it.
#[derive(Clone)]
pub struct Written(pub String);

/// On a response whose body is watch events, so that it can be ended with one more.
#[derive(Clone)]
pub struct IsWatch;

/// Adds a remark that kubectl and Helm print.
pub fn warn(response: &mut Response, text: &str) {
    add_warning(response, "-", text);
}

/// Adds a warning about what a client cannot tell from its manifest. `muster` prints only these, since it works
/// the other warnings out by itself.
pub fn warn_of_effect(response: &mut Response, text: &str) {
    add_warning(response, "muster", text);
}

fn add_warning(response: &mut Response, source: &str, text: &str) {
    if let Ok(warning) = HeaderValue::try_from(format!("299 {source} {text:?}")) {
        response.headers_mut().append(WARNING, warning);
    }
}
