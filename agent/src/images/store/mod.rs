//! The images on disk: `layers/ID`, a record `records/ID` for each image, and `partial` for everything else.
//!
//! Layers and records come and go by renaming, so whatever is in `layers` and `records` is whole.

mod cache;
mod download;

use std::{
    collections::HashMap,
    fs::{self, DirBuilder, File},
    io::{self, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
};

use tempfile::NamedTempFile;
use tokio::sync::Notify;
use uuid::Uuid;

pub use self::download::Download;
use self::{
    cache::{Cache, Record},
    download::Downloads,
};
use super::manifest::{Image, short_id};
use crate::linux::{
    disk::{Sizes, remove_tree},
    overlay,
};

type FetchLock = tokio::sync::Mutex<()>;

pub struct ImageStore {
    root: PathBuf,
    cache: Mutex<Cache>,
    pub downloads: Arc<Downloads>,
    fetch_locks: Mutex<HashMap<String, Weak<FetchLock>>>,
    /// Told whenever there may be something to evict.
    pub released: Notify,
}

/// Keeps layers from being evicted.
pub struct LayerGuard {
    store: Arc<ImageStore>,
    layers: Vec<String>,
}

impl Drop for LayerGuard {
    fn drop(&mut self) {
        self.store.cache().release(&self.layers);
        self.store.released.notify_one();
    }
}

/// A directory in `partial`, which is deleted when this is dropped.
pub struct Scratch(pub PathBuf);

impl Drop for Scratch {
    fn drop(&mut self) {
        remove_tree(&self.0);
    }
}

/// A layer's size is kept beside it, so that a start need not measure them all.
const SIZE_SUFFIX: &str = "size";
/// The registries that have sent a layer's bytes are kept beside it too, a line for each.
const SOURCES_SUFFIX: &str = "sources";

impl ImageStore {
    pub fn open(root: PathBuf) -> io::Result<Arc<Self>> {
        let store = Self {
            root,
            cache: Mutex::default(),
            downloads: Arc::default(),
            fetch_locks: Mutex::default(),
            released: Notify::new(),
        };
        remove_tree(&store.partial());
        for directory in [store.layers(), store.records(), store.partial()] {
            // Layers hold setuid programs, which the host's users must not reach.
            DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
        }
        let mut cache = store.cache();
        for entry in fs::read_dir(store.layers())? {
            let path = entry?.path();
            let bytes =
                fs::read_to_string(path.with_extension(SIZE_SUFFIX)).ok().and_then(|text| text.parse().ok());
            if path.extension().is_none() {
                cache.add_layer(name_of(&path), bytes.unwrap_or_else(|| Sizes::beneath(&path).sum()));
            }
        }
        let mut records: Vec<_> = fs::read_dir(store.records())?.collect::<io::Result<_>>()?;
        records.sort_by_cached_key(|record| record.metadata().and_then(|it| it.modified()).ok());
        for path in records.iter().map(fs::DirEntry::path) {
            let record = serde_json::from_slice::<Record>(&fs::read(&path)?).ok();
            match record.filter(|record| record.image.layers.iter().all(|id| cache.has_layer(id))) {
                Some(record) => {
                    cache.release(&record.image.layers);
                    cache.records.insert(name_of(&path), record);
                }
                None => fs::remove_file(path)?,
            }
        }
        drop(cache);
        Ok(store.into())
    }

    pub fn layers(&self) -> PathBuf {
        self.root.join("layers")
    }

    fn records(&self) -> PathBuf {
        self.root.join("records")
    }

    pub fn partial(&self) -> PathBuf {
        self.root.join("partial")
    }

    pub fn cache(&self) -> MutexGuard<'_, Cache> {
        self.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn hold(self: &Arc<Self>, layers: Vec<String>) -> LayerGuard {
        self.cache().hold(&layers);
        LayerGuard { store: self.clone(), layers }
    }

    pub fn find(self: &Arc<Self>, id: &str) -> Option<(Arc<Image>, LayerGuard)> {
        let mut cache = self.cache();
        let image = cache.image(id)?;
        cache.hold(&image.layers);
        Some((image.clone(), LayerGuard { store: self.clone(), layers: image.layers.clone() }))
    }

    /// The lock to hold while a layer is fetched. Each registry has its own, so that a slow one holds up no other.
    pub fn fetch_lock(&self, registry: &str, layer: &str) -> Arc<FetchLock> {
        let mut fetch_locks = self.fetch_locks.lock().unwrap_or_else(PoisonError::into_inner);
        fetch_locks.retain(|_, lock| lock.strong_count() > 0);
        let entry = fetch_locks.entry(format!("{registry} {layer}")).or_default();
        let lock = entry.upgrade().unwrap_or_default();
        *entry = Arc::downgrade(&lock);
        lock
    }

    /// Whether the layer is there, and this registry is known to have sent it.
    pub fn has_layer_from(&self, registry: &str, layer: &str) -> bool {
        let sources = fs::read_to_string(self.layers().join(layer).with_extension(SOURCES_SUFFIX));
        sources.is_ok_and(|sources| sources.contains(&short_id(registry))) && self.cache().has_layer(layer)
    }

    pub fn add_source(&self, registry: &str, layer: &str) -> io::Result<()> {
        if self.has_layer_from(registry, layer) {
            return Ok(());
        }
        let path = self.layers().join(layer).with_extension(SOURCES_SUFFIX);
        File::options()
            .append(true)
            .create(true)
            .open(path)?
            .write_all((short_id(registry) + "\n").as_bytes())
    }

    pub fn scratch(&self) -> io::Result<Scratch> {
        let path = self.partial().join(Uuid::new_v4().to_string());
        fs::create_dir(&path).map(|()| Scratch(path))
    }

    /// Takes in the layer that was unpacked in `scratch`, once it would survive a power cut.
    pub fn add_layer(&self, id: &str, scratch: &Scratch) -> io::Result<()> {
        let unpacked = scratch.0.join(overlay::UPPER);
        let place = self.layers().join(id);
        let bytes: u64 = Sizes::beneath(&unpacked).sum();
        nix::unistd::syncfs(File::open(&unpacked)?)?;
        fs::write(place.with_extension(SIZE_SUFFIX), bytes.to_string())?;
        let mut cache = self.cache();
        if !cache.has_layer(id) {
            fs::rename(unpacked, place)?;
            cache.add_layer(id.into(), bytes);
        }
        Ok(())
    }

    pub fn add_image(&self, id: &str, image: &Arc<Image>, requester: &str) -> io::Result<()> {
        let mut cache = self.cache();
        let record = cache.add_image(id.into(), image.clone());
        record.set_granted(requester, true);
        self.write_record(id, record)
    }

    pub fn is_granted(&self, id: &str, requester: &str) -> bool {
        self.cache().records.get(id).is_some_and(|record| record.grants.iter().any(|it| it == requester))
    }

    /// Notes what the registry has said to a requester about one image, or with no id about all.
    pub fn set_granted(&self, id: Option<&str>, requester: &str, is_granted: bool) {
        for (name, record) in &mut self.cache().records {
            if id.is_none_or(|id| id == name)
                && record.set_granted(requester, is_granted)
                && let Err(error) = self.write_record(name, record)
            {
                tracing::warn!("cannot record who may use an image: {error}");
                // The old record must not bring a grant back at the next start.
                drop(fs::remove_file(self.records().join(name)));
            }
        }
    }

    /// A record that a power cut has emptied is not JSON, and is dropped at the next start.
    fn write_record(&self, id: &str, record: &Record) -> io::Result<()> {
        let mut file = NamedTempFile::new_in(self.partial())?;
        file.write_all(&serde_json::to_vec(record)?)?;
        Ok(file.into_temp_path().persist(self.records().join(id))?)
    }

    /// Deletes unused images until the rest fit in the budget, beside the interrupted downloads.
    pub fn evict(&self, budget: u64) {
        let budget = budget - self.downloads.trim(budget);
        let mut cache = self.cache();
        let evicted = cache.evict(budget);
        evicted.images.iter().for_each(|id| drop(fs::remove_file(self.records().join(id))));
        let moved = evicted.layers.iter().map(|id| {
            tracing::debug!(layer = id, "evicted");
            let place = self.layers().join(id);
            let trash = Scratch(self.partial().join(Uuid::new_v4().to_string()));
            for suffix in [SIZE_SUFFIX, SOURCES_SUFFIX] {
                drop(fs::remove_file(place.with_extension(suffix)));
            }
            drop(fs::rename(place, &trash.0));
            trash
        });
        let trash: Vec<_> = moved.collect();
        // Deleting takes long, so it waits until the cache is unlocked.
        drop(cache);
        drop(trash);
    }
}

fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into()
}
