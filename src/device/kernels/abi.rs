//! What Rust and the kernels share. `kernels/bindings` writes this file from the kernels' sources, which
//! explain each item. Clang has computed the sizes and offsets that it asserts.

#![allow(dead_code, non_camel_case_types, non_upper_case_globals, clippy::enum_variant_names)]

use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use crate::device::launch::{Address, Kernel};

pub const WARP: u32 = 32;
pub const BIN_BIAS: u32 = 1120;
pub const INFINITE_BIN: u32 = 64;
#[repr(C)]
#[repr(align(16))]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes)]
pub struct View {
    pub length: u32,
    pub prefix: u32,
    pub position_high: u32,
    pub position_low: u32,
}
pub const View_INLINE_BYTES: u32 = 12;
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of View"][::std::mem::size_of::<View>() - 16usize];
    ["Alignment of View"][::std::mem::align_of::<View>() - 16usize];
    ["Offset of field: View::length"][::std::mem::offset_of!(View, length) - 0usize];
    ["Offset of field: View::prefix"][::std::mem::offset_of!(View, prefix) - 4usize];
    ["Offset of field: View::position_high"][::std::mem::offset_of!(View, position_high) - 8usize];
    ["Offset of field: View::position_low"][::std::mem::offset_of!(View, position_low) - 12usize];
};
#[repr(u32)]
#[derive(Clone, Hash, PartialEq, Eq, Copy, Debug, Immutable, IntoBytes, FromZeros)]
pub enum LimbKind {
    Bit = 0,
    Integer = 1,
    Float = 2,
    Number = 3,
    Saturated = 4,
    Bytes = 5,
    Text = 6,
    Length = 7,
}
#[repr(C)]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes, FromZeros)]
pub struct Limb {
    pub values: Address,
    pub validity: Address,
    pub heap: Address,
    pub flip: u64,
    pub stride: u32,
    pub offset: u32,
    pub width: u32,
    pub kind: LimbKind,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of Limb"][::std::mem::size_of::<Limb>() - 48usize];
    ["Alignment of Limb"][::std::mem::align_of::<Limb>() - 8usize];
    ["Offset of field: Limb::values"][::std::mem::offset_of!(Limb, values) - 0usize];
    ["Offset of field: Limb::validity"][::std::mem::offset_of!(Limb, validity) - 8usize];
    ["Offset of field: Limb::heap"][::std::mem::offset_of!(Limb, heap) - 16usize];
    ["Offset of field: Limb::flip"][::std::mem::offset_of!(Limb, flip) - 24usize];
    ["Offset of field: Limb::stride"][::std::mem::offset_of!(Limb, stride) - 32usize];
    ["Offset of field: Limb::offset"][::std::mem::offset_of!(Limb, offset) - 36usize];
    ["Offset of field: Limb::width"][::std::mem::offset_of!(Limb, width) - 40usize];
    ["Offset of field: Limb::kind"][::std::mem::offset_of!(Limb, kind) - 44usize];
};
#[repr(C)]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes)]
pub struct Entries {
    pub words: Address,
    pub rows: Address,
}
#[repr(C)]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes, Default)]
pub struct ByKey {
    pub rest: Address,
    pub limbs: u64,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of ByKey"][::std::mem::size_of::<ByKey>() - 16usize];
    ["Alignment of ByKey"][::std::mem::align_of::<ByKey>() - 8usize];
    ["Offset of field: ByKey::rest"][::std::mem::offset_of!(ByKey, rest) - 0usize];
    ["Offset of field: ByKey::limbs"][::std::mem::offset_of!(ByKey, limbs) - 8usize];
};
pub const THREADS: u32 = 256;
pub const FOLD_ITEMS: u32 = 64;
pub const SCAN_BYTES_PER_THREAD: u32 = 184;
pub const SCAN_LOOK_BACK: u32 = 64;
pub const SCAN_BLOCKS_PER_SM: u32 = 4;
pub const SCAN_TILES_AHEAD: u32 = 96;
pub const RADIX_THREADS: u32 = 256;
pub const RADIX_BLOCKS_PER_SM: u32 = 2;
pub const RADIX_ITEMS_32: u32 = 36;
pub const RADIX_ITEMS_64: u32 = 24;
pub const WARPSORT_ITEMS: u32 = 8;
pub const WARPSORT_BINS: u32 = 3;
pub const TILES_PER_SM: u32 = 4;
pub const MERGES_PER_SM: u32 = 6;
pub const WORD_FIELDS: u32 = 16;
pub const HASH_KEY_COLUMNS: u32 = 32;
pub const PARTITION_ITEMS: u32 = 16;
pub const ACCUMULATE_TILE: u32 = 8192;
pub const GROUP_CACHE_DIGITS: u32 = 4096;
pub const ACCUMULATE_BLOCKS_PER_SM: u32 = 4;
pub const ACCUMULATORS_PER_LAUNCH: u32 = 8;
pub const EXPRESSION_COLUMNS: u32 = 32;
pub const EXPRESSION_DEPTH: u32 = 32;
pub const FUNCTION_BLOCKS_PER_SM: u32 = 4;
pub const SLICE_BYTES: u32 = 64;
pub const WAYPOINT_BYTES: u32 = 16;
pub const BYTE_TILE: u32 = 8192;
pub const VALUE_TILE: u32 = 4096;
pub const COPY_TILE: u32 = 32768;
pub const CHECKSUM_TILE: u32 = 32768;
pub const DELTA_THREADS: u32 = 512;
pub const PARSE_BLOCKS_PER_SM: u32 = 5;
pub const EXPAND_BLOCKS_PER_SM: u32 = 6;
pub const LONE_COPY_BYTES: u32 = 96;
pub const SELECT_ITEMS: u32 = 16;
pub const MOST_CONJUNCTS: u32 = 16;
pub const SELECTED_BLOCKS_PER_SM: u32 = 5;
pub const RELAY_JOBS: u32 = 4;
pub const RELAYS_PER_SM: u32 = 6;
pub const ZSTD_TILES_AT_ONCE: u32 = 6;
pub const PIECE_BYTES: u32 = 32768;
pub const LEAD_IN_BYTES: u32 = 8192;
pub const MATCH_HASH_BITS: u32 = 13;
pub const BFS_THREADS: u32 = 1024;
pub const BFS_ITEMS: u32 = 4;
pub const BFS_THREAD_DEGREE: u32 = 32;
pub const BFS_WARP_DEGREE: u32 = 256;
pub const BFS_PIECE: u32 = 4096;
pub const BFS_DRAW: u32 = 64;
pub const BFS_SCANNED_PER_EDGE: u32 = 8;
pub const BFS_SKIPPED_PER_EDGE: u32 = 18;
#[repr(u32)]
#[derive(Clone, Hash, PartialEq, Eq, Copy, Debug, Immutable, IntoBytes, FromZeros)]
pub enum Accumulation {
    Count = 0,
    SumSigned = 1,
    SumUnsigned = 2,
    BitAnd = 3,
    BitOr = 4,
    BitXor = 5,
    First = 6,
    TopBin = 7,
    HighBin = 8,
    LowBin = 9,
}
#[repr(C)]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes, FromZeros)]
pub struct Accumulator {
    pub conditions: [Address; 3usize],
    pub values: Address,
    pub highs: Address,
    pub lows: Address,
    pub top_bins: Address,
    pub states: Address,
    pub order: [Limb; 4usize],
    pub order_limbs: u32,
    pub width: u32,
    pub digits: u32,
    pub stride: u32,
    pub operation: Accumulation,
    pub identity: u32,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of Accumulator"][::std::mem::size_of::<Accumulator>() - 280usize];
    ["Alignment of Accumulator"][::std::mem::align_of::<Accumulator>() - 8usize];
    ["Offset of field: Accumulator::conditions"]
        [::std::mem::offset_of!(Accumulator, conditions) - 0usize];
    ["Offset of field: Accumulator::values"][::std::mem::offset_of!(Accumulator, values) - 24usize];
    ["Offset of field: Accumulator::highs"][::std::mem::offset_of!(Accumulator, highs) - 32usize];
    ["Offset of field: Accumulator::lows"][::std::mem::offset_of!(Accumulator, lows) - 40usize];
    ["Offset of field: Accumulator::top_bins"]
        [::std::mem::offset_of!(Accumulator, top_bins) - 48usize];
    ["Offset of field: Accumulator::states"][::std::mem::offset_of!(Accumulator, states) - 56usize];
    ["Offset of field: Accumulator::order"][::std::mem::offset_of!(Accumulator, order) - 64usize];
    ["Offset of field: Accumulator::order_limbs"]
        [::std::mem::offset_of!(Accumulator, order_limbs) - 256usize];
    ["Offset of field: Accumulator::width"][::std::mem::offset_of!(Accumulator, width) - 260usize];
    ["Offset of field: Accumulator::digits"]
        [::std::mem::offset_of!(Accumulator, digits) - 264usize];
    ["Offset of field: Accumulator::stride"]
        [::std::mem::offset_of!(Accumulator, stride) - 268usize];
    ["Offset of field: Accumulator::operation"]
        [::std::mem::offset_of!(Accumulator, operation) - 272usize];
    ["Offset of field: Accumulator::identity"]
        [::std::mem::offset_of!(Accumulator, identity) - 276usize];
};
#[repr(C)]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes, FromZeros)]
pub struct Accumulators {
    pub each: [Accumulator; 8usize],
    pub groups: Address,
    pub rows: u32,
    pub group_count: u32,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of Accumulators"][::std::mem::size_of::<Accumulators>() - 2256usize];
    ["Alignment of Accumulators"][::std::mem::align_of::<Accumulators>() - 8usize];
    ["Offset of field: Accumulators::each"][::std::mem::offset_of!(Accumulators, each) - 0usize];
    ["Offset of field: Accumulators::groups"]
        [::std::mem::offset_of!(Accumulators, groups) - 2240usize];
    ["Offset of field: Accumulators::rows"][::std::mem::offset_of!(Accumulators, rows) - 2248usize];
    ["Offset of field: Accumulators::group_count"]
        [::std::mem::offset_of!(Accumulators, group_count) - 2252usize];
};
pub const accumulate: Kernel<fn(all: Accumulators)> = Kernel::named("accumulate");
pub const round_binned: Kernel<
    fn(count: u32, tops: Address, highs: Address, lows: Address, out: Address),
> = Kernel::named("round_binned");
#[repr(C)]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes)]
pub struct Big {
    pub digits: [u32; 12usize],
}
pub const Big_DIGITS: u32 = 12;
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of Big"][::std::mem::size_of::<Big>() - 48usize];
    ["Alignment of Big"][::std::mem::align_of::<Big>() - 4usize];
    ["Offset of field: Big::digits"][::std::mem::offset_of!(Big, digits) - 0usize];
};
#[repr(C)]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes)]
pub struct Moments {
    pub count: f64,
    pub mean: f64,
    pub squared_deviations: f64,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of Moments"][::std::mem::size_of::<Moments>() - 24usize];
    ["Alignment of Moments"][::std::mem::align_of::<Moments>() - 8usize];
    ["Offset of field: Moments::count"][::std::mem::offset_of!(Moments, count) - 0usize];
    ["Offset of field: Moments::mean"][::std::mem::offset_of!(Moments, mean) - 8usize];
    ["Offset of field: Moments::squared_deviations"]
        [::std::mem::offset_of!(Moments, squared_deviations) - 16usize];
};
#[repr(C)]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes)]
pub struct Comoments {
    pub count: f64,
    pub x: f64,
    pub y: f64,
    pub xx: f64,
    pub yy: f64,
    pub xy: f64,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of Comoments"][::std::mem::size_of::<Comoments>() - 48usize];
    ["Alignment of Comoments"][::std::mem::align_of::<Comoments>() - 8usize];
    ["Offset of field: Comoments::count"][::std::mem::offset_of!(Comoments, count) - 0usize];
    ["Offset of field: Comoments::x"][::std::mem::offset_of!(Comoments, x) - 8usize];
    ["Offset of field: Comoments::y"][::std::mem::offset_of!(Comoments, y) - 16usize];
    ["Offset of field: Comoments::xx"][::std::mem::offset_of!(Comoments, xx) - 24usize];
    ["Offset of field: Comoments::yy"][::std::mem::offset_of!(Comoments, yy) - 32usize];
    ["Offset of field: Comoments::xy"][::std::mem::offset_of!(Comoments, xy) - 40usize];
};
#[repr(C)]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes, Default)]
pub struct Marks {
    pub bits: Address,
    pub ranks: Address,
    pub positions: Address,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of Marks"][::std::mem::size_of::<Marks>() - 24usize];
    ["Alignment of Marks"][::std::mem::align_of::<Marks>() - 8usize];
    ["Offset of field: Marks::bits"][::std::mem::offset_of!(Marks, bits) - 0usize];
    ["Offset of field: Marks::ranks"][::std::mem::offset_of!(Marks, ranks) - 8usize];
    ["Offset of field: Marks::positions"][::std::mem::offset_of!(Marks, positions) - 16usize];
};
#[repr(C)]
#[repr(align(8))]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes)]
pub struct Range {
    pub begin: u32,
    pub end: u32,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of Range"][::std::mem::size_of::<Range>() - 8usize];
    ["Alignment of Range"][::std::mem::align_of::<Range>() - 8usize];
    ["Offset of field: Range::begin"][::std::mem::offset_of!(Range, begin) - 0usize];
    ["Offset of field: Range::end"][::std::mem::offset_of!(Range, end) - 4usize];
};
pub const resize_integers: Kernel<
    fn(
        count: u32,
        from: Address,
        from_width: u32,
        rows: Marks,
        absent: u32,
        to: Address,
        to_width: u32,
    ),
> = Kernel::named("resize_integers");
pub const widen_unsigned: Kernel<fn(count: u32, values: Address, rows: Marks, states: Address)> =
    Kernel::named("widen_unsigned");
pub const lift_moments: Kernel<fn(count: u32, values: Address, rows: Marks, states: Address)> =
    Kernel::named("lift_moments");
pub const lift_comoments: Kernel<
    fn(count: u32, ys: Address, xs: Address, rows: Marks, states: Address),
