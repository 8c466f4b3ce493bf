//! The ConfigMaps and Secrets that the server has sent on this connection, which all tasks share.

use std::{collections::HashMap, sync::Arc};

use protocol::link::{Input, MAX_SHARED_BYTES, Work};

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Mismatch {
    #[error("the server sent more than {} MiB of ConfigMaps and Secrets to keep", MAX_SHARED_BYTES >> 20)]
    TooMuch,
    #[error("the server named {0} without sending it")]
    Unknown(String),
}

#[derive(Default)]
pub struct InputCache {
    inputs: HashMap<String, Arc<Input>>,
    bytes: usize,
}

fn size(id: &str, input: &Input) -> usize {
    id.len() + input.values.iter().map(|(key, value)| key.len() + value.0.len()).sum::<usize>()
}

impl InputCache {
    pub fn add(&mut self, id: String, mut input: Input) -> Result<(), Mismatch> {
        if let Some(earlier) = self.remove(&id) {
            input.values.extend(Arc::unwrap_or_clone(earlier).values);
        }
        self.bytes += size(&id, &input);
        self.inputs.insert(id, Arc::new(input));
        if self.bytes > MAX_SHARED_BYTES { Err(Mismatch::TooMuch) } else { Ok(()) }
    }

    pub fn forget(&mut self, ids: &[String]) {
        for id in ids {
            self.remove(id);
        }
    }

    fn remove(&mut self, id: &str) -> Option<Arc<Input>> {
        self.inputs.remove(id).inspect(|input| self.bytes -= size(id, input))
    }

    /// Gives the work the inputs that it only names.
    pub fn supply(&self, work: &mut Work) -> Result<(), Mismatch> {
        for id in work.shared_inputs.drain(..) {
            work.inputs.push(self.inputs.get(&id).cloned().ok_or(Mismatch::Unknown(id))?);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use crds::{Binary, InputKind};

    use super::*;

    fn input(key: &str, bytes: usize) -> Input {
        let values = [(key.into(), Binary(vec![0; bytes]))].into();
        Input { kind: InputKind::ConfigMap, name: "c".into(), values }
    }

    fn keys(cache: &InputCache, id: &str) -> Result<Vec<String>, Mismatch> {
        let mut work = Work { shared_inputs: vec![id.into()], ..Work::default() };
        cache.supply(&mut work)?;
        Ok(work.inputs[0].values.keys().cloned().collect())
    }

    #[test]
    fn keys_add_up_until_they_are_forgotten_and_only_up_to_the_limit() {
        let mut cache = InputCache::default();
        cache.add("c@1".into(), input("a", MAX_SHARED_BYTES / 2)).unwrap();
        cache.add("c@1".into(), input("b", 1)).unwrap();
        assert_eq!(keys(&cache, "c@1").unwrap(), ["a", "b"]);
        cache.forget(&["c@1".into()]);
        assert_eq!(keys(&cache, "c@1"), Err(Mismatch::Unknown("c@1".into())));
        cache.add("c@2".into(), input("a", MAX_SHARED_BYTES / 2)).unwrap();
        assert_eq!(cache.add("c@3".into(), input("a", MAX_SHARED_BYTES / 2)), Err(Mismatch::TooMuch));
    }
}
