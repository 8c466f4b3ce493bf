//! Reads manifests and blobs from one repository of a registry.

mod client;
mod login;
mod throttle;
mod tls;
mod token;
mod transfer;

use reqwest::{Method, Response, StatusCode, header::CONTENT_RANGE};
use serde::de::DeserializeOwned;
use tokio::task::spawn_blocking;

use self::transfer::{Deadline, too_much, unavailable};
pub use self::{
    client::{Registries, RepositoryClient, requester},
    login::Logins,
    throttle::Throttles,
    transfer::http_client,
};
use super::{
    manifest::{Descriptor, Digest, Manifest},
    store::Download,
};
use crate::contract::failure::{Doing, Failure};

/// What the image's name stands for now. Asking also proves that the credentials may have it.
pub async fn resolve(client: &RepositoryClient) -> Result<Digest, Failure> {
    let name = &client.name;
    let path = format!("manifests/{}", name.digest.as_ref().unwrap_or(&name.tag));
    let named = name.digest.clone().and_then(|text| Digest::try_from(text).ok());
    // Docker Hub's rate limit does not count HEAD.
    let head = client.request(Method::HEAD, &path, 0).await?;
    if !matches!(head.status(), StatusCode::METHOD_NOT_ALLOWED | StatusCode::NOT_IMPLEMENTED) {
        let head = client.successful(head)?;
        let told = head.headers().get("docker-content-digest");
        let told = told.and_then(|value| value.to_str().ok()?.to_owned().try_into().ok());
        if let Some(digest) = named.clone().or(told) {
            return Ok(digest);
        }
    }
    let bytes = get(client, &path).await?;
    parse::<Manifest>(&bytes).map(|_| named.unwrap_or_else(|| Digest::of(&bytes)))
}

/// `collection` is `manifests` or `blobs`.
pub async fn document<T: DeserializeOwned>(
    client: &RepositoryClient,
    collection: &str,
    digest: &Digest,
) -> Result<T, Failure> {
    let bytes = get(client, &format!("{collection}/{}", digest.as_str())).await?;
    let mut hasher = digest.hasher();
    hasher.update(&bytes);
    if !digest.matches(hasher) {
        return Err(mismatch(digest));
    }
    // These are the bytes that were pushed, so the registry is not to blame for them.
    parse(&bytes).map_err(|failure| Failure::invalid(failure.message))
}

/// Whether the registry says that the repository has the blob, and that the credentials may read it.
pub async fn has_blob(client: &RepositoryClient, blob: &Digest) -> Result<bool, Failure> {
    let answer = client.request(Method::HEAD, &format!("blobs/{}", blob.as_str()), 0).await?;
    Ok(answer.status().is_success())
}

/// Fetches what the download lacks. A broken connection is made again for as long as each gets further.
pub async fn complete(
    client: &RepositoryClient,
    blob: &Descriptor,
    mut download: Download,
) -> Result<Download, Failure> {
    // One deadline spans the connections, so that many short ones cannot keep a hopeless download alive.
    let mut deadline = None;
    let mut furthest = download.length();
    while !download.matches(&blob.digest) {
        let mut response = rest_of(client, &blob.digest, &mut download).await?;
        let deadline = deadline.get_or_insert_with(|| Deadline::after(client.timeout));
        let broken = loop {
            match deadline.chunk(&mut response).await {
                Ok(Some(chunk)) if download.length() + chunk.len() as u64 > blob.size => {
                    download.clear();
                    return Err(too_much(blob.size));
                }
                Ok(Some(chunk)) => {
                    let appended = spawn_blocking(move || download.append(&chunk)).await;
                    download = appended.doing("store a layer")?.doing("store a layer")?;
                }
                ended => break ended.err(),
            }
        };
        let may_go_on = (furthest + 1..blob.size).contains(&download.length()) && !deadline.has_passed();
        match broken {
            _ if may_go_on || download.matches(&blob.digest) => furthest = download.length(),
            Some(failure) if download.length() < blob.size => return Err(failure),
            _ => {
                download.clear();
                return Err(mismatch(&blob.digest));
            }
        }
    }
    Ok(download)
}

/// The download starts over if the registry does not serve the range that it lacks.
async fn rest_of(
    client: &RepositoryClient,
    blob: &Digest,
    download: &mut Download,
) -> Result<Response, Failure> {
    let path = format!("blobs/{}", blob.as_str());
    let offset = download.length();
    let response = client.request(Method::GET, &path, offset).await?;
    let range = response.headers().get(CONTENT_RANGE).and_then(|value| value.to_str().ok());
    if range.is_some_and(|range| range.starts_with(&format!("bytes {offset}-"))) {
        return client.successful(response);
    }
    let whole = match response.status() {
        StatusCode::PARTIAL_CONTENT | StatusCode::RANGE_NOT_SATISFIABLE => {
            client.successful(client.request(Method::GET, &path, 0).await?)?
        }
        _ => client.successful(response)?,
    };
    download.clear();
    Ok(whole)
}

async fn get(client: &RepositoryClient, path: &str) -> Result<Vec<u8>, Failure> {
    let response = client.successful(client.request(Method::GET, path, 0).await?)?;
    Deadline::after(client.timeout).document(response).await
}

fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Failure> {
    serde_json::from_slice(bytes).map_err(|error| match error.is_data() {
        true => Failure::invalid(format!("it is not a container image: {error}")),
        false => unavailable("the registry's answer is not JSON"),
    })
}

fn mismatch(digest: &Digest) -> Failure {
    unavailable(format!("what the registry sent does not match the digest {}", digest.as_str()))
}
