//! A safe function for each kernel in `kernels/`, in a file of the same name or, for Parquet, in
//! `page_batch.rs`. Each checks the lengths that its kernel relies on, and queues it without waiting
//! unless it returns host values. `abi.rs` has the kernels' signatures and parameter types.

#[allow(clippy::upper_case_acronyms, clippy::type_complexity, reason = "it mirrors the kernels")]
pub(super) mod abi;
mod accumulate;
mod aggregate;
mod bfs;
mod bitmap;
#[cfg(feature = "datafusion")]
pub mod compress;
mod concat;
mod copy;
mod elements;
mod encode_pages;
mod encode_values;
mod expression;
mod fold;
mod gather;
mod graph;
mod hash_groups;
mod holistic;
mod join;
mod keys;
mod order;
mod page;
mod page_batch;
mod page_steps;
mod partition;
mod radix_sort;
mod segmented_sort;
mod select;
mod split;
mod threshold;
mod wavelet;
mod window;
mod words;
mod zstd;

pub use abi::{
    Accumulation, Arithmetic, BIN_BIAS, Beyond, BfsReport as Report, BfsStrategy as Strategy,
    Bivariate, Conversion, Encoding, Form, INFINITE_BIN, Index, KeyLayout, LevelLayout, Levels,
    LimbKind, Literals, Outcome, PageEncoding, Section, Storage, ValueOrder,
};
pub use accumulate::{Accumulator, Conditions, Operand};
pub use aggregate::Numbers;
pub use bfs::{Graph, Tree};
pub use bitmap::Marks;
pub use concat::Piece;
pub use elements::Elements;
pub use encode_pages::{EncodedPages, PageToEncode};
pub use encode_values::PhysicalValues;
pub use expression::{Cells, Invocation};
pub use fold::{Fold, Prefixes};
pub use gather::{Batches, Strings};
pub use graph::Lists;
pub use hash_groups::{Grouping, KeyColumn, KeyColumns};
pub use holistic::{Quantile, RankedRanges, discrete_rank};
pub use join::{KeyRanges, Matches, Pairs};
pub use keys::{Field, Limb, LimbRange, PackedField};
pub use order::Order;
pub use page::{Cast, Codec, Fault, Nulls, Packet, Page};
pub use partition::Moves;
pub use select::{SelectedRows, Verdicts};
pub use window::{Bound, Partitions, Ranges, Ranking};
pub use words::{Entries, Words};
pub use zstd::{FrameEnd, ZstdBlock};

/// The instructions of expressions and the tables that they read, which `kernels/program.cuh` and
/// its neighbours explain.
pub mod instructions {
    pub use super::abi::{
        CalendarFunction, CaseMapping, ClockChange, FloatFunction, Instruction, ListedText,
        NO_IMMEDIATE, Opcode, Outcomes, SIGNED_ZEROS, TextBuilder, TextFunction, Type,
    };
}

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