> = Kernel::named("lift_comoments");
pub const number_rows: Kernel<fn(count: u32, rows: Marks, numbers: Address)> =
    Kernel::named("number_rows");
pub const replace_no_row: Kernel<fn(count: u32, numbers: Address, substitute: u32)> =
    Kernel::named("replace_no_row");
pub const count_in_ranges: Kernel<fn(count: u32, ranges: Address, rows: Marks, counts: Address)> =
    Kernel::named("count_in_ranges");
pub const find_nth: Kernel<fn(count: u32, ranges: Address, rows: Marks, n: i64, found: Address)> =
    Kernel::named("find_nth");
pub const float_means: Kernel<fn(count: u32, sums: Address, counts: Address)> =
    Kernel::named("float_means");
#[repr(C)]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes)]
pub struct IntegerSums {
    pub sums: Address,
    pub counts: Address,
    pub out: Address,
    pub overflowed: Address,
    pub sum_width: u32,
    pub out_width: u32,
    pub factor: u32,
    pub unused: u32,
    pub lowest: Big,
    pub highest: Big,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of IntegerSums"][::std::mem::size_of::<IntegerSums>() - 144usize];
    ["Alignment of IntegerSums"][::std::mem::align_of::<IntegerSums>() - 8usize];
    ["Offset of field: IntegerSums::sums"][::std::mem::offset_of!(IntegerSums, sums) - 0usize];
    ["Offset of field: IntegerSums::counts"][::std::mem::offset_of!(IntegerSums, counts) - 8usize];
    ["Offset of field: IntegerSums::out"][::std::mem::offset_of!(IntegerSums, out) - 16usize];
    ["Offset of field: IntegerSums::overflowed"]
        [::std::mem::offset_of!(IntegerSums, overflowed) - 24usize];
    ["Offset of field: IntegerSums::sum_width"]
        [::std::mem::offset_of!(IntegerSums, sum_width) - 32usize];
    ["Offset of field: IntegerSums::out_width"]
        [::std::mem::offset_of!(IntegerSums, out_width) - 36usize];
    ["Offset of field: IntegerSums::factor"][::std::mem::offset_of!(IntegerSums, factor) - 40usize];
    ["Offset of field: IntegerSums::unused"][::std::mem::offset_of!(IntegerSums, unused) - 44usize];
    ["Offset of field: IntegerSums::lowest"][::std::mem::offset_of!(IntegerSums, lowest) - 48usize];
    ["Offset of field: IntegerSums::highest"]
        [::std::mem::offset_of!(IntegerSums, highest) - 96usize];
};
pub const finish_integer_sums: Kernel<fn(count: u32, sums: IntegerSums)> =
    Kernel::named("finish_integer_sums");
pub const variances: Kernel<
    fn(count: u32, moments: Address, correction: u32, take_root: u32, out: Address),
> = Kernel::named("variances");
#[repr(u32)]
#[derive(Clone, Hash, PartialEq, Eq, Copy, Debug, Immutable, IntoBytes)]
pub enum Bivariate {
    Correlation = 0,
    SampleCovariance = 1,
    PopulationCovariance = 2,
    Slope = 3,
    Intercept = 4,
    RSquared = 5,
    MeanX = 6,
    MeanY = 7,
    SumXX = 8,
    SumYY = 9,
    SumXY = 10,
}
pub const bivariates: Kernel<
    fn(count: u32, states: Address, function: Bivariate, out: Address, defined: Address),
> = Kernel::named("bivariates");
pub type BfsLabel = u64;
#[repr(C)]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes)]
pub struct BfsLists {
    pub offsets: Address,
    pub neighbours: Address,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of BfsLists"][::std::mem::size_of::<BfsLists>() - 16usize];
    ["Alignment of BfsLists"][::std::mem::align_of::<BfsLists>() - 8usize];
    ["Offset of field: BfsLists::offsets"][::std::mem::offset_of!(BfsLists, offsets) - 0usize];
    ["Offset of field: BfsLists::neighbours"]
        [::std::mem::offset_of!(BfsLists, neighbours) - 8usize];
};
#[repr(C)]
#[repr(align(8))]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes)]
pub struct BfsPiece {
    pub vertex: u32,
    pub begin: u32,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of BfsPiece"][::std::mem::size_of::<BfsPiece>() - 8usize];
    ["Alignment of BfsPiece"][::std::mem::align_of::<BfsPiece>() - 8usize];
    ["Offset of field: BfsPiece::vertex"][::std::mem::offset_of!(BfsPiece, vertex) - 0usize];
    ["Offset of field: BfsPiece::begin"][::std::mem::offset_of!(BfsPiece, begin) - 4usize];
};
#[repr(C)]
#[repr(align(32))]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes)]
pub struct BfsLevel {
    pub queued: u64,
    pub pieces: u32,
    pub edges: u32,
    pub drawn: u32,
    pub __bindgen_padding_0: [u8; 12usize],
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of BfsLevel"][::std::mem::size_of::<BfsLevel>() - 32usize];
    ["Alignment of BfsLevel"][::std::mem::align_of::<BfsLevel>() - 32usize];
    ["Offset of field: BfsLevel::queued"][::std::mem::offset_of!(BfsLevel, queued) - 0usize];
    ["Offset of field: BfsLevel::pieces"][::std::mem::offset_of!(BfsLevel, pieces) - 8usize];
    ["Offset of field: BfsLevel::edges"][::std::mem::offset_of!(BfsLevel, edges) - 12usize];
    ["Offset of field: BfsLevel::drawn"][::std::mem::offset_of!(BfsLevel, drawn) - 16usize];
};
#[repr(u32)]
#[derive(Clone, Hash, PartialEq, Eq, Copy, Debug, Immutable, IntoBytes)]
pub enum BfsStrategy {
    SCAN_FREE = 0,
    SINGLE_SCAN = 1,
    DOUBLE_SCAN = 2,
    REUSE = 3,
    ADAPTIVE = 4,
}
#[repr(C)]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes, FromBytes, Default)]
pub struct BfsReport {
    pub levels: [u32; 4usize],
    pub early_labels: u32,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of BfsReport"][::std::mem::size_of::<BfsReport>() - 20usize];
    ["Alignment of BfsReport"][::std::mem::align_of::<BfsReport>() - 4usize];
    ["Offset of field: BfsReport::levels"][::std::mem::offset_of!(BfsReport, levels) - 0usize];
    ["Offset of field: BfsReport::early_labels"]
        [::std::mem::offset_of!(BfsReport, early_labels) - 16usize];
};
#[repr(C)]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes)]
pub struct BfsSearch {
    pub out: BfsLists,
    pub in_: BfsLists,
    pub starts: Address,
    pub labels: Address,
    pub queues: Address,
    pub pieces: Address,
    pub unreached: Address,
    pub reached: Address,
    pub block_counts: Address,
    pub levels: Address,
    pub arrivals: Address,
    pub report: Address,
    pub vertices: u32,
    pub edges: u32,
    pub start_count: u32,
    pub piece_room: u32,
    pub max_depth: u32,
    pub strategy: BfsStrategy,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of BfsSearch"][::std::mem::size_of::<BfsSearch>() - 136usize];
    ["Alignment of BfsSearch"][::std::mem::align_of::<BfsSearch>() - 8usize];
    ["Offset of field: BfsSearch::out"][::std::mem::offset_of!(BfsSearch, out) - 0usize];
    ["Offset of field: BfsSearch::in_"][::std::mem::offset_of!(BfsSearch, in_) - 16usize];
    ["Offset of field: BfsSearch::starts"][::std::mem::offset_of!(BfsSearch, starts) - 32usize];
    ["Offset of field: BfsSearch::labels"][::std::mem::offset_of!(BfsSearch, labels) - 40usize];
    ["Offset of field: BfsSearch::queues"][::std::mem::offset_of!(BfsSearch, queues) - 48usize];
    ["Offset of field: BfsSearch::pieces"][::std::mem::offset_of!(BfsSearch, pieces) - 56usize];
    ["Offset of field: BfsSearch::unreached"]
        [::std::mem::offset_of!(BfsSearch, unreached) - 64usize];
    ["Offset of field: BfsSearch::reached"][::std::mem::offset_of!(BfsSearch, reached) - 72usize];
    ["Offset of field: BfsSearch::block_counts"]
        [::std::mem::offset_of!(BfsSearch, block_counts) - 80usize];
    ["Offset of field: BfsSearch::levels"][::std::mem::offset_of!(BfsSearch, levels) - 88usize];
    ["Offset of field: BfsSearch::arrivals"][::std::mem::offset_of!(BfsSearch, arrivals) - 96usize];
    ["Offset of field: BfsSearch::report"][::std::mem::offset_of!(BfsSearch, report) - 104usize];
    ["Offset of field: BfsSearch::vertices"]
        [::std::mem::offset_of!(BfsSearch, vertices) - 112usize];
    ["Offset of field: BfsSearch::edges"][::std::mem::offset_of!(BfsSearch, edges) - 116usize];
    ["Offset of field: BfsSearch::start_count"]
        [::std::mem::offset_of!(BfsSearch, start_count) - 120usize];
    ["Offset of field: BfsSearch::piece_room"]
        [::std::mem::offset_of!(BfsSearch, piece_room) - 124usize];
    ["Offset of field: BfsSearch::max_depth"]
        [::std::mem::offset_of!(BfsSearch, max_depth) - 128usize];
    ["Offset of field: BfsSearch::strategy"]
        [::std::mem::offset_of!(BfsSearch, strategy) - 132usize];
};
pub const search_graph: Kernel<fn(search: BfsSearch)> = Kernel::named("search_graph");
pub const split_labels: Kernel<
    fn(
        labels: Address,
        vertices: u32,
        depths: Address,
        parents: Address,
        reached: Address,
        has_parent: Address,
    ),
> = Kernel::named("split_labels");
#[repr(C)]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes)]
pub struct Words {
    pub data: Address,
    pub width: u64,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of Words"][::std::mem::size_of::<Words>() - 16usize];
    ["Alignment of Words"][::std::mem::align_of::<Words>() - 8usize];
    ["Offset of field: Words::data"][::std::mem::offset_of!(Words, data) - 0usize];
    ["Offset of field: Words::width"][::std::mem::offset_of!(Words, width) - 8usize];
};
pub const DIGIT_BITS: u32 = 8;
pub const DIGITS: u32 = 256;
pub const mark_heads: Kernel<fn(words: Words, length: u32, heads: Address)> =
    Kernel::named("mark_heads");
pub const mark_changes: Kernel<fn(key: ByKey, length: u32, coarser: Address, heads: Address)> =
    Kernel::named("mark_changes");
pub const mark_positions: Kernel<fn(positions: Address, count: u32, bits: Address)> =
    Kernel::named("mark_positions");
pub const intersect_bits: Kernel<
    fn(a: Address, b: Address, c: Address, length: u32, out: Address),
> = Kernel::named("intersect_bits");
pub const count_bits: Kernel<fn(bits: Address, words: u32, counts: Address)> =
    Kernel::named("count_bits");
pub const list_bits: Kernel<
    fn(bits: Address, words: u32, starts: Address, ranks: Address, positions: Address),
