//! One user does not harm the rest.
