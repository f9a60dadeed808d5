//! A safe function for each kernel in `kernels/`, in a file of the same name. Each checks the
//! lengths that its kernel relies on, and queues it without waiting unless it returns host values.
//! The `Raw` structs mirror the kernels' parameter types.

mod bitmap;
mod concat;
mod gather;
mod keys;
mod prefix_sum;
mod radix_sort;
mod segmented_sort;
mod threshold;
mod words;

pub use concat::Piece;
pub use gather::{Batches, Strings};
pub use keys::{Field, Limb, LimbKind};
pub use segmented_sort::Order;
pub use words::{Entries, Words};

/// The widest load, up to 16 bytes, that divides `width`.
fn unit_of(width: usize) -> usize {
    1 << (width | 16).trailing_zeros()
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_fatbin_was_built_from_these_sources() {
        let check = std::process::Command::new("kernels/build").arg("--check").output().unwrap();
        assert!(check.status.success(), "{}", String::from_utf8_lossy(&check.stderr));
    }
}