> = Kernel::named("list_bits");
#[repr(C)]
#[repr(align(8))]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes)]
pub struct Waypoint {
    pub entry: u32,
    pub before: u32,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of Waypoint"][::std::mem::size_of::<Waypoint>() - 8usize];
    ["Alignment of Waypoint"][::std::mem::align_of::<Waypoint>() - 8usize];
    ["Offset of field: Waypoint::entry"][::std::mem::offset_of!(Waypoint, entry) - 0usize];
    ["Offset of field: Waypoint::before"][::std::mem::offset_of!(Waypoint, before) - 4usize];
};
#[repr(C)]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes)]
pub struct InputLink {
    pub exit: u32,
    pub yield_: u32,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of InputLink"][::std::mem::size_of::<InputLink>() - 8usize];
    ["Alignment of InputLink"][::std::mem::align_of::<InputLink>() - 4usize];
    ["Offset of field: InputLink::exit"][::std::mem::offset_of!(InputLink, exit) - 0usize];
    ["Offset of field: InputLink::yield_"][::std::mem::offset_of!(InputLink, yield_) - 4usize];
};
#[repr(C)]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes)]
pub struct OutputLink {
    pub waypoint: u32,
    pub status: u32,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of OutputLink"][::std::mem::size_of::<OutputLink>() - 8usize];
    ["Alignment of OutputLink"][::std::mem::align_of::<OutputLink>() - 4usize];
    ["Offset of field: OutputLink::waypoint"]
        [::std::mem::offset_of!(OutputLink, waypoint) - 0usize];
    ["Offset of field: OutputLink::status"][::std::mem::offset_of!(OutputLink, status) - 4usize];
};
pub const MOST_BLOCK_BYTES: u32 = 131072;
pub const ABSENT: u32 = 4294967295;
#[repr(C)]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes, Default, PartialEq)]
pub struct Section {
    pub start: u32,
    pub size: u32,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of Section"][::std::mem::size_of::<Section>() - 8usize];
    ["Alignment of Section"][::std::mem::align_of::<Section>() - 4usize];
    ["Offset of field: Section::start"][::std::mem::offset_of!(Section, start) - 0usize];
    ["Offset of field: Section::size"][::std::mem::offset_of!(Section, size) - 4usize];
};
#[repr(u32)]
#[derive(Clone, Hash, PartialEq, Eq, Copy, Debug, Immutable, IntoBytes)]
pub enum Literals {
    Raw = 0,
    Repeated = 1,
    OneStream = 2,
    FourStreams = 3,
}
#[repr(C)]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes)]
pub struct ZstdBlock {
    pub packet: u32,
    pub first_literal: u32,
    pub first_step: u32,
    pub kind: Literals,
    pub literal_count: u32,
    pub sequence_count: u32,
    pub literals: Section,
    pub tree: Section,
    pub sequences: [Section; 4usize],
    pub ends_frame: u32,
    pub frame_size: u32,
    pub checksum_at: u32,
    pub padding: u32,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of ZstdBlock"][::std::mem::size_of::<ZstdBlock>() - 88usize];
    ["Alignment of ZstdBlock"][::std::mem::align_of::<ZstdBlock>() - 4usize];
    ["Offset of field: ZstdBlock::packet"][::std::mem::offset_of!(ZstdBlock, packet) - 0usize];
    ["Offset of field: ZstdBlock::first_literal"]
        [::std::mem::offset_of!(ZstdBlock, first_literal) - 4usize];
    ["Offset of field: ZstdBlock::first_step"]
        [::std::mem::offset_of!(ZstdBlock, first_step) - 8usize];
    ["Offset of field: ZstdBlock::kind"][::std::mem::offset_of!(ZstdBlock, kind) - 12usize];
    ["Offset of field: ZstdBlock::literal_count"]
        [::std::mem::offset_of!(ZstdBlock, literal_count) - 16usize];
    ["Offset of field: ZstdBlock::sequence_count"]
        [::std::mem::offset_of!(ZstdBlock, sequence_count) - 20usize];
    ["Offset of field: ZstdBlock::literals"][::std::mem::offset_of!(ZstdBlock, literals) - 24usize];
    ["Offset of field: ZstdBlock::tree"][::std::mem::offset_of!(ZstdBlock, tree) - 32usize];
    ["Offset of field: ZstdBlock::sequences"]
        [::std::mem::offset_of!(ZstdBlock, sequences) - 40usize];
    ["Offset of field: ZstdBlock::ends_frame"]
        [::std::mem::offset_of!(ZstdBlock, ends_frame) - 72usize];
    ["Offset of field: ZstdBlock::frame_size"]
        [::std::mem::offset_of!(ZstdBlock, frame_size) - 76usize];
    ["Offset of field: ZstdBlock::checksum_at"]
        [::std::mem::offset_of!(ZstdBlock, checksum_at) - 80usize];
    ["Offset of field: ZstdBlock::padding"][::std::mem::offset_of!(ZstdBlock, padding) - 84usize];
};
#[repr(C)]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes)]
pub struct History {
    pub last: u32,
    pub second: u32,
    pub third: u32,
}
pub const History_UNKNOWN: u32 = 2147483648;
pub const History_COUNT: u32 = 16777215;
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of History"][::std::mem::size_of::<History>() - 12usize];
    ["Alignment of History"][::std::mem::align_of::<History>() - 4usize];
    ["Offset of field: History::last"][::std::mem::offset_of!(History, last) - 0usize];
    ["Offset of field: History::second"][::std::mem::offset_of!(History, second) - 4usize];
    ["Offset of field: History::third"][::std::mem::offset_of!(History, third) - 8usize];
};
#[repr(C)]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes)]
pub struct Progress {
    pub literals: u32,
    pub bytes: u32,
    pub history: History,
}
pub const Progress_DAMAGED: u32 = 131073;
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of Progress"][::std::mem::size_of::<Progress>() - 20usize];
    ["Alignment of Progress"][::std::mem::align_of::<Progress>() - 4usize];
    ["Offset of field: Progress::literals"][::std::mem::offset_of!(Progress, literals) - 0usize];
    ["Offset of field: Progress::bytes"][::std::mem::offset_of!(Progress, bytes) - 4usize];
    ["Offset of field: Progress::history"][::std::mem::offset_of!(Progress, history) - 8usize];
};
#[repr(C)]
#[repr(align(16))]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes)]
pub struct ZstdStep {
    pub literals: u32,
    pub bytes: u32,
    pub distance: u32,
    pub block: u32,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of ZstdStep"][::std::mem::size_of::<ZstdStep>() - 16usize];
    ["Alignment of ZstdStep"][::std::mem::align_of::<ZstdStep>() - 16usize];
    ["Offset of field: ZstdStep::literals"][::std::mem::offset_of!(ZstdStep, literals) - 0usize];
    ["Offset of field: ZstdStep::bytes"][::std::mem::offset_of!(ZstdStep, bytes) - 4usize];
    ["Offset of field: ZstdStep::distance"][::std::mem::offset_of!(ZstdStep, distance) - 8usize];
    ["Offset of field: ZstdStep::block"][::std::mem::offset_of!(ZstdStep, block) - 12usize];
};
#[repr(C)]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes)]
pub struct ZstdBlockState {
    pub progress: Progress,
    pub frame_start: u32,
    pub start: u32,
    pub end: u32,
    pub before: History,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of ZstdBlockState"][::std::mem::size_of::<ZstdBlockState>() - 44usize];
    ["Alignment of ZstdBlockState"][::std::mem::align_of::<ZstdBlockState>() - 4usize];
    ["Offset of field: ZstdBlockState::progress"]
        [::std::mem::offset_of!(ZstdBlockState, progress) - 0usize];
    ["Offset of field: ZstdBlockState::frame_start"]
        [::std::mem::offset_of!(ZstdBlockState, frame_start) - 20usize];
    ["Offset of field: ZstdBlockState::start"]
        [::std::mem::offset_of!(ZstdBlockState, start) - 24usize];
    ["Offset of field: ZstdBlockState::end"][::std::mem::offset_of!(ZstdBlockState, end) - 28usize];
    ["Offset of field: ZstdBlockState::before"]
        [::std::mem::offset_of!(ZstdBlockState, before) - 32usize];
};
#[repr(C)]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes, Default)]
pub struct ZstdRoom {
    pub first_literal: u64,
    pub first_step: u64,
    pub first_block: u32,
    pub blocks: u32,
    pub steps: u32,
    pub padding: u32,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of ZstdRoom"][::std::mem::size_of::<ZstdRoom>() - 32usize];
    ["Alignment of ZstdRoom"][::std::mem::align_of::<ZstdRoom>() - 8usize];
    ["Offset of field: ZstdRoom::first_literal"]
        [::std::mem::offset_of!(ZstdRoom, first_literal) - 0usize];
    ["Offset of field: ZstdRoom::first_step"]
        [::std::mem::offset_of!(ZstdRoom, first_step) - 8usize];
    ["Offset of field: ZstdRoom::first_block"]
        [::std::mem::offset_of!(ZstdRoom, first_block) - 16usize];
    ["Offset of field: ZstdRoom::blocks"][::std::mem::offset_of!(ZstdRoom, blocks) - 20usize];
    ["Offset of field: ZstdRoom::steps"][::std::mem::offset_of!(ZstdRoom, steps) - 24usize];
    ["Offset of field: ZstdRoom::padding"][::std::mem::offset_of!(ZstdRoom, padding) - 28usize];
};
#[repr(C)]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes)]
pub struct ZstdArrays {
    pub blocks: Address,
    pub states: Address,
    pub steps: Address,
    pub literals: Address,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of ZstdArrays"][::std::mem::size_of::<ZstdArrays>() - 32usize];
    ["Alignment of ZstdArrays"][::std::mem::align_of::<ZstdArrays>() - 8usize];
    ["Offset of field: ZstdArrays::blocks"][::std::mem::offset_of!(ZstdArrays, blocks) - 0usize];
    ["Offset of field: ZstdArrays::states"][::std::mem::offset_of!(ZstdArrays, states) - 8usize];
    ["Offset of field: ZstdArrays::steps"][::std::mem::offset_of!(ZstdArrays, steps) - 16usize];
    ["Offset of field: ZstdArrays::literals"]
        [::std::mem::offset_of!(ZstdArrays, literals) - 24usize];
};
#[repr(u32)]
#[derive(Clone, Hash, PartialEq, Eq, Copy, Debug, Immutable, IntoBytes)]
pub enum Fault {
    None = 0,
    Utf8 = 1,
    ValueLength = 2,
    Index = 3,
    Deltas = 4,
    Values = 5,
    Levels = 6,
    Compression = 7,
}
#[repr(C)]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes, FromBytes)]
pub struct Outcome {
    pub fault: u32,
    pub values: u32,
    pub uses_heap: u32,
    pub remainder: u32,
    pub rebuilt_size: u64,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of Outcome"][::std::mem::size_of::<Outcome>() - 24usize];
    ["Alignment of Outcome"][::std::mem::align_of::<Outcome>() - 8usize];
    ["Offset of field: Outcome::fault"][::std::mem::offset_of!(Outcome, fault) - 0usize];
    ["Offset of field: Outcome::values"][::std::mem::offset_of!(Outcome, values) - 4usize];
    ["Offset of field: Outcome::uses_heap"][::std::mem::offset_of!(Outcome, uses_heap) - 8usize];
    ["Offset of field: Outcome::remainder"][::std::mem::offset_of!(Outcome, remainder) - 12usize];
    ["Offset of field: Outcome::rebuilt_size"]
        [::std::mem::offset_of!(Outcome, rebuilt_size) - 16usize];
};
#[repr(C)]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes, Default)]
pub struct IndexRoom {
    pub waypoints: u32,
    pub inputs: u32,
    pub outputs: u32,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of IndexRoom"][::std::mem::size_of::<IndexRoom>() - 12usize];
    ["Alignment of IndexRoom"][::std::mem::align_of::<IndexRoom>() - 4usize];
    ["Offset of field: IndexRoom::waypoints"]
        [::std::mem::offset_of!(IndexRoom, waypoints) - 0usize];
    ["Offset of field: IndexRoom::inputs"][::std::mem::offset_of!(IndexRoom, inputs) - 4usize];
    ["Offset of field: IndexRoom::outputs"][::std::mem::offset_of!(IndexRoom, outputs) - 8usize];
};
#[repr(C)]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes)]
pub struct Packet {
    pub input: Address,
    pub output: Address,
    pub input_size: u32,
    pub output_size: u32,
    pub page: u32,
    pub index: IndexRoom,
    pub zstd: ZstdRoom,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of Packet"][::std::mem::size_of::<Packet>() - 72usize];
    ["Alignment of Packet"][::std::mem::align_of::<Packet>() - 8usize];
    ["Offset of field: Packet::input"][::std::mem::offset_of!(Packet, input) - 0usize];
    ["Offset of field: Packet::output"][::std::mem::offset_of!(Packet, output) - 8usize];
    ["Offset of field: Packet::input_size"][::std::mem::offset_of!(Packet, input_size) - 16usize];
    ["Offset of field: Packet::output_size"][::std::mem::offset_of!(Packet, output_size) - 20usize];
    ["Offset of field: Packet::page"][::std::mem::offset_of!(Packet, page) - 24usize];
    ["Offset of field: Packet::index"][::std::mem::offset_of!(Packet, index) - 28usize];
    ["Offset of field: Packet::zstd"][::std::mem::offset_of!(Packet, zstd) - 40usize];
};
#[repr(u32)]
#[derive(Clone, Hash, PartialEq, Eq, Copy, Debug, Immutable, IntoBytes)]
pub enum Levels {
    None = 0,
    Prefixed = 1,
    Runs = 2,
    Bits = 3,
}
#[repr(u32)]
#[derive(Clone, Hash, PartialEq, Eq, Copy, Debug, Immutable, IntoBytes)]
pub enum Encoding {
    Plain = 0,
    PlainBits = 1,
    PlainStrings = 2,
    Split = 3,
    Dictionary = 4,
    Codes = 5,
    BitRuns = 6,
    Deltas = 7,
    DeltaLengths = 8,
    DeltaStrings = 9,
}
#[repr(u32)]
#[derive(Clone, Hash, PartialEq, Eq, Copy, Debug, Immutable, IntoBytes)]
pub enum Conversion {
    Integer = 0,
    BigEndian = 1,
    Int96 = 2,
    FirstBytes = 3,
    LastBytes = 4,
    Binary = 5,
    Utf8 = 6,
}
#[repr(C)]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes)]
pub struct Page {
    pub bytes: Address,
    pub level_bytes: Address,
    pub dictionary: Address,
    pub out: Address,
    pub validity: Address,
    pub heap: Address,
    pub rebuilt: Address,
    pub stored: Address,
    pub rebuilt_size: u64,
    pub row_list: u64,
    pub lengths: u64,
    pub size: u32,
    pub level_size: u32,
    pub dictionary_length: u32,
    pub first_row: u32,
    pub rows: u32,
    pub levels: Levels,
    pub encoding: Encoding,
    pub conversion: Conversion,
    pub stored_width: u32,
    pub width: u32,
    pub scale: u32,
    pub stored_size: u32,
    pub checksum: u32,
    pub first_code: u32,
    pub level_index: IndexRoom,
    pub value_index: IndexRoom,
    pub selection: Marks,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of Page"][::std::mem::size_of::<Page>() - 192usize];
    ["Alignment of Page"][::std::mem::align_of::<Page>() - 8usize];
    ["Offset of field: Page::bytes"][::std::mem::offset_of!(Page, bytes) - 0usize];
    ["Offset of field: Page::level_bytes"][::std::mem::offset_of!(Page, level_bytes) - 8usize];
    ["Offset of field: Page::dictionary"][::std::mem::offset_of!(Page, dictionary) - 16usize];
    ["Offset of field: Page::out"][::std::mem::offset_of!(Page, out) - 24usize];
    ["Offset of field: Page::validity"][::std::mem::offset_of!(Page, validity) - 32usize];
    ["Offset of field: Page::heap"][::std::mem::offset_of!(Page, heap) - 40usize];
    ["Offset of field: Page::rebuilt"][::std::mem::offset_of!(Page, rebuilt) - 48usize];
    ["Offset of field: Page::stored"][::std::mem::offset_of!(Page, stored) - 56usize];
    ["Offset of field: Page::rebuilt_size"][::std::mem::offset_of!(Page, rebuilt_size) - 64usize];
    ["Offset of field: Page::row_list"][::std::mem::offset_of!(Page, row_list) - 72usize];
    ["Offset of field: Page::lengths"][::std::mem::offset_of!(Page, lengths) - 80usize];
    ["Offset of field: Page::size"][::std::mem::offset_of!(Page, size) - 88usize];
    ["Offset of field: Page::level_size"][::std::mem::offset_of!(Page, level_size) - 92usize];
    ["Offset of field: Page::dictionary_length"]
        [::std::mem::offset_of!(Page, dictionary_length) - 96usize];
    ["Offset of field: Page::first_row"][::std::mem::offset_of!(Page, first_row) - 100usize];
    ["Offset of field: Page::rows"][::std::mem::offset_of!(Page, rows) - 104usize];
    ["Offset of field: Page::levels"][::std::mem::offset_of!(Page, levels) - 108usize];
    ["Offset of field: Page::encoding"][::std::mem::offset_of!(Page, encoding) - 112usize];
    ["Offset of field: Page::conversion"][::std::mem::offset_of!(Page, conversion) - 116usize];
    ["Offset of field: Page::stored_width"][::std::mem::offset_of!(Page, stored_width) - 120usize];
    ["Offset of field: Page::width"][::std::mem::offset_of!(Page, width) - 124usize];
    ["Offset of field: Page::scale"][::std::mem::offset_of!(Page, scale) - 128usize];
    ["Offset of field: Page::stored_size"][::std::mem::offset_of!(Page, stored_size) - 132usize];
    ["Offset of field: Page::checksum"][::std::mem::offset_of!(Page, checksum) - 136usize];
    ["Offset of field: Page::first_code"][::std::mem::offset_of!(Page, first_code) - 140usize];
    ["Offset of field: Page::level_index"][::std::mem::offset_of!(Page, level_index) - 144usize];
    ["Offset of field: Page::value_index"][::std::mem::offset_of!(Page, value_index) - 156usize];
    ["Offset of field: Page::selection"][::std::mem::offset_of!(Page, selection) - 168usize];
};
#[repr(C)]
#[repr(align(8))]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes)]
pub struct Task {
    pub item: u32,
    pub tile: u32,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of Task"][::std::mem::size_of::<Task>() - 8usize];
    ["Alignment of Task"][::std::mem::align_of::<Task>() - 8usize];
    ["Offset of field: Task::item"][::std::mem::offset_of!(Task, item) - 0usize];
    ["Offset of field: Task::tile"][::std::mem::offset_of!(Task, tile) - 4usize];
};
#[repr(C)]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes)]
pub struct PageBatch {
    pub tasks: Address,
    pub started: Address,
    pub packets: Address,
    pub pages: Address,
    pub outcomes: Address,
    pub waypoints: Address,
    pub inputs: Address,
    pub outputs: Address,
    pub lists: Address,
    pub zstd: ZstdArrays,
    pub task_count: u64,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of PageBatch"][::std::mem::size_of::<PageBatch>() - 112usize];
    ["Alignment of PageBatch"][::std::mem::align_of::<PageBatch>() - 8usize];
    ["Offset of field: PageBatch::tasks"][::std::mem::offset_of!(PageBatch, tasks) - 0usize];
    ["Offset of field: PageBatch::started"][::std::mem::offset_of!(PageBatch, started) - 8usize];
    ["Offset of field: PageBatch::packets"][::std::mem::offset_of!(PageBatch, packets) - 16usize];
    ["Offset of field: PageBatch::pages"][::std::mem::offset_of!(PageBatch, pages) - 24usize];
    ["Offset of field: PageBatch::outcomes"][::std::mem::offset_of!(PageBatch, outcomes) - 32usize];
    ["Offset of field: PageBatch::waypoints"]
        [::std::mem::offset_of!(PageBatch, waypoints) - 40usize];
    ["Offset of field: PageBatch::inputs"][::std::mem::offset_of!(PageBatch, inputs) - 48usize];
    ["Offset of field: PageBatch::outputs"][::std::mem::offset_of!(PageBatch, outputs) - 56usize];
    ["Offset of field: PageBatch::lists"][::std::mem::offset_of!(PageBatch, lists) - 64usize];
    ["Offset of field: PageBatch::zstd"][::std::mem::offset_of!(PageBatch, zstd) - 72usize];
    ["Offset of field: PageBatch::task_count"]
        [::std::mem::offset_of!(PageBatch, task_count) - 104usize];
};
pub const check_pages: Kernel<fn(batch: PageBatch)> = Kernel::named("check_pages");
#[repr(C)]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes)]
pub struct PagePiece {
    pub start: u64,
    pub slot: u64,
    pub size: u32,
    pub bytes_before: u32,
    pub page_size: u32,
    pub padding: u32,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of PagePiece"][::std::mem::size_of::<PagePiece>() - 32usize];
    ["Alignment of PagePiece"][::std::mem::align_of::<PagePiece>() - 8usize];
    ["Offset of field: PagePiece::start"][::std::mem::offset_of!(PagePiece, start) - 0usize];
    ["Offset of field: PagePiece::slot"][::std::mem::offset_of!(PagePiece, slot) - 8usize];
    ["Offset of field: PagePiece::size"][::std::mem::offset_of!(PagePiece, size) - 16usize];
    ["Offset of field: PagePiece::bytes_before"]
        [::std::mem::offset_of!(PagePiece, bytes_before) - 20usize];
    ["Offset of field: PagePiece::page_size"]
        [::std::mem::offset_of!(PagePiece, page_size) - 24usize];
    ["Offset of field: PagePiece::padding"][::std::mem::offset_of!(PagePiece, padding) - 28usize];
};
#[repr(C)]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes)]
pub struct PieceBatch {
    pub input: Address,
    pub pieces: Address,
    pub scratch: Address,
    pub sequence_counts: Address,
    pub output: Address,
    pub compressed_sizes: Address,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of PieceBatch"][::std::mem::size_of::<PieceBatch>() - 48usize];
    ["Alignment of PieceBatch"][::std::mem::align_of::<PieceBatch>() - 8usize];
    ["Offset of field: PieceBatch::input"][::std::mem::offset_of!(PieceBatch, input) - 0usize];
    ["Offset of field: PieceBatch::pieces"][::std::mem::offset_of!(PieceBatch, pieces) - 8usize];
    ["Offset of field: PieceBatch::scratch"][::std::mem::offset_of!(PieceBatch, scratch) - 16usize];
    ["Offset of field: PieceBatch::sequence_counts"]
        [::std::mem::offset_of!(PieceBatch, sequence_counts) - 24usize];
    ["Offset of field: PieceBatch::output"][::std::mem::offset_of!(PieceBatch, output) - 32usize];
    ["Offset of field: PieceBatch::compressed_sizes"]
        [::std::mem::offset_of!(PieceBatch, compressed_sizes) - 40usize];
};
pub const match_snappy: Kernel<fn(batch: PieceBatch)> = Kernel::named("match_snappy");
pub const match_zstd: Kernel<fn(batch: PieceBatch)> = Kernel::named("match_zstd");
pub const encode_snappy: Kernel<fn(batch: PieceBatch)> = Kernel::named("encode_snappy");
pub const encode_zstd: Kernel<fn(batch: PieceBatch)> = Kernel::named("encode_zstd");
#[repr(C)]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes)]
pub struct Piece {
    pub source: Address,
    pub start: u64,
    pub length: u64,
    pub heap_start: u64,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of Piece"][::std::mem::size_of::<Piece>() - 32usize];
    ["Alignment of Piece"][::std::mem::align_of::<Piece>() - 8usize];
    ["Offset of field: Piece::source"][::std::mem::offset_of!(Piece, source) - 0usize];
    ["Offset of field: Piece::start"][::std::mem::offset_of!(Piece, start) - 8usize];
    ["Offset of field: Piece::length"][::std::mem::offset_of!(Piece, length) - 16usize];
    ["Offset of field: Piece::heap_start"][::std::mem::offset_of!(Piece, heap_start) - 24usize];
};
pub const concat_values: Kernel<fn(pieces: Address, unit_bytes: u32, out: Address)> =
    Kernel::named("concat_values");
