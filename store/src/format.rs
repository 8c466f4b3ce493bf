//! The version of what is stored.

/// The version of the stored data's layout, the values' included. A store of a newer one is refused.
pub const FORMAT: u32 = 1;
