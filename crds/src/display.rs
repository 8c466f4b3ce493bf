//! One spelling of an enum's variants, for JSON and for people.

/// Displays an enum's unit variants by name, as they are serialized.
macro_rules! display_by_name {
    ($($name:ty),+) => {$(
        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                serde::Serialize::serialize(self, f)
            }
        }
    )+};
}
pub(crate) use display_by_name;