pub const concat_views: Kernel<fn(pieces: Address, out: Address)> = Kernel::named("concat_views");
pub const concat_bits: Kernel<fn(pieces: Address, out: Address)> = Kernel::named("concat_bits");
#[repr(C)]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes)]
pub struct Parameters {
    pub words: [u64; 504usize],
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of Parameters"][::std::mem::size_of::<Parameters>() - 4032usize];
    ["Alignment of Parameters"][::std::mem::align_of::<Parameters>() - 8usize];
    ["Offset of field: Parameters::words"][::std::mem::offset_of!(Parameters, words) - 0usize];
};
pub const copy_parameters: Kernel<fn(from: Parameters, count: u32, to: Address)> =
    Kernel::named("copy_parameters");
pub const copy_bytes: Kernel<fn(from: Address, count: u32, to: Address)> =
    Kernel::named("copy_bytes");
pub const index_snappy: Kernel<fn(batch: PageBatch)> = Kernel::named("index_snappy");
pub const index_lz4: Kernel<fn(batch: PageBatch)> = Kernel::named("index_lz4");
pub const expand_snappy: Kernel<fn(batch: PageBatch)> = Kernel::named("expand_snappy");
pub const expand_lz4: Kernel<fn(batch: PageBatch)> = Kernel::named("expand_lz4");
pub const copy_packets: Kernel<fn(batch: PageBatch)> = Kernel::named("copy_packets");
pub const read_delta_pages: Kernel<fn(batch: PageBatch)> = Kernel::named("read_delta_pages");
pub const read_delta_pages_selected: Kernel<fn(batch: PageBatch)> =
    Kernel::named("read_delta_pages_selected");
#[repr(u32)]
#[derive(Clone, Hash, PartialEq, Eq, Copy, Debug, Immutable, IntoBytes)]
pub enum ValueLayout {
    Bits = 0,
    Fixed = 1,
    Strings = 2,
}
#[repr(C)]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes)]
pub struct Elements {
    pub rows: Marks,
    pub values: Address,
    pub validity: Address,
    pub heap: Address,
    pub separator: Address,
    pub header_bytes: u32,
    pub width: u32,
    pub layout: ValueLayout,
    pub count: u32,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of Elements"][::std::mem::size_of::<Elements>() - 72usize];
    ["Alignment of Elements"][::std::mem::align_of::<Elements>() - 8usize];
    ["Offset of field: Elements::rows"][::std::mem::offset_of!(Elements, rows) - 0usize];
    ["Offset of field: Elements::values"][::std::mem::offset_of!(Elements, values) - 24usize];
    ["Offset of field: Elements::validity"][::std::mem::offset_of!(Elements, validity) - 32usize];
    ["Offset of field: Elements::heap"][::std::mem::offset_of!(Elements, heap) - 40usize];
    ["Offset of field: Elements::separator"][::std::mem::offset_of!(Elements, separator) - 48usize];
    ["Offset of field: Elements::header_bytes"]
        [::std::mem::offset_of!(Elements, header_bytes) - 56usize];
    ["Offset of field: Elements::width"][::std::mem::offset_of!(Elements, width) - 60usize];
    ["Offset of field: Elements::layout"][::std::mem::offset_of!(Elements, layout) - 64usize];
    ["Offset of field: Elements::count"][::std::mem::offset_of!(Elements, count) - 68usize];
};
pub const measure_elements: Kernel<fn(elements: Elements, lengths: Address)> =
    Kernel::named("measure_elements");
pub const write_elements: Kernel<fn(elements: Elements, starts: Address, heap: Address)> =
    Kernel::named("write_elements");
pub const view_ranges: Kernel<
    fn(
        count: u32,
        ranges: Address,
        starts: Address,
        skipped: u32,
        heap: Address,
        views: Address,
        too_long: Address,
    ),
> = Kernel::named("view_ranges");
#[repr(u32)]
#[derive(Clone, Hash, PartialEq, Eq, Copy, Debug, Immutable, IntoBytes)]
pub enum ValueOrder {
    Undefined = 0,
    Signed = 1,
    Unsigned = 2,
    Float = 3,
    Bytes = 4,
    SignedBytes = 5,
}
#[repr(C)]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes)]
pub struct PhysicalValues {
    pub data: Address,
    pub heap: Address,
    pub width: u32,
    pub order: ValueOrder,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of PhysicalValues"][::std::mem::size_of::<PhysicalValues>() - 24usize];
    ["Alignment of PhysicalValues"][::std::mem::align_of::<PhysicalValues>() - 8usize];
    ["Offset of field: PhysicalValues::data"]
        [::std::mem::offset_of!(PhysicalValues, data) - 0usize];
    ["Offset of field: PhysicalValues::heap"]
        [::std::mem::offset_of!(PhysicalValues, heap) - 8usize];
    ["Offset of field: PhysicalValues::width"]
        [::std::mem::offset_of!(PhysicalValues, width) - 16usize];
    ["Offset of field: PhysicalValues::order"]
        [::std::mem::offset_of!(PhysicalValues, order) - 20usize];
};
#[repr(u32)]
#[derive(Clone, Hash, PartialEq, Eq, Copy, Debug, Immutable, IntoBytes)]
pub enum PageEncoding {
    Plain = 0,
    PlainBits = 1,
    BitRuns = 2,
    Dictionary = 3,
    Split = 4,
    Deltas = 5,
    DeltaLengths = 6,
    DeltaStrings = 7,
}
#[repr(u32)]
#[derive(Clone, Hash, PartialEq, Eq, Copy, Debug, Immutable, IntoBytes)]
pub enum LevelLayout {
    Absent = 0,
    Prefixed = 1,
    Bare = 2,
}
#[repr(C)]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes)]
pub struct PageToEncode {
    pub values: PhysicalValues,
    pub valid: Marks,
    pub codes: Address,
    pub out: Address,
    pub scratch: Address,
    pub first_row: u32,
    pub rows: u32,
    pub first_value: u32,
    pub count: u32,
    pub encoding: PageEncoding,
    pub levels: LevelLayout,
    pub code_bits: u32,
    pub has_bounds: u32,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of PageToEncode"][::std::mem::size_of::<PageToEncode>() - 104usize];
    ["Alignment of PageToEncode"][::std::mem::align_of::<PageToEncode>() - 8usize];
    ["Offset of field: PageToEncode::values"]
        [::std::mem::offset_of!(PageToEncode, values) - 0usize];
    ["Offset of field: PageToEncode::valid"][::std::mem::offset_of!(PageToEncode, valid) - 24usize];
    ["Offset of field: PageToEncode::codes"][::std::mem::offset_of!(PageToEncode, codes) - 48usize];
    ["Offset of field: PageToEncode::out"][::std::mem::offset_of!(PageToEncode, out) - 56usize];
    ["Offset of field: PageToEncode::scratch"]
        [::std::mem::offset_of!(PageToEncode, scratch) - 64usize];
    ["Offset of field: PageToEncode::first_row"]
        [::std::mem::offset_of!(PageToEncode, first_row) - 72usize];
    ["Offset of field: PageToEncode::rows"][::std::mem::offset_of!(PageToEncode, rows) - 76usize];
    ["Offset of field: PageToEncode::first_value"]
        [::std::mem::offset_of!(PageToEncode, first_value) - 80usize];
    ["Offset of field: PageToEncode::count"][::std::mem::offset_of!(PageToEncode, count) - 84usize];
    ["Offset of field: PageToEncode::encoding"]
        [::std::mem::offset_of!(PageToEncode, encoding) - 88usize];
    ["Offset of field: PageToEncode::levels"]
        [::std::mem::offset_of!(PageToEncode, levels) - 92usize];
    ["Offset of field: PageToEncode::code_bits"]
        [::std::mem::offset_of!(PageToEncode, code_bits) - 96usize];
    ["Offset of field: PageToEncode::has_bounds"]
        [::std::mem::offset_of!(PageToEncode, has_bounds) - 100usize];
};
#[repr(C)]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes, FromBytes)]
pub struct PageSummary {
    pub level_bytes: u32,
    pub bytes: u32,
    pub bound_lengths: [u32; 2usize],
    pub has_nan: u32,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of PageSummary"][::std::mem::size_of::<PageSummary>() - 20usize];
    ["Alignment of PageSummary"][::std::mem::align_of::<PageSummary>() - 4usize];
    ["Offset of field: PageSummary::level_bytes"]
        [::std::mem::offset_of!(PageSummary, level_bytes) - 0usize];
    ["Offset of field: PageSummary::bytes"][::std::mem::offset_of!(PageSummary, bytes) - 4usize];
    ["Offset of field: PageSummary::bound_lengths"]
        [::std::mem::offset_of!(PageSummary, bound_lengths) - 8usize];
    ["Offset of field: PageSummary::has_nan"]
        [::std::mem::offset_of!(PageSummary, has_nan) - 16usize];
};
pub const encode_pages: Kernel<fn(pages: Address, summaries: Address)> =
    Kernel::named("encode_pages");
