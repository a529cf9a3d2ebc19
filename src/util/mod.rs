//! Utilities that know nothing of achievements: collections, JSON, text, locks and error reporting.

mod collections;
mod error;
pub(crate) mod json;
mod subscription;
mod sync;
pub(crate) mod text;
mod versioned_vec;

pub(crate) use collections::{HashMap, HashSet, LinkedHashMap, RandomState, SharedMap};
pub use error::{BoxError, Problem, SaveError, StorageError};
pub(crate) use error::{Reporter, catch_panic};
pub use subscription::Subscription;
pub(crate) use subscription::{Key, Registry};
pub(crate) use sync::{lock, try_lock};
pub(crate) use versioned_vec::{ITEMS_PER_CHUNK, VersionedVec};

/// Implements `Debug` as the type's name alone. Generic parameters follow the type.
macro_rules! opaque_debug {
    ($name:ident $(<$($argument:tt),+>)? $(, $($parameters:tt)+)?) => {
        impl$(<$($parameters)+>)? std::fmt::Debug for $name$(<$($argument),+>)? {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    };
}
pub(crate) use opaque_debug;
