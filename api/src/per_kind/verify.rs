//! Whether a stored value is the object that its key names.

use crds::Resource;
use records::Unreadable;
use store::Entry;

pub fn verify<R: Resource>(entry: &Entry) -> Result<(), Unreadable> {
    let unreadable = |cause| Unreadable { key: entry.key.to_string(), cause };
    // Decoding does not check the text of fields that it does not know.
    str::from_utf8(&entry.value).map_err(|error| unreadable(error.to_string()))?;
    let own_key = records::keys::of(&records::read::<R>(&entry.key, &entry.value)?);
    if own_key == entry.key { Ok(()) } else { Err(unreadable(format!("it calls itself {own_key:?}"))) }
}