pub const find_page_bounds: Kernel<
    fn(pages: Address, kept: u32, summaries: Address, bounds: Address),
> = Kernel::named("find_page_bounds");
#[repr(C)]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes)]
pub struct Storage {
    pub arrow_width: u32,
    pub width: u32,
    pub shift: u32,
    pub is_signed: u32,
    pub is_big_endian: u32,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of Storage"][::std::mem::size_of::<Storage>() - 20usize];
    ["Alignment of Storage"][::std::mem::align_of::<Storage>() - 4usize];
    ["Offset of field: Storage::arrow_width"]
        [::std::mem::offset_of!(Storage, arrow_width) - 0usize];
    ["Offset of field: Storage::width"][::std::mem::offset_of!(Storage, width) - 4usize];
    ["Offset of field: Storage::shift"][::std::mem::offset_of!(Storage, shift) - 8usize];
    ["Offset of field: Storage::is_signed"][::std::mem::offset_of!(Storage, is_signed) - 12usize];
    ["Offset of field: Storage::is_big_endian"]
        [::std::mem::offset_of!(Storage, is_big_endian) - 16usize];
};
pub const store_physical: Kernel<
    fn(count: u32, values: Address, valid: Marks, storage: Storage, out: Address),
> = Kernel::named("store_physical");
pub const measure_byte_arrays: Kernel<fn(count: u32, views: Address, lengths: Address)> =
    Kernel::named("measure_byte_arrays");
#[repr(C)]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes, FromBytes)]
pub struct ValuesBefore {
    pub count: u64,
    pub bytes: u64,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of ValuesBefore"][::std::mem::size_of::<ValuesBefore>() - 16usize];
    ["Alignment of ValuesBefore"][::std::mem::align_of::<ValuesBefore>() - 8usize];
    ["Offset of field: ValuesBefore::count"][::std::mem::offset_of!(ValuesBefore, count) - 0usize];
    ["Offset of field: ValuesBefore::bytes"][::std::mem::offset_of!(ValuesBefore, bytes) - 8usize];
};
pub const count_values_before: Kernel<
    fn(count: u32, rows: Address, valid: Marks, offsets: Address, out: Address),
> = Kernel::named("count_values_before");
pub const fill_bloom_filter: Kernel<
    fn(count: u32, values: PhysicalValues, blocks: u32, words: Address),
> = Kernel::named("fill_bloom_filter");
#[repr(u32)]
#[derive(Clone, Hash, PartialEq, Eq, Copy, Debug, Immutable, IntoBytes)]
pub enum Form {
    Null = 0,
    Bit = 1,
    Signed = 2,
    Unsigned = 3,
    Float = 4,
    DayTime = 5,
    MonthDayNano = 6,
    View = 7,
    Bytes = 8,
    Wide = 9,
    Span = 10,
}
#[repr(C)]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes)]
pub struct Type {
    pub form: Form,
    pub width: u32,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of Type"][::std::mem::size_of::<Type>() - 8usize];
    ["Alignment of Type"][::std::mem::align_of::<Type>() - 4usize];
    ["Offset of field: Type::form"][::std::mem::offset_of!(Type, form) - 0usize];
    ["Offset of field: Type::width"][::std::mem::offset_of!(Type, width) - 4usize];
};
#[repr(u32)]
#[derive(Clone, Hash, PartialEq, Eq, Copy, Debug, Immutable, IntoBytes)]
pub enum Arithmetic {
    Add = 0,
    Subtract = 1,
    Multiply = 2,
    Divide = 3,
    Remainder = 4,
    DivideRounding = 5,
    DivideDown = 6,
    BitAnd = 7,
    BitOr = 8,
    BitXor = 9,
    ShiftLeft = 10,
    ShiftRight = 11,
}
#[repr(u32)]
#[derive(Clone, Hash, PartialEq, Eq, Copy, Debug, Immutable, IntoBytes)]
pub enum FloatFunction {
    Floor = 0,
    Ceiling = 1,
    Truncate = 2,
    Round = 3,
    SquareRoot = 4,
}
#[repr(u32)]
#[derive(Clone, Hash, PartialEq, Eq, Copy, Debug, Immutable, IntoBytes)]
pub enum Outcomes {
    Less = 1,
    Equal = 2,
    AtMost = 3,
    Greater = 4,
    Unequal = 5,
    AtLeast = 6,
}
pub const SIGNED_ZEROS: u32 = 8;
#[repr(u32)]
#[derive(Clone, Hash, PartialEq, Eq, Copy, Debug, Immutable, IntoBytes)]
pub enum CalendarFunction {
    Year = 0,
    Month = 1,
    Day = 2,
    DayOfYear = 3,
    StartOfMonth = 4,
    StartOfQuarter = 5,
    StartOfYear = 6,
    AddMonths = 7,
    OffsetAtInstant = 8,
    EarlierOffset = 9,
    LaterOffset = 10,
    OnlyOffset = 11,
}
#[repr(C)]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes)]
pub struct ClockChange {
    pub start: i64,
    pub offset: i64,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of ClockChange"][::std::mem::size_of::<ClockChange>() - 16usize];
    ["Alignment of ClockChange"][::std::mem::align_of::<ClockChange>() - 8usize];
    ["Offset of field: ClockChange::start"][::std::mem::offset_of!(ClockChange, start) - 0usize];
    ["Offset of field: ClockChange::offset"][::std::mem::offset_of!(ClockChange, offset) - 8usize];
};
#[repr(u32)]
#[derive(Clone, Hash, PartialEq, Eq, Copy, Debug, Immutable, IntoBytes)]
pub enum Opcode {
    Column = 0,
    Constant = 1,
    Copy = 2,
    Doubt = 3,
    IsNull = 4,
    IsDistinct = 5,
    And = 6,
    Or = 7,
    Choose = 8,
    Compare = 9,
    Require = 10,
    NullUnless = 11,
    IsAmongNumbers = 12,
    IsAmongTexts = 13,
    Checked = 14,
    Wrapping = 15,
    ToFloat = 16,
    ToInteger = 17,
    Float = 18,
    Calendar = 19,
    Text = 20,
}
pub const NO_IMMEDIATE: u32 = 4294967295;
#[repr(C)]
#[repr(align(16))]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes)]
pub struct Instruction {
    pub opcode: Opcode,
    pub argument: u32,
    pub operands: u32,
    pub immediate: u32,
    pub from: Type,
    pub to: Type,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of Instruction"][::std::mem::size_of::<Instruction>() - 32usize];
    ["Alignment of Instruction"][::std::mem::align_of::<Instruction>() - 16usize];
    ["Offset of field: Instruction::opcode"][::std::mem::offset_of!(Instruction, opcode) - 0usize];
    ["Offset of field: Instruction::argument"]
        [::std::mem::offset_of!(Instruction, argument) - 4usize];
    ["Offset of field: Instruction::operands"]
        [::std::mem::offset_of!(Instruction, operands) - 8usize];
    ["Offset of field: Instruction::immediate"]
        [::std::mem::offset_of!(Instruction, immediate) - 12usize];
    ["Offset of field: Instruction::from"][::std::mem::offset_of!(Instruction, from) - 16usize];
    ["Offset of field: Instruction::to"][::std::mem::offset_of!(Instruction, to) - 24usize];
};
#[repr(C)]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes, Default)]
pub struct Input {
    pub values: Address,
    pub validity: Address,
    pub heap: Address,
    pub doubts: Address,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of Input"][::std::mem::size_of::<Input>() - 32usize];
    ["Alignment of Input"][::std::mem::align_of::<Input>() - 8usize];
    ["Offset of field: Input::values"][::std::mem::offset_of!(Input, values) - 0usize];
    ["Offset of field: Input::validity"][::std::mem::offset_of!(Input, validity) - 8usize];
    ["Offset of field: Input::heap"][::std::mem::offset_of!(Input, heap) - 16usize];
    ["Offset of field: Input::doubts"][::std::mem::offset_of!(Input, doubts) - 24usize];
};
#[repr(C)]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes)]
pub struct Program {
    pub code: Address,
    pub length: u64,
    pub constants: Address,
    pub new_nan: f64,
    pub inputs: [Input; 32usize],
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of Program"][::std::mem::size_of::<Program>() - 1056usize];
    ["Alignment of Program"][::std::mem::align_of::<Program>() - 8usize];
    ["Offset of field: Program::code"][::std::mem::offset_of!(Program, code) - 0usize];
    ["Offset of field: Program::length"][::std::mem::offset_of!(Program, length) - 8usize];
    ["Offset of field: Program::constants"][::std::mem::offset_of!(Program, constants) - 16usize];
    ["Offset of field: Program::new_nan"][::std::mem::offset_of!(Program, new_nan) - 24usize];
    ["Offset of field: Program::inputs"][::std::mem::offset_of!(Program, inputs) - 32usize];
};
#[repr(C)]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes)]
pub struct Results {
    pub values: Address,
    pub validity: Address,
    pub doubts: Address,
    pub needs_host: Address,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of Results"][::std::mem::size_of::<Results>() - 32usize];
    ["Alignment of Results"][::std::mem::align_of::<Results>() - 8usize];
    ["Offset of field: Results::values"][::std::mem::offset_of!(Results, values) - 0usize];
    ["Offset of field: Results::validity"][::std::mem::offset_of!(Results, validity) - 8usize];
    ["Offset of field: Results::doubts"][::std::mem::offset_of!(Results, doubts) - 16usize];
    ["Offset of field: Results::needs_host"][::std::mem::offset_of!(Results, needs_host) - 24usize];
};
#[repr(C)]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes)]
pub struct CaseMapping {
    pub letter: u32,
    pub length: u32,
    pub bytes: u64,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of CaseMapping"][::std::mem::size_of::<CaseMapping>() - 16usize];
    ["Alignment of CaseMapping"][::std::mem::align_of::<CaseMapping>() - 8usize];
    ["Offset of field: CaseMapping::letter"][::std::mem::offset_of!(CaseMapping, letter) - 0usize];
    ["Offset of field: CaseMapping::length"][::std::mem::offset_of!(CaseMapping, length) - 4usize];
    ["Offset of field: CaseMapping::bytes"][::std::mem::offset_of!(CaseMapping, bytes) - 8usize];
};
#[repr(u32)]
#[derive(Clone, Hash, PartialEq, Eq, Copy, Debug, Immutable, IntoBytes)]
pub enum TextFunction {
    Bytes = 0,
    Letters = 1,
    StartsWith = 2,
    EndsWith = 3,
    Contains = 4,
    Position = 5,
    After = 6,
    TrimStart = 7,
    TrimEnd = 8,
    Like = 9,
    LikeInAnyCase = 10,
    SplitPart = 11,
    Left = 12,
    Right = 13,
    Substring = 14,
}
#[repr(C)]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes)]
pub struct ListedText {
    pub start: u32,
    pub length: u32,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of ListedText"][::std::mem::size_of::<ListedText>() - 8usize];
    ["Alignment of ListedText"][::std::mem::align_of::<ListedText>() - 4usize];
    ["Offset of field: ListedText::start"][::std::mem::offset_of!(ListedText, start) - 0usize];
    ["Offset of field: ListedText::length"][::std::mem::offset_of!(ListedText, length) - 4usize];
};
pub const evaluate: Kernel<fn(program: Program, rows: u32, type_: Type, out: Results)> =
    Kernel::named("evaluate");
pub const evaluate_functions: Kernel<fn(program: Program, rows: u32, type_: Type, out: Results)> =
    Kernel::named("evaluate_functions");
