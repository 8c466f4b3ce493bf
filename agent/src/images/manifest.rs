//! What a registry says about an image, in OCI's format or Docker's.

use std::collections::BTreeMap;

use crds::{Ending, ImageName};
use nix::sys::signal::Signal;
use ring::digest;
use serde::{Deserialize, Serialize};

use crate::{
    contract::{failure::Failure, launch_spec::DEFAULT_PATH},
    linux::{machine, overlay::MAX_LAYERS},
};

pub const MEDIA_TYPES: &str = "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, \
     application/vnd.docker.distribution.manifest.list.v2+json, application/vnd.docker.distribution.manifest.v2+json";

/// An index has `manifests`, and an image the other two.
#[derive(Deserialize)]
pub struct Manifest {
    pub manifests: Option<Vec<Descriptor>>,
    pub config: Option<Descriptor>,
    #[serde(default)]
    pub layers: Vec<Descriptor>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Descriptor {
    #[serde(default)]
    pub media_type: String,
    pub digest: Digest,
    pub size: u64,
    pub platform: Option<Platform>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Platform {
    os: String,
    architecture: String,
    variant: String,
}

/// Known to be well formed, so it is safe in a URL.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Digest(String);

impl TryFrom<String> for Digest {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, &'static str> {
        ImageName::is_digest(&text).then_some(Self(text)).ok_or("a digest is malformed")
    }
}

impl Digest {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn of(bytes: &[u8]) -> Self {
        Self(format!("sha256:{}", hex::encode(digest::digest(&digest::SHA256, bytes))))
    }

    pub fn hasher(&self) -> digest::Context {
        digest::Context::new(if self.0.starts_with("sha512") { &digest::SHA512 } else { &digest::SHA256 })
    }

    pub fn matches(&self, hasher: digest::Context) -> bool {
        self.0.ends_with(&hex::encode(hasher.finish()))
    }
}

/// A name for a directory or a file, short enough for mount options and long enough not to be forged.
pub fn short_id(text: &str) -> String {
    Digest::of(text.as_bytes()).0["sha256:".len()..][..26].into()
}

impl Descriptor {
    fn is_layer(&self) -> bool {
        matches!(self.media_type.rsplit_once(".tar"), Some((_, "" | "+gzip" | ".gzip" | "+zstd" | ".zstd")))
    }
}

impl Platform {
    /// An image that does not say is taken to be for this machine.
    fn is_native(&self) -> bool {
        ["", "linux"].contains(&&*self.os) && ["", machine::architecture()].contains(&&*self.architecture)
    }

    fn is_baseline(&self) -> bool {
        ["", "v1", "v8"].contains(&&*self.variant)
    }

    fn mismatch<'a>(offered: impl Iterator<Item = &'a Self>) -> Failure {
        let offered: Vec<_> = offered
            .filter(|it| it.os != "unknown")
            .map(|it| format!("{}/{}", it.os, it.architecture))
            .collect();
        let message = format!(
            "it is built for [{}], and not for linux/{}",
            offered.join(", "),
            machine::architecture()
        );
        Failure::new(Ending::ImageNotFound, message)
    }
}

/// The entry of an index that is for this machine.
pub fn choose(index: &[Descriptor]) -> Result<&Descriptor, Failure> {
    let native = index.iter().filter(|it| it.platform.as_ref().is_none_or(Platform::is_native));
    let best = native.min_by_key(|it| it.platform.as_ref().map(|it| !it.is_baseline()).map_or(2, u8::from));
    best.ok_or_else(|| Platform::mismatch(index.iter().filter_map(|it| it.platform.as_ref())))
}

#[derive(Deserialize)]
pub struct ConfigFile {
    #[serde(flatten)]
    platform: Platform,
    config: Option<Config>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Config {
    pub user: Option<String>,
    env: Option<Vec<String>>,
    pub entrypoint: Option<Vec<String>>,
    pub cmd: Option<Vec<String>>,
    working_dir: Option<String>,
    stop_signal: Option<String>,
    pub volumes: Option<BTreeMap<String, serde_json::Value>>,
}

/// All that is needed to run an image whose layers are unpacked.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Image {
    /// Lowest first. A layer's id stands for it and for all that are beneath it.
    pub layers: Vec<String>,
    pub config: Config,
}

impl Image {
    pub fn new(layers: &[Descriptor], file: ConfigFile) -> Result<Self, Failure> {
        if !file.platform.is_native() {
            return Err(Platform::mismatch([&file.platform].into_iter()));
        }
        if layers.len() > MAX_LAYERS {
            return Err(Failure::invalid(format!("it has more than {MAX_LAYERS} layers")));
        }
        if let Some(Descriptor { media_type, .. }) = layers.iter().find(|it| !it.is_layer()) {
            let message = format!("it is not a container image: a layer is of type {media_type:?}");
            return Err(Failure::invalid(message));
        }
        let ids = layers.iter().scan(String::new(), |id, layer| {
            *id = short_id(&format!("{id} {}", layer.digest.0));
            Some(id.clone())
        });
        Ok(Self { layers: ids.collect(), config: file.config.unwrap_or_default() })
    }

    pub fn variables(&self) -> BTreeMap<String, String> {
        let own = self.config.env.iter().flatten().filter_map(|pair| pair.split_once('='));
        [("PATH", DEFAULT_PATH)]
            .into_iter()
            .chain(own)
            .map(|(name, value)| (name.into(), value.into()))
            .collect()
    }

    /// An image can name it as `SIGQUIT`, `QUIT` or `3`.
    pub fn stop_signal(&self) -> Signal {
        let name = self.config.stop_signal.as_deref().unwrap_or_default().to_uppercase();
        let by_number = name.parse::<i32>().ok().and_then(|number| number.try_into().ok());
        by_number.or(format!("SIG{}", name.trim_start_matches("SIG")).parse().ok()).unwrap_or(Signal::SIGTERM)
    }

    pub fn working_dir(&self) -> String {
        format!("/{}", self.config.working_dir.as_deref().unwrap_or_default().trim_start_matches('/'))
    }
}
