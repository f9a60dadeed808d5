//! Work on rows that lie on several devices, after Tanasic et al.:
//!
//! 1. Each device sorts its share.
//! 2. Pivots are found that divide the merged order among the devices.
//! 3. The devices swap the rows that belong to another, peer to peer.
//! 4. Each merges what it now has, and does the rest of the work on that.
//!
//! The paper swaps between two halves, and recurses. Here all pivots are found at once, so a row
//! moves at most once, the sort is stable, and shares may be of any number and size.
//!
//! Windows and groups sort only by their partition keys in step 1, and no pivot splits equal keys.

use std::ops::Range;
use std::sync::Arc;
use std::thread;

use arrow::array::ArrayRef;

use super::Shard;
use super::splitters::{MarkedSpans, Span, Splitters, Ties};
use crate::algorithms::{Selection, SortKey, concat, in_order, take};
use crate::columns::Table;
use crate::device::{Buffer, Event, MAX_ROWS, Stream};
use crate::error::{Error, Result};

/// Each share is sampled in this many spans, and a pivot misses its place by at most one of each.
const SPANS: usize = 1024;

/// One device's rows, and their order.
struct Share<'a> {
    device: usize,
    stream: &'a Stream,
    table: Table,
    keys: Table,
    order: Buffer<u32>,
}

/// Rows gathered on `device` for one receiving device, which may be the same one.
struct GatheredRows {
    device: usize,
    table: Table,
    ready: Event,
}

/// Passes each device's result to `then`, unless it is empty. Device `i` gets the merged order up
/// to the fraction `ends[i]`. The shards have rows, and keep them. Waits for the devices.
pub fn exchange<T: Send>(
    shards: &[Arc<Shard>],
    ends: &[f64],
    then: impl Fn(usize, Selection) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let (keys, ties) = match shards[0].plan.segmented() {
        Some(work) => (work.keys().to_vec(), Ties::Together),
        None => (shards[0].plan.keys.clone(), Ties::Split),
    };
    let loaded = shards.iter().enumerate().filter(|(_, shard)| shard.has_rows());
    let (shares, marks): (Vec<_>, Vec<_>) =
        side_by_side(loaded, |(device, shard)| Share::sort(device, shard, &keys))?
            .into_iter()
            .unzip();

    let splitters = Splitters::new(&keys, &marks.iter().map(|it| vec![it]).collect::<Vec<_>>())?;
    let rows: usize = shares.iter().map(|share| share.table.rows).sum();
    let mut cuts = side_by_side(&ends[..ends.len() - 1], |end| {
        let passed = splitters.advance(0, (end * rows as f64) as usize);
        splitters.cut(passed, ties, |share, span| shares[share].keys_of(span))
    })?;
    cuts.insert(0, vec![0; shares.len()]);
    cuts.push(shares.iter().map(|share| share.table.rows).collect());

    let consignments = side_by_side(cuts.windows(2), |bounds| {
        let pieces = shares.iter().zip(&bounds[0]).zip(&bounds[1]);
        let pieces = pieces.filter(|((_, start), end)| start < end);
        pieces.map(|((share, start), end)| share.consign(*start..*end)).collect::<Result<Vec<_>>>()
    })?;
    drop(shares);

    let busy = consignments.into_iter().enumerate().filter(|(_, pieces)| !pieces.is_empty());
    let results = side_by_side(busy, |(device, pieces)| {
        let stream = &shards[device].stream;
        let result = shards[device].work(stream, &receive(device, stream, pieces)?)?;
        (result.len() > 0).then(|| then(device, result)).transpose()
    })?;
    Ok(results.into_iter().flatten().collect())
}

impl<'a> Share<'a> {
    fn sort(device: usize, shard: &'a Shard, keys: &[SortKey]) -> Result<(Share<'a>, MarkedSpans)> {
        let (stream, table) = (&shard.stream, shard.concatenate(&mut shard.buffered.lock())?);
        let order = in_order(stream, table.clone(), keys, usize::MAX)?.rows(stream)?;
        let keys = table.project(keys.iter().map(|key| key.column));
        let share = Share { device, stream, table, keys, order };

        let spans = Span::divide(0..share.table.rows, share.table.rows, SPANS);
        let places = stream.write(spans.iter().map(|span| span.rows.end as u32 - 1).collect())?;
        let keys = share.read_keys(&stream.gather_numbers(&share.order, &places)?)?;
        Ok((share, MarkedSpans { spans, keys }))
    }

    fn keys_of(&self, span: Range<usize>) -> Result<Vec<ArrayRef>> {
        self.read_keys(&self.order.slice(span))
    }

    fn read_keys(&self, rows: &Buffer<u32>) -> Result<Vec<ArrayRef>> {
        match take(self.stream, &self.keys, rows)?.read(self.stream, 0..rows.len())? {
            (read, keys) if read == rows.len() => Ok(keys),
            _ => Err(Error::Unsupported("a sample of its keys exceeds 2 GiB".to_string())),
        }
    }

    fn consign(&self, places: Range<usize>) -> Result<GatheredRows> {
        let table = take(self.stream, &self.table, &self.order.slice(places))?;
        Ok(GatheredRows { device: self.device, table, ready: self.stream.record()? })
    }
}

/// Copies `pieces` to `device`, and concatenates them in order.
fn receive(device: usize, stream: &Stream, mut pieces: Vec<GatheredRows>) -> Result<Table> {
    let rows: usize = pieces.iter().map(|piece| piece.table.rows).sum();
    if rows > MAX_ROWS {
        return Err(stream.over_limit());
    }
    // Each device begins with another peer, so that all links are busy.
    let first = pieces.partition_point(|piece| piece.device < device);
    let (earlier, later) = pieces.split_at_mut(first);
    for piece in later.iter_mut().chain(earlier) {
        stream.wait_event(&piece.ready)?;
        if piece.device != device {
            piece.table = piece.table.copy_to(stream)?;
        }
    }
    concat(stream, pieces.iter().map(|piece| &piece.table))
}

/// Does `work` for each of `items` on a thread of its own. Of several errors, it returns one that
/// allows no fallback to the CPU, if there is one.
fn side_by_side<I: Send, T: Send>(
    items: impl IntoIterator<Item = I>,
    work: impl Fn(I) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let mut outcomes: Vec<_> = thread::scope(|scope| {
        let threads: Vec<_> = items.into_iter().map(|item| scope.spawn(|| work(item))).collect();
        let outcomes = threads.into_iter().map(thread::ScopedJoinHandle::join);
        outcomes.map(|it| it.unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
    });
    outcomes.sort_by_key(|outcome| !outcome.as_ref().is_err_and(|error| !error.allows_fallback()));
    outcomes.into_iter().collect()
}
