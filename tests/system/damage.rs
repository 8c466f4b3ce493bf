//! A store that is copied, cut short or damaged.
