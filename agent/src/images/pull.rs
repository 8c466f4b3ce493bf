//! Fetches what the image store lacks of one image.
//!
//! A manifest can name any digest, so a layer that is on disk is not simply handed over. A registry that has
//! sent its bytes is asked whether this repository has it too. Any other registry could lie, and has to send them.

use std::{future::pending, sync::Arc};

use futures::{StreamExt, stream};
use tokio::{
    sync::{OwnedMutexGuard, mpsc},
    task::spawn_blocking,
};

use super::{
    manifest::{self, Descriptor, Digest, Image, Manifest},
    registry::{self, RepositoryClient},
    store::{Download, ImageStore, LayerGuard},
    unpack::unpack,
};
use crate::contract::failure::{Doing, Failure};

const CONCURRENT_DOWNLOADS: usize = 3;
/// An index can list further indexes.
const MAX_INDEX_DEPTH: usize = 4;

/// A layer that has to be downloaded, or at least asked about.
struct Wanted {
    position: usize,
    id: String,
    blob: Descriptor,
    /// Held if this registry has yet to send the layer, so that other pulls from it wait for this one.
    lock: Option<OwnedMutexGuard<()>>,
}

pub async fn pull(
    store: &Arc<ImageStore>,
    from: &RepositoryClient,
    digest: &Digest,
    id: &str,
) -> Result<(Arc<Image>, LayerGuard), Failure> {
    let (config, blobs) = for_this_machine(from, digest).await?;
    let image = Arc::new(Image::new(&blobs, registry::document(from, "blobs", &config.digest).await?)?);
    let guard = store.hold(image.layers.clone());
    let source = &from.name.registry;

    // Layers are locked lowest first, so pulls that share layers wait for each other and never deadlock.
    let mut wanted = Vec::new();
    for (position, (id, blob)) in image.layers.iter().cloned().zip(blobs).enumerate() {
        let lock = store.fetch_lock(source, &id).lock_owned().await;
        let lock = (!store.has_layer_from(source, &id)).then_some(lock);
        wanted.push(Wanted { position, id, blob, lock });
    }

    // Each layer is unpacked as soon as those beneath it are, so it stays whatever becomes of those above.
    let (sender, mut arrivals) = mpsc::unbounded_channel();
    let fetches: Vec<_> = wanted.into_iter().map(|layer| fetch(store, from, layer)).collect();
    let fetch_all = async move {
        let mut fetches = stream::iter(fetches).buffered(CONCURRENT_DOWNLOADS);
        while let Some(fetched) = fetches.next().await {
            let has_failed = fetched.is_err();
            if sender.send(fetched).is_err() || has_failed {
                break;
            }
        }
        drop((fetches, sender));
        pending().await
    };
    let store_all = async {
        while let Some(fetched) = arrivals.recv().await {
            let Some((layer, download)) = fetched? else { continue };
            // The work goes on if this future is dropped, so it holds all that it relies on.
            let guard = store.hold(image.layers.clone());
            let store = store.clone();
            let image = image.clone();
            let source = source.clone();
            let work = spawn_blocking(move || {
                let _held = (layer.lock, guard);
                unpack_into(&store, download, &layer.id, &image.layers[..layer.position])?;
                store.add_source(&source, &layer.id).doing("store a layer")
            });
            work.await.doing("unpack a layer")??;
        }
        Ok::<_, Failure>(())
    };
    tokio::select! {
        stored = store_all => stored?,
        never = fetch_all => never,
    }
    store.add_image(id, &image, &from.requester).doing("record the image")?;
    Ok((image, guard))
}

/// The configuration and the layers of the image that is for this machine.
async fn for_this_machine(
    from: &RepositoryClient,
    digest: &Digest,
) -> Result<(Descriptor, Vec<Descriptor>), Failure> {
    let mut digest = digest.clone();
    for _ in 0..MAX_INDEX_DEPTH {
        match registry::document(from, "manifests", &digest).await? {
            Manifest { manifests: Some(index), .. } => digest = manifest::choose(&index)?.digest.clone(),
            Manifest { config: Some(config), layers, .. } => return Ok((config, layers)),
            Manifest { .. } => break,
        }
    }
    Err(Failure::invalid(
        "its manifest is of a kind that is obsolete or unknown; push it again with a current tool",
    ))
}

/// `None` if the layer on disk may be used as it is.
async fn fetch(
    store: &ImageStore,
    from: &RepositoryClient,
    layer: Wanted,
) -> Result<Option<(Wanted, Download)>, Failure> {
    if layer.lock.is_none() && registry::has_blob(from, &layer.blob.digest).await? {
        return Ok(None);
    }
    // The key includes the repository, so that no other repository can finish this download by supplying only its
    // end.
    let key = format!("{}/{} {}", from.name.registry, from.name.repository, layer.id);
    let download = store.downloads.take(key, &layer.blob.digest, &store.partial()).doing("store a layer")?;
    let download = registry::complete(from, &layer.blob, download).await?;
    Ok(Some((layer, download)))
}

fn unpack_into(store: &ImageStore, download: Download, id: &str, beneath: &[String]) -> Result<(), Failure> {
    let blob = download.into_file().doing("read a layer")?;
    if store.cache().has_layer(id) {
        return Ok(());
    }
    let scratch = store.scratch().doing("make room for a layer")?;
    unpack(blob, &store.layers(), beneath, &scratch.0)?;
    store.add_layer(id, &scratch).doing("store a layer")
}