#[repr(C)]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes)]
pub struct Scan {
    pub states: Address,
    pub heads: Address,
    pub status: Address,
    pub length: u32,
    pub backward: u16,
    pub exclusive: u16,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of Scan"][::std::mem::size_of::<Scan>() - 32usize];
    ["Alignment of Scan"][::std::mem::align_of::<Scan>() - 8usize];
    ["Offset of field: Scan::states"][::std::mem::offset_of!(Scan, states) - 0usize];
    ["Offset of field: Scan::heads"][::std::mem::offset_of!(Scan, heads) - 8usize];
    ["Offset of field: Scan::status"][::std::mem::offset_of!(Scan, status) - 16usize];
    ["Offset of field: Scan::length"][::std::mem::offset_of!(Scan, length) - 24usize];
    ["Offset of field: Scan::backward"][::std::mem::offset_of!(Scan, backward) - 28usize];
    ["Offset of field: Scan::exclusive"][::std::mem::offset_of!(Scan, exclusive) - 30usize];
};
#[repr(u32)]
#[derive(Clone, Hash, PartialEq, Eq, Copy, Debug, Immutable, IntoBytes)]
pub enum Index {
    ForwardScan = 0,
    BackwardScan = 1,
    Tree = 2,
}
#[repr(C)]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes)]
pub struct RangeQueries {
    pub states: Address,
    pub ranges: Address,
    pub out: Address,
    pub length: u32,
    pub range_count: u32,
    pub index: Index,
    pub unused: u32,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of RangeQueries"][::std::mem::size_of::<RangeQueries>() - 40usize];
    ["Alignment of RangeQueries"][::std::mem::align_of::<RangeQueries>() - 8usize];
    ["Offset of field: RangeQueries::states"]
        [::std::mem::offset_of!(RangeQueries, states) - 0usize];
    ["Offset of field: RangeQueries::ranges"]
        [::std::mem::offset_of!(RangeQueries, ranges) - 8usize];
    ["Offset of field: RangeQueries::out"][::std::mem::offset_of!(RangeQueries, out) - 16usize];
    ["Offset of field: RangeQueries::length"]
        [::std::mem::offset_of!(RangeQueries, length) - 24usize];
    ["Offset of field: RangeQueries::range_count"]
        [::std::mem::offset_of!(RangeQueries, range_count) - 28usize];
    ["Offset of field: RangeQueries::index"][::std::mem::offset_of!(RangeQueries, index) - 32usize];
    ["Offset of field: RangeQueries::unused"]
        [::std::mem::offset_of!(RangeQueries, unused) - 36usize];
};
pub const scan_sum_64: Kernel<fn(scan: Scan, key: ByKey)> = Kernel::named("scan_sum_64");
pub const build_level_sum_64: Kernel<fn(children: Address, count: u32, key: ByKey)> =
    Kernel::named("build_level_sum_64");
pub const fold_ranges_sum_64: Kernel<fn(queries: RangeQueries, key: ByKey)> =
    Kernel::named("fold_ranges_sum_64");
pub const scan_sum_128: Kernel<fn(scan: Scan, key: ByKey)> = Kernel::named("scan_sum_128");
pub const build_level_sum_128: Kernel<fn(children: Address, count: u32, key: ByKey)> =
    Kernel::named("build_level_sum_128");
pub const fold_ranges_sum_128: Kernel<fn(queries: RangeQueries, key: ByKey)> =
    Kernel::named("fold_ranges_sum_128");
pub const scan_sum_256: Kernel<fn(scan: Scan, key: ByKey)> = Kernel::named("scan_sum_256");
pub const build_level_sum_256: Kernel<fn(children: Address, count: u32, key: ByKey)> =
    Kernel::named("build_level_sum_256");
pub const fold_ranges_sum_256: Kernel<fn(queries: RangeQueries, key: ByKey)> =
    Kernel::named("fold_ranges_sum_256");
pub const scan_sum_384: Kernel<fn(scan: Scan, key: ByKey)> = Kernel::named("scan_sum_384");
pub const build_level_sum_384: Kernel<fn(children: Address, count: u32, key: ByKey)> =
    Kernel::named("build_level_sum_384");
pub const fold_ranges_sum_384: Kernel<fn(queries: RangeQueries, key: ByKey)> =
    Kernel::named("fold_ranges_sum_384");
pub const scan_sum_float: Kernel<fn(scan: Scan, key: ByKey)> = Kernel::named("scan_sum_float");
pub const build_level_sum_float: Kernel<fn(children: Address, count: u32, key: ByKey)> =
    Kernel::named("build_level_sum_float");
pub const fold_ranges_sum_float: Kernel<fn(queries: RangeQueries, key: ByKey)> =
    Kernel::named("fold_ranges_sum_float");
pub const scan_moments: Kernel<fn(scan: Scan, key: ByKey)> = Kernel::named("scan_moments");
pub const build_level_moments: Kernel<fn(children: Address, count: u32, key: ByKey)> =
    Kernel::named("build_level_moments");
pub const fold_ranges_moments: Kernel<fn(queries: RangeQueries, key: ByKey)> =
    Kernel::named("fold_ranges_moments");
pub const scan_comoments: Kernel<fn(scan: Scan, key: ByKey)> = Kernel::named("scan_comoments");
pub const build_level_comoments: Kernel<fn(children: Address, count: u32, key: ByKey)> =
    Kernel::named("build_level_comoments");
pub const fold_ranges_comoments: Kernel<fn(queries: RangeQueries, key: ByKey)> =
    Kernel::named("fold_ranges_comoments");
pub const scan_bit_and: Kernel<fn(scan: Scan, key: ByKey)> = Kernel::named("scan_bit_and");
pub const build_level_bit_and: Kernel<fn(children: Address, count: u32, key: ByKey)> =
    Kernel::named("build_level_bit_and");
pub const fold_ranges_bit_and: Kernel<fn(queries: RangeQueries, key: ByKey)> =
    Kernel::named("fold_ranges_bit_and");
pub const scan_bit_or: Kernel<fn(scan: Scan, key: ByKey)> = Kernel::named("scan_bit_or");
pub const build_level_bit_or: Kernel<fn(children: Address, count: u32, key: ByKey)> =
    Kernel::named("build_level_bit_or");
pub const fold_ranges_bit_or: Kernel<fn(queries: RangeQueries, key: ByKey)> =
    Kernel::named("fold_ranges_bit_or");
pub const scan_bit_xor: Kernel<fn(scan: Scan, key: ByKey)> = Kernel::named("scan_bit_xor");
pub const build_level_bit_xor: Kernel<fn(children: Address, count: u32, key: ByKey)> =
    Kernel::named("build_level_bit_xor");
pub const fold_ranges_bit_xor: Kernel<fn(queries: RangeQueries, key: ByKey)> =
    Kernel::named("fold_ranges_bit_xor");
pub const scan_first_by_key: Kernel<fn(scan: Scan, key: ByKey)> =
    Kernel::named("scan_first_by_key");
pub const build_level_first_by_key: Kernel<fn(children: Address, count: u32, key: ByKey)> =
    Kernel::named("build_level_first_by_key");
pub const fold_ranges_first_by_key: Kernel<fn(queries: RangeQueries, key: ByKey)> =
    Kernel::named("fold_ranges_first_by_key");
#[repr(C)]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes)]
pub struct Batches {
    pub rows: Address,
    pub length: u32,
    pub batch_rows: u32,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of Batches"][::std::mem::size_of::<Batches>() - 16usize];
    ["Alignment of Batches"][::std::mem::align_of::<Batches>() - 8usize];
    ["Offset of field: Batches::rows"][::std::mem::offset_of!(Batches, rows) - 0usize];
    ["Offset of field: Batches::length"][::std::mem::offset_of!(Batches, length) - 8usize];
    ["Offset of field: Batches::batch_rows"][::std::mem::offset_of!(Batches, batch_rows) - 12usize];
};
pub const gather_values: Kernel<
    fn(values: Address, unit_bytes: u32, units: u32, rows: Address, length: u32, out: Address),
> = Kernel::named("gather_values");
pub const gather_bits: Kernel<fn(bits: Address, batches: Batches, out: Address)> =
    Kernel::named("gather_bits");
#[repr(C)]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes)]
pub struct Strings {
    pub views: Address,
    pub heap: Address,
    pub index_width: u64,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of Strings"][::std::mem::size_of::<Strings>() - 24usize];
    ["Alignment of Strings"][::std::mem::align_of::<Strings>() - 8usize];
    ["Offset of field: Strings::views"][::std::mem::offset_of!(Strings, views) - 0usize];
    ["Offset of field: Strings::heap"][::std::mem::offset_of!(Strings, heap) - 8usize];
    ["Offset of field: Strings::index_width"]
        [::std::mem::offset_of!(Strings, index_width) - 16usize];
};
pub const measure_strings: Kernel<fn(strings: Strings, batches: Batches, tile_bytes: Address)> =
    Kernel::named("measure_strings");
pub const gather_strings: Kernel<
    fn(strings: Strings, batches: Batches, tile_starts: Address, index: Address, heap: Address),
> = Kernel::named("gather_strings");
pub const number_by_segment: Kernel<
    fn(rows: Address, length: u32, heads: Marks, numbers: Address),
> = Kernel::named("number_by_segment");
pub const add_offsets: Kernel<fn(owners: Address, length: u32, vertices: u32, offsets: Address)> =
    Kernel::named("add_offsets");
pub const merge_lists: Kernel<
    fn(
        owners: Address,
        neighbours: Address,
        length: u32,
        other_offsets: Address,
        other_neighbours: Address,
        yields: u32,
        merged: Address,
    ),
> = Kernel::named("merge_lists");
#[repr(u32)]
#[derive(Clone, Hash, PartialEq, Eq, Copy, Debug, Immutable, IntoBytes, FromZeros)]
pub enum KeyLayout {
    Bits = 0,
    Fixed = 1,
    Float = 2,
    Strings = 3,
}
#[repr(C)]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes, FromZeros)]
pub struct KeyColumn {
    pub values: Address,
    pub validity: Address,
    pub heap: Address,
    pub width: u32,
    pub layout: KeyLayout,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of KeyColumn"][::std::mem::size_of::<KeyColumn>() - 32usize];
    ["Alignment of KeyColumn"][::std::mem::align_of::<KeyColumn>() - 8usize];
    ["Offset of field: KeyColumn::values"][::std::mem::offset_of!(KeyColumn, values) - 0usize];
    ["Offset of field: KeyColumn::validity"][::std::mem::offset_of!(KeyColumn, validity) - 8usize];
    ["Offset of field: KeyColumn::heap"][::std::mem::offset_of!(KeyColumn, heap) - 16usize];
    ["Offset of field: KeyColumn::width"][::std::mem::offset_of!(KeyColumn, width) - 24usize];
    ["Offset of field: KeyColumn::layout"][::std::mem::offset_of!(KeyColumn, layout) - 28usize];
};
#[repr(C)]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes, FromZeros)]
pub struct KeyColumns {
    pub columns: [KeyColumn; 32usize],
    pub count: u64,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of KeyColumns"][::std::mem::size_of::<KeyColumns>() - 1032usize];
    ["Alignment of KeyColumns"][::std::mem::align_of::<KeyColumns>() - 8usize];
    ["Offset of field: KeyColumns::columns"][::std::mem::offset_of!(KeyColumns, columns) - 0usize];
    ["Offset of field: KeyColumns::count"][::std::mem::offset_of!(KeyColumns, count) - 1024usize];
};
#[repr(C)]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes)]
pub struct HashTable {
    pub slots: Address,
    pub lowest: u64,
    pub capacity: u32,
    pub row_bits: u16,
    pub is_dense: u16,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of HashTable"][::std::mem::size_of::<HashTable>() - 24usize];
    ["Alignment of HashTable"][::std::mem::align_of::<HashTable>() - 8usize];
    ["Offset of field: HashTable::slots"][::std::mem::offset_of!(HashTable, slots) - 0usize];
    ["Offset of field: HashTable::lowest"][::std::mem::offset_of!(HashTable, lowest) - 8usize];
    ["Offset of field: HashTable::capacity"][::std::mem::offset_of!(HashTable, capacity) - 16usize];
    ["Offset of field: HashTable::row_bits"][::std::mem::offset_of!(HashTable, row_bits) - 20usize];
    ["Offset of field: HashTable::is_dense"][::std::mem::offset_of!(HashTable, is_dense) - 22usize];
};
pub const find_leaders: Kernel<
    fn(
        keys: KeyColumns,
        hashes: Address,
        rows: u32,
        table: HashTable,
        leaders: Address,
        is_leader: Address,
    ),
> = Kernel::named("find_leaders");
pub const number_groups: Kernel<fn(rows: u32, marked: Marks, leaders: Address)> =
    Kernel::named("number_groups");
pub const find_first_rows: Kernel<fn(rows: u32, leaders: Address, firsts: Address)> =
    Kernel::named("find_first_rows");
pub const follow_first_rows: Kernel<
    fn(rows: u32, firsts: Address, leaders: Address, is_leader: Address),
> = Kernel::named("follow_first_rows");
#[repr(C)]
#[repr(align(8))]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes)]
pub struct LevelWord {
    pub bits: u32,
    pub ones_before: u32,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of LevelWord"][::std::mem::size_of::<LevelWord>() - 8usize];
    ["Alignment of LevelWord"][::std::mem::align_of::<LevelWord>() - 8usize];
    ["Offset of field: LevelWord::bits"][::std::mem::offset_of!(LevelWord, bits) - 0usize];
    ["Offset of field: LevelWord::ones_before"]
        [::std::mem::offset_of!(LevelWord, ones_before) - 4usize];
};
#[repr(C)]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes)]
pub struct WaveletMatrix {
    pub words: Address,
    pub length: u32,
    pub levels: u32,
}
#[repr(C)]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes)]
pub struct WaveletMatrix_Halves {
    pub zeros: Range,
    pub ones: Range,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of WaveletMatrix_Halves"][::std::mem::size_of::<WaveletMatrix_Halves>() - 16usize];
    ["Alignment of WaveletMatrix_Halves"][::std::mem::align_of::<WaveletMatrix_Halves>() - 8usize];
    ["Offset of field: WaveletMatrix_Halves::zeros"]
        [::std::mem::offset_of!(WaveletMatrix_Halves, zeros) - 0usize];
    ["Offset of field: WaveletMatrix_Halves::ones"]
        [::std::mem::offset_of!(WaveletMatrix_Halves, ones) - 8usize];
};
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of WaveletMatrix"][::std::mem::size_of::<WaveletMatrix>() - 16usize];
    ["Alignment of WaveletMatrix"][::std::mem::align_of::<WaveletMatrix>() - 8usize];
    ["Offset of field: WaveletMatrix::words"]
        [::std::mem::offset_of!(WaveletMatrix, words) - 0usize];
    ["Offset of field: WaveletMatrix::length"]
        [::std::mem::offset_of!(WaveletMatrix, length) - 8usize];
    ["Offset of field: WaveletMatrix::levels"]
        [::std::mem::offset_of!(WaveletMatrix, levels) - 12usize];
};
pub const mark_first_copies: Kernel<
    fn(count: u32, key: ByKey, rows: Marks, heads: Marks, firsts: Address),
