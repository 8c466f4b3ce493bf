//! Which images and layers are on disk, which are in use, and which go next. It does no I/O.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use crate::images::manifest::Image;

/// Credentials that rotate would otherwise add to an image's record for ever.
const MAX_GRANTS: usize = 64;

#[derive(Serialize, Deserialize)]
pub struct Record {
    #[serde(flatten)]
    pub image: Arc<Image>,
    /// The requesters to whom the registry has granted the image, the latest last.
    #[serde(default)]
    pub grants: Vec<String>,
}

impl Record {
    /// Returns whether that changed the record.
    pub fn set_granted(&mut self, requester: &str, is_granted: bool) -> bool {
        if self.grants.iter().any(|it| it == requester) == is_granted {
            return false;
        }
        self.grants.retain(|it| it != requester);
        self.grants.extend(is_granted.then(|| requester.to_owned()));
        self.grants.drain(..self.grants.len().saturating_sub(MAX_GRANTS));
        true
    }
}

#[derive(Default)]
pub struct Cache {
    pub records: HashMap<String, Record>,
    layers: BTreeMap<String, Layer>,
    uses: u64,
}

#[derive(Default)]
struct Layer {
    /// `None` until it is unpacked.
    bytes: Option<u64>,
    users: u32,
    /// The last use, and how far from the top of that image the layer was.
    eviction_order: (u64, usize),
}

/// What has been taken out of the cache, and is to be deleted.
#[derive(Debug, Default, PartialEq)]
pub struct Evicted {
    pub images: Vec<String>,
    pub layers: Vec<String>,
}

impl Cache {
    pub fn image(&self, id: &str) -> Option<Arc<Image>> {
        self.records.get(id).map(|record| record.image.clone())
    }

    /// An image that is there already keeps its grants.
    pub fn add_image(&mut self, id: String, image: Arc<Image>) -> &mut Record {
        self.records.entry(id).or_insert(Record { image, grants: Vec::new() })
    }

    pub fn has_layer(&self, id: &str) -> bool {
        self.layers.get(id).is_some_and(|layer| layer.bytes.is_some())
    }

    pub fn add_layer(&mut self, id: String, bytes: u64) {
        self.layers.entry(id).or_default().bytes = Some(bytes);
    }

    /// Keeps layers from being evicted. They need not be on disk yet.
    pub fn hold(&mut self, layers: &[String]) {
        layers.iter().for_each(|id| self.layers.entry(id.clone()).or_default().users += 1);
    }

    pub fn release(&mut self, layers: &[String]) {
        self.uses += 1;
        for (depth, id) in layers.iter().rev().enumerate() {
            if let Some(layer) = self.layers.get_mut(id) {
                layer.users = layer.users.saturating_sub(1);
                layer.eviction_order = (self.uses, depth);
            }
        }
    }

    /// Takes out the longest unused layers until the rest fit. A layer never goes before one on top of it.
    pub fn evict(&mut self, budget: u64) -> Evicted {
        self.layers.retain(|_, layer| layer.users > 0 || layer.bytes.is_some());
        let mut total: u64 = self.layers.values().filter_map(|layer| layer.bytes).sum();
        let unused = self.layers.iter().filter(|(_, layer)| layer.users == 0 && total > budget);
        let mut unused: Vec<_> = unused.map(|(id, layer)| (layer.eviction_order, id.clone())).collect();
        unused.sort();
        let mut evicted = Evicted::default();
        for (_, id) in unused {
            if total > budget {
                total -= self.layers.remove(&id).and_then(|layer| layer.bytes).unwrap_or(0);
                evicted.layers.push(id);
            }
        }
        let broken =
            self.records.extract_if(|_, it| it.image.layers.iter().any(|id| evicted.layers.contains(id)));
        evicted.images = broken.map(|(id, _)| id).collect();
        evicted
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_unused_go_first_and_what_is_shared_or_held_stays() {
        let mut cache = Cache::default();
        for (name, layers) in [("old", ["base", "a"]), ("new", ["base", "b"]), ("running", ["c", "d"])] {
            let image = Image { layers: layers.map(String::from).into(), ..Image::default() };
            cache.hold(&image.layers);
            image.layers.iter().for_each(|id| cache.add_layer(id.clone(), 10));
            if name != "running" {
                cache.release(&image.layers);
            }
            cache.add_image(name.into(), image.into());
        }
        assert_eq!(cache.evict(50), Evicted::default());
        assert_eq!(cache.evict(49), Evicted { images: vec!["old".into()], layers: vec!["a".into()] });
        assert_eq!(
            cache.evict(0),
            Evicted { images: vec!["new".into()], layers: vec!["b".into(), "base".into()] }
        );
        assert!(cache.image("running").is_some() && cache.has_layer("c"));
    }
}