> = Kernel::named("mark_first_copies");
pub const score_runs: Kernel<
    fn(count: u32, rows: Marks, firsts: Marks, runs: u32, prefers_last: u32, scores: Address),
> = Kernel::named("score_runs");
pub const number_segments: Kernel<fn(count: u32, heads: Marks, numbers: Address)> =
    Kernel::named("number_segments");
pub const find_places: Kernel<fn(count: u32, sorted: Address, heads: Marks, places: Address)> =
    Kernel::named("find_places");
pub const link_copies: Kernel<
    fn(
        count: u32,
        sorted: Address,
        key: ByKey,
        rows: Marks,
        heads: Marks,
        step: i64,
        links: Address,
    ),
> = Kernel::named("link_copies");
pub const count_distinct: Kernel<
    fn(count: u32, ranges: Address, heads: Marks, links: WaveletMatrix, counts: Address),
> = Kernel::named("count_distinct");
#[repr(C)]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes)]
pub struct RankedRanges {
    pub ranges: Address,
    pub rows: Marks,
    pub heads: Marks,
    pub sorted: Address,
    pub places: WaveletMatrix,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of RankedRanges"][::std::mem::size_of::<RankedRanges>() - 80usize];
    ["Alignment of RankedRanges"][::std::mem::align_of::<RankedRanges>() - 8usize];
    ["Offset of field: RankedRanges::ranges"]
        [::std::mem::offset_of!(RankedRanges, ranges) - 0usize];
    ["Offset of field: RankedRanges::rows"][::std::mem::offset_of!(RankedRanges, rows) - 8usize];
    ["Offset of field: RankedRanges::heads"][::std::mem::offset_of!(RankedRanges, heads) - 32usize];
    ["Offset of field: RankedRanges::sorted"]
        [::std::mem::offset_of!(RankedRanges, sorted) - 56usize];
    ["Offset of field: RankedRanges::places"]
        [::std::mem::offset_of!(RankedRanges, places) - 64usize];
};
pub const find_discrete_quantiles: Kernel<
    fn(count: u32, ranked: RankedRanges, fraction: f64, descending: u32, found: Address),
> = Kernel::named("find_discrete_quantiles");
#[repr(C)]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes)]
pub struct Quantiles {
    pub values: Address,
    pub out: Address,
    pub fraction: f64,
    pub width: u32,
    pub is_float: u16,
    pub is_median: u16,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of Quantiles"][::std::mem::size_of::<Quantiles>() - 32usize];
    ["Alignment of Quantiles"][::std::mem::align_of::<Quantiles>() - 8usize];
    ["Offset of field: Quantiles::values"][::std::mem::offset_of!(Quantiles, values) - 0usize];
    ["Offset of field: Quantiles::out"][::std::mem::offset_of!(Quantiles, out) - 8usize];
    ["Offset of field: Quantiles::fraction"][::std::mem::offset_of!(Quantiles, fraction) - 16usize];
    ["Offset of field: Quantiles::width"][::std::mem::offset_of!(Quantiles, width) - 24usize];
    ["Offset of field: Quantiles::is_float"][::std::mem::offset_of!(Quantiles, is_float) - 28usize];
    ["Offset of field: Quantiles::is_median"]
        [::std::mem::offset_of!(Quantiles, is_median) - 30usize];
};
pub const find_quantiles: Kernel<fn(count: u32, ranked: RankedRanges, quantiles: Quantiles)> =
    Kernel::named("find_quantiles");
pub const find_matches: Kernel<
    fn(
        build: KeyColumns,
        probe: KeyColumns,
        rows: u32,
        table: HashTable,
        nulls_match: u32,
        leaders: Address,
        has_match: Address,
    ),
> = Kernel::named("find_matches");
#[repr(C)]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes)]
pub struct KeyRanges {
    pub leaders: Marks,
    pub starts: Address,
    pub rows: Address,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of KeyRanges"][::std::mem::size_of::<KeyRanges>() - 40usize];
    ["Alignment of KeyRanges"][::std::mem::align_of::<KeyRanges>() - 8usize];
    ["Offset of field: KeyRanges::leaders"][::std::mem::offset_of!(KeyRanges, leaders) - 0usize];
    ["Offset of field: KeyRanges::starts"][::std::mem::offset_of!(KeyRanges, starts) - 24usize];
    ["Offset of field: KeyRanges::rows"][::std::mem::offset_of!(KeyRanges, rows) - 32usize];
};
pub const count_pairs: Kernel<fn(rows: u32, leaders: Address, ranges: KeyRanges, counts: Address)> =
    Kernel::named("count_pairs");
pub const list_pairs: Kernel<
    fn(
        pairs: u32,
        rows: u32,
        offsets: Address,
        leaders: Address,
        ranges: KeyRanges,
        build_rows: Address,
        probe_rows: Address,
    ),
> = Kernel::named("list_pairs");
pub const mark_rows: Kernel<fn(count: u32, rows: Address, bits: Address)> =
    Kernel::named("mark_rows");
pub const invert_bits: Kernel<fn(bits: Address, length: u32, out: Address)> =
    Kernel::named("invert_bits");
#[repr(C)]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes, FromBytes)]
pub struct LimbRange {
    pub highest: u64,
    pub highest_inverted: u64,
    pub ones: u64,
    pub zeros: u64,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of LimbRange"][::std::mem::size_of::<LimbRange>() - 32usize];
    ["Alignment of LimbRange"][::std::mem::align_of::<LimbRange>() - 8usize];
    ["Offset of field: LimbRange::highest"][::std::mem::offset_of!(LimbRange, highest) - 0usize];
    ["Offset of field: LimbRange::highest_inverted"]
        [::std::mem::offset_of!(LimbRange, highest_inverted) - 8usize];
    ["Offset of field: LimbRange::ones"][::std::mem::offset_of!(LimbRange, ones) - 16usize];
    ["Offset of field: LimbRange::zeros"][::std::mem::offset_of!(LimbRange, zeros) - 24usize];
};
pub const measure_limb: Kernel<fn(limb: Limb, rows: u32, range: Address)> =
    Kernel::named("measure_limb");
#[repr(C)]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes, FromZeros)]
pub struct Field {
    pub limb: Limb,
    pub lowest: u64,
    pub mask: u64,
    pub shift: u32,
    pub place: u32,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of Field"][::std::mem::size_of::<Field>() - 72usize];
    ["Alignment of Field"][::std::mem::align_of::<Field>() - 8usize];
    ["Offset of field: Field::limb"][::std::mem::offset_of!(Field, limb) - 0usize];
    ["Offset of field: Field::lowest"][::std::mem::offset_of!(Field, lowest) - 48usize];
    ["Offset of field: Field::mask"][::std::mem::offset_of!(Field, mask) - 56usize];
    ["Offset of field: Field::shift"][::std::mem::offset_of!(Field, shift) - 64usize];
    ["Offset of field: Field::place"][::std::mem::offset_of!(Field, place) - 68usize];
};
#[repr(C)]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes, FromZeros)]
pub struct WordLayout {
    pub fields: [Field; 16usize],
    pub count: u64,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of WordLayout"][::std::mem::size_of::<WordLayout>() - 1160usize];
    ["Alignment of WordLayout"][::std::mem::align_of::<WordLayout>() - 8usize];
    ["Offset of field: WordLayout::fields"][::std::mem::offset_of!(WordLayout, fields) - 0usize];
    ["Offset of field: WordLayout::count"][::std::mem::offset_of!(WordLayout, count) - 1152usize];
};
pub const pack_words: Kernel<fn(layout: WordLayout, rows: u32, words: Words)> =
    Kernel::named("pack_words");
pub const pack_tied_words: Kernel<
    fn(layout: WordLayout, rows: Address, length: u32, heads: Address, words: Words),
> = Kernel::named("pack_tied_words");
pub const gather_field: Kernel<
    fn(field: Field, rows: Address, length: u32, unit_bytes: u32, out: Address),
> = Kernel::named("gather_field");
pub const unpack_field: Kernel<
    fn(field: Field, words: Words, rows: u32, unit_bytes: u32, out: Address),
> = Kernel::named("unpack_field");
pub const hash_rows: Kernel<fn(keys: KeyColumns, rows: u32, hashes: Address, sizes: Address)> =
    Kernel::named("hash_rows");
#[repr(C)]
#[repr(align(8))]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes)]
pub struct Move {
    pub from: u32,
    pub to: u32,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of Move"][::std::mem::size_of::<Move>() - 8usize];
    ["Alignment of Move"][::std::mem::align_of::<Move>() - 8usize];
    ["Offset of field: Move::from"][::std::mem::offset_of!(Move, from) - 0usize];
    ["Offset of field: Move::to"][::std::mem::offset_of!(Move, to) - 4usize];
};
pub const list_moves: Kernel<
    fn(
        hashes: Address,
        rows: u32,
        sizes: Address,
        taken: Address,
        moves: Address,
        moved_hashes: Address,
    ),
> = Kernel::named("list_moves");
pub const move_values: Kernel<
    fn(values: Address, unit_bytes: u32, units: u32, moves: Address, rows: u32, out: Address),
> = Kernel::named("move_values");
pub const move_bits: Kernel<fn(bits: Address, moves: Address, rows: u32, out: Address)> =
    Kernel::named("move_bits");
pub const read_plain: Kernel<fn(batch: PageBatch)> = Kernel::named("read_plain");
pub const read_plain_selected: Kernel<fn(batch: PageBatch)> = Kernel::named("read_plain_selected");
pub const read_strings: Kernel<fn(batch: PageBatch)> = Kernel::named("read_strings");
pub const read_strings_selected: Kernel<fn(batch: PageBatch)> =
    Kernel::named("read_strings_selected");
pub const pack_booleans: Kernel<fn(bytes: Address, length: u32, bits: Address)> =
    Kernel::named("pack_booleans");
#[repr(C)]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes)]
pub struct RadixPass {
    pub words: Address,
    pub rows: Address,
    pub sorted_words: Address,
    pub sorted_rows: Address,
    pub digit_counts: Address,
    pub status: Address,
    pub length: u32,
    pub shift: u32,
}
pub const count_digits_32: Kernel<fn(words: Address, length: u32, passes: u32, counts: Address)> =
    Kernel::named("count_digits_32");
pub const count_digits_64: Kernel<fn(words: Address, length: u32, passes: u32, counts: Address)> =
    Kernel::named("count_digits_64");
pub const radix_pass_32: Kernel<fn(pass: RadixPass)> = Kernel::named("radix_pass_32");
pub const radix_pass_64: Kernel<fn(pass: RadixPass)> = Kernel::named("radix_pass_64");
pub const index_levels: Kernel<fn(batch: PageBatch)> = Kernel::named("index_levels");
pub const read_levels: Kernel<fn(batch: PageBatch)> = Kernel::named("read_levels");
pub const read_levels_selected: Kernel<fn(batch: PageBatch)> =
    Kernel::named("read_levels_selected");
pub const index_runs: Kernel<fn(batch: PageBatch)> = Kernel::named("index_runs");
pub const read_runs: Kernel<fn(batch: PageBatch)> = Kernel::named("read_runs");
pub const read_runs_selected: Kernel<fn(batch: PageBatch)> = Kernel::named("read_runs_selected");
pub const read_codes: Kernel<fn(batch: PageBatch)> = Kernel::named("read_codes");
#[repr(C)]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes)]
pub struct Tile {
    pub segment_begin: u32,
    pub segment_length: u32,
    pub at: u32,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of Tile"][::std::mem::size_of::<Tile>() - 12usize];
    ["Alignment of Tile"][::std::mem::align_of::<Tile>() - 4usize];
    ["Offset of field: Tile::segment_begin"][::std::mem::offset_of!(Tile, segment_begin) - 0usize];
    ["Offset of field: Tile::segment_length"]
        [::std::mem::offset_of!(Tile, segment_length) - 4usize];
    ["Offset of field: Tile::at"][::std::mem::offset_of!(Tile, at) - 8usize];
};
#[repr(C)]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes, FromBytes)]
pub struct Census {
    pub tiles: [u32; 4usize],
    pub longest: u32,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of Census"][::std::mem::size_of::<Census>() - 20usize];
    ["Alignment of Census"][::std::mem::align_of::<Census>() - 4usize];
    ["Offset of field: Census::tiles"][::std::mem::offset_of!(Census, tiles) - 0usize];
    ["Offset of field: Census::longest"][::std::mem::offset_of!(Census, longest) - 16usize];
};
#[repr(C)]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes)]
pub struct Bins {
    pub tiles: [Address; 4usize],
    pub census: Address,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of Bins"][::std::mem::size_of::<Bins>() - 40usize];
    ["Alignment of Bins"][::std::mem::align_of::<Bins>() - 8usize];
    ["Offset of field: Bins::tiles"][::std::mem::offset_of!(Bins, tiles) - 0usize];
    ["Offset of field: Bins::census"][::std::mem::offset_of!(Bins, census) - 32usize];
};
#[repr(C)]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes)]
pub struct Sides {
    pub entries: Entries,
    pub spare: Entries,
}
#[repr(C)]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes)]
pub struct MergeRound {
    pub sides: Sides,
    pub tiles: Address,
    pub splitters: Address,
    pub tile_count: u32,
    pub width: u32,
}
pub const sort_short_segments_32: Kernel<
    fn(entries: Entries, offsets: Address, segments: u32, bins: Bins, by_key: ByKey),
> = Kernel::named("sort_short_segments_32");
pub const sort_tiles_32: Kernel<fn(sides: Sides, tiles: Address, by_key: ByKey)> =
    Kernel::named("sort_tiles_32");
pub const find_splitters_32: Kernel<fn(round: MergeRound, by_key: ByKey)> =
    Kernel::named("find_splitters_32");
pub const merge_tiles_32: Kernel<fn(round: MergeRound, by_key: ByKey)> =
    Kernel::named("merge_tiles_32");
pub const sort_short_segments_64: Kernel<
    fn(entries: Entries, offsets: Address, segments: u32, bins: Bins, by_key: ByKey),
> = Kernel::named("sort_short_segments_64");
pub const sort_tiles_64: Kernel<fn(sides: Sides, tiles: Address, by_key: ByKey)> =
    Kernel::named("sort_tiles_64");
pub const find_splitters_64: Kernel<fn(round: MergeRound, by_key: ByKey)> =
    Kernel::named("find_splitters_64");
pub const merge_tiles_64: Kernel<fn(round: MergeRound, by_key: ByKey)> =
    Kernel::named("merge_tiles_64");
pub const sort_short_segments_by_key: Kernel<
    fn(entries: Entries, offsets: Address, segments: u32, bins: Bins, by_key: ByKey),
> = Kernel::named("sort_short_segments_by_key");
pub const sort_tiles_by_key: Kernel<fn(sides: Sides, tiles: Address, by_key: ByKey)> =
    Kernel::named("sort_tiles_by_key");
pub const find_splitters_by_key: Kernel<fn(round: MergeRound, by_key: ByKey)> =
    Kernel::named("find_splitters_by_key");
pub const merge_tiles_by_key: Kernel<fn(round: MergeRound, by_key: ByKey)> =
    Kernel::named("merge_tiles_by_key");
#[repr(C)]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes)]
pub struct Verdicts {
    pub bits: Address,
    pub codes: Address,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of Verdicts"][::std::mem::size_of::<Verdicts>() - 16usize];
    ["Alignment of Verdicts"][::std::mem::align_of::<Verdicts>() - 8usize];
    ["Offset of field: Verdicts::bits"][::std::mem::offset_of!(Verdicts, bits) - 0usize];
    ["Offset of field: Verdicts::codes"][::std::mem::offset_of!(Verdicts, codes) - 8usize];
};
#[repr(C)]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes)]
pub struct Conjunction {
    pub conjuncts: [Verdicts; 16usize],
    pub count: u32,
    pub rows: u32,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of Conjunction"][::std::mem::size_of::<Conjunction>() - 264usize];
    ["Alignment of Conjunction"][::std::mem::align_of::<Conjunction>() - 8usize];
    ["Offset of field: Conjunction::conjuncts"]
        [::std::mem::offset_of!(Conjunction, conjuncts) - 0usize];
    ["Offset of field: Conjunction::count"][::std::mem::offset_of!(Conjunction, count) - 256usize];
    ["Offset of field: Conjunction::rows"][::std::mem::offset_of!(Conjunction, rows) - 260usize];
};
pub const select_rows: Kernel<
    fn(
        conjunction: Conjunction,
        links: Address,
        totals: Address,
        bits: Address,
        ranks: Address,
        positions: Address,
    ),
> = Kernel::named("select_rows");
#[repr(C)]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes)]
pub struct Splitting {
    pub views: Address,
    pub heap: Address,
    pub validity: Address,
    pub delimiter: Address,
    pub delimiter_bytes: u32,
    pub rows: u32,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of Splitting"][::std::mem::size_of::<Splitting>() - 40usize];
    ["Alignment of Splitting"][::std::mem::align_of::<Splitting>() - 8usize];
    ["Offset of field: Splitting::views"][::std::mem::offset_of!(Splitting, views) - 0usize];
    ["Offset of field: Splitting::heap"][::std::mem::offset_of!(Splitting, heap) - 8usize];
    ["Offset of field: Splitting::validity"][::std::mem::offset_of!(Splitting, validity) - 16usize];
    ["Offset of field: Splitting::delimiter"]
        [::std::mem::offset_of!(Splitting, delimiter) - 24usize];
    ["Offset of field: Splitting::delimiter_bytes"]
        [::std::mem::offset_of!(Splitting, delimiter_bytes) - 32usize];
    ["Offset of field: Splitting::rows"][::std::mem::offset_of!(Splitting, rows) - 36usize];
};
pub const count_parts: Kernel<fn(input: Splitting, counts: Address)> = Kernel::named("count_parts");
pub const write_parts: Kernel<
    fn(input: Splitting, starts: Address, views: Address, rows: Address),
> = Kernel::named("write_parts");
#[repr(u32)]
#[derive(Clone, Hash, PartialEq, Eq, Copy, Debug, Immutable, IntoBytes)]
pub enum TextBuilder {
    Concat = 0,
    ConcatValid = 1,
    Replace = 2,
    Lower = 3,
    Upper = 4,
    Digits = 5,
}
pub const measure_texts: Kernel<
    fn(program: Program, builder: TextBuilder, rows: u32, out: Results, tile_bytes: Address),
> = Kernel::named("measure_texts");
pub const write_texts: Kernel<
    fn(
        program: Program,
        builder: TextBuilder,
        rows: u32,
        views: Address,
        tile_starts: Address,
        heap: Address,
    ),
> = Kernel::named("write_texts");
pub const count_next_digit: Kernel<
    fn(words: Words, length: u32, prefix: u64, shift: u32, counts: Address),
> = Kernel::named("count_next_digit");
pub const mark_between: Kernel<
    fn(words: Words, length: u32, lowest: u64, highest: u64, bits: Address),
> = Kernel::named("mark_between");
pub const count_level: Kernel<
    fn(symbols: Address, length: u32, bit: u32, words: u32, ones: Address),
> = Kernel::named("count_level");
pub const split_level: Kernel<
    fn(
        symbols: Address,
        length: u32,
        bit: u32,
        words: u32,
        ones_before: Address,
        level: Address,
        next: Address,
    ),
> = Kernel::named("split_level");
pub const evaluate_wide: Kernel<
    fn(program: Program, operation: Arithmetic, rows: u32, out: Results),
> = Kernel::named("evaluate_wide");
#[repr(C)]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes)]
pub struct Window {
    pub partitions: Marks,
    pub peers: Marks,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of Window"][::std::mem::size_of::<Window>() - 48usize];
    ["Alignment of Window"][::std::mem::align_of::<Window>() - 8usize];
    ["Offset of field: Window::partitions"][::std::mem::offset_of!(Window, partitions) - 0usize];
    ["Offset of field: Window::peers"][::std::mem::offset_of!(Window, peers) - 24usize];
};
#[repr(u32)]
#[derive(Clone, Hash, PartialEq, Eq, Copy, Debug, Immutable, IntoBytes, FromZeros)]
pub enum BoundKind {
    Rows = 0,
    Groups = 1,
    Values = 2,
}
#[repr(C)]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes, FromZeros)]
pub struct Bound {
    pub key: Address,
    pub target: Address,
    pub offset: i64,
    pub kind: BoundKind,
    pub limbs: u16,
    pub nulls_first: u16,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of Bound"][::std::mem::size_of::<Bound>() - 32usize];
    ["Alignment of Bound"][::std::mem::align_of::<Bound>() - 8usize];
    ["Offset of field: Bound::key"][::std::mem::offset_of!(Bound, key) - 0usize];
    ["Offset of field: Bound::target"][::std::mem::offset_of!(Bound, target) - 8usize];
    ["Offset of field: Bound::offset"][::std::mem::offset_of!(Bound, offset) - 16usize];
    ["Offset of field: Bound::kind"][::std::mem::offset_of!(Bound, kind) - 24usize];
    ["Offset of field: Bound::limbs"][::std::mem::offset_of!(Bound, limbs) - 28usize];
    ["Offset of field: Bound::nulls_first"][::std::mem::offset_of!(Bound, nulls_first) - 30usize];
};
pub const find_frames: Kernel<
    fn(count: u32, window: Window, start: Bound, end: Bound, frames: Address),
> = Kernel::named("find_frames");
pub const list_ranges: Kernel<fn(count: u32, heads: Marks, ranges: Address)> =
    Kernel::named("list_ranges");
#[repr(u32)]
#[derive(Clone, Hash, PartialEq, Eq, Copy, Debug, Immutable, IntoBytes)]
pub enum Ranking {
    RowNumber = 0,
    Rank = 1,
    DenseRank = 2,
    PercentRank = 3,
    CumeDist = 4,
    Ntile = 5,
}
#[repr(C)]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes, Default)]
pub struct Beyond {
    pub rows_before: u64,
    pub rows_after: u64,
    pub runs_before: u64,
    pub peers_before: u64,
    pub peers_after: u64,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of Beyond"][::std::mem::size_of::<Beyond>() - 40usize];
    ["Alignment of Beyond"][::std::mem::align_of::<Beyond>() - 8usize];
    ["Offset of field: Beyond::rows_before"][::std::mem::offset_of!(Beyond, rows_before) - 0usize];
    ["Offset of field: Beyond::rows_after"][::std::mem::offset_of!(Beyond, rows_after) - 8usize];
    ["Offset of field: Beyond::runs_before"][::std::mem::offset_of!(Beyond, runs_before) - 16usize];
    ["Offset of field: Beyond::peers_before"]
        [::std::mem::offset_of!(Beyond, peers_before) - 24usize];
    ["Offset of field: Beyond::peers_after"][::std::mem::offset_of!(Beyond, peers_after) - 32usize];
};
pub const rank_rows: Kernel<
    fn(count: u32, window: Window, beyond: Beyond, ranking: Ranking, buckets: u64, out: Address),
> = Kernel::named("rank_rows");
#[repr(C)]
#[derive(Clone, Copy, Debug, Immutable, IntoBytes)]
pub struct ZstdJob {
    pub block: u32,
    pub part: ZstdJob_Part,
}
#[repr(u32)]
#[derive(Clone, Hash, PartialEq, Eq, Copy, Debug, Immutable, IntoBytes)]
pub enum ZstdJob_Part {
    LITERALS = 0,
    SEQUENCES = 1,
    CHECKSUM = 2,
    IDLE = 3,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of ZstdJob"][::std::mem::size_of::<ZstdJob>() - 8usize];
    ["Alignment of ZstdJob"][::std::mem::align_of::<ZstdJob>() - 4usize];
    ["Offset of field: ZstdJob::block"][::std::mem::offset_of!(ZstdJob, block) - 0usize];
    ["Offset of field: ZstdJob::part"][::std::mem::offset_of!(ZstdJob, part) - 4usize];
};
pub const read_zstd: Kernel<fn(batch: PageBatch)> = Kernel::named("read_zstd");
pub const link_zstd: Kernel<fn(batch: PageBatch)> = Kernel::named("link_zstd");
pub const expand_zstd: Kernel<fn(batch: PageBatch)> = Kernel::named("expand_zstd");
pub const check_zstd: Kernel<fn(batch: PageBatch)> = Kernel::named("check_zstd");
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of template specialization: RadixPass_open0_u32__close0"]
        [::std::mem::size_of::<RadixPass>() - 56usize];
    ["Align of template specialization: RadixPass_open0_u32__close0"]
        [::std::mem::align_of::<RadixPass>() - 8usize];
};
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of template specialization: RadixPass_open0_u64__close0"]
        [::std::mem::size_of::<RadixPass>() - 56usize];
    ["Align of template specialization: RadixPass_open0_u64__close0"]
        [::std::mem::align_of::<RadixPass>() - 8usize];
};
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of template specialization: Entries_open0_u32__close0"]
        [::std::mem::size_of::<Entries>() - 16usize];
    ["Align of template specialization: Entries_open0_u32__close0"]
        [::std::mem::align_of::<Entries>() - 8usize];
};
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of template specialization: Sides_open0_u32__close0"]
        [::std::mem::size_of::<Sides>() - 32usize];
    ["Align of template specialization: Sides_open0_u32__close0"]
        [::std::mem::align_of::<Sides>() - 8usize];
};
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of template specialization: MergeRound_open0_u32__close0"]
        [::std::mem::size_of::<MergeRound>() - 56usize];
    ["Align of template specialization: MergeRound_open0_u32__close0"]
        [::std::mem::align_of::<MergeRound>() - 8usize];
};
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of template specialization: MergeRound_open0_u32__close0"]
        [::std::mem::size_of::<MergeRound>() - 56usize];
    ["Align of template specialization: MergeRound_open0_u32__close0"]
        [::std::mem::align_of::<MergeRound>() - 8usize];
};
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of template specialization: Entries_open0_u64__close0"]
        [::std::mem::size_of::<Entries>() - 16usize];
    ["Align of template specialization: Entries_open0_u64__close0"]
        [::std::mem::align_of::<Entries>() - 8usize];
};
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of template specialization: Sides_open0_u64__close0"]
        [::std::mem::size_of::<Sides>() - 32usize];
    ["Align of template specialization: Sides_open0_u64__close0"]
        [::std::mem::align_of::<Sides>() - 8usize];
};
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of template specialization: MergeRound_open0_u64__close0"]
        [::std::mem::size_of::<MergeRound>() - 56usize];
    ["Align of template specialization: MergeRound_open0_u64__close0"]
        [::std::mem::align_of::<MergeRound>() - 8usize];
};
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of template specialization: MergeRound_open0_u64__close0"]
        [::std::mem::size_of::<MergeRound>() - 56usize];
    ["Align of template specialization: MergeRound_open0_u64__close0"]
        [::std::mem::align_of::<MergeRound>() - 8usize];
};
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of template specialization: Entries_open0_u64__close0"]
        [::std::mem::size_of::<Entries>() - 16usize];
    ["Align of template specialization: Entries_open0_u64__close0"]
        [::std::mem::align_of::<Entries>() - 8usize];
};
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of template specialization: Sides_open0_u64__close0"]
        [::std::mem::size_of::<Sides>() - 32usize];
    ["Align of template specialization: Sides_open0_u64__close0"]
        [::std::mem::align_of::<Sides>() - 8usize];
};
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of template specialization: MergeRound_open0_u64__close0"]
        [::std::mem::size_of::<MergeRound>() - 56usize];
    ["Align of template specialization: MergeRound_open0_u64__close0"]
        [::std::mem::align_of::<MergeRound>() - 8usize];
};
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of template specialization: MergeRound_open0_u64__close0"]
        [::std::mem::size_of::<MergeRound>() - 56usize];
    ["Align of template specialization: MergeRound_open0_u64__close0"]
        [::std::mem::align_of::<MergeRound>() - 8usize];
};
