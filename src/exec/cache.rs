//! Columns that stay on the device between queries.
//!
//! A table is cut into *parts*, such as row groups, and each column of a part is an entry of the device's
//! cache. A scan looks up the parts of a batch, loads only what is missing, and gets columns of its own.

use std::sync::Arc;

use crate::algorithms::concat_column;
use crate::columns::{Column, Cursor, Regions};
use crate::device::{Buffer, CachePolicy, Cached, Stream};
use crate::error::Result;

/// Tells whether something that a key names by its address is still in use. It must hold a `Weak` of
/// that, so that nothing else gets the address.
pub type Reachability = Arc<dyn Fn() -> bool + Send + Sync>;

/// The identity of one column of one part.
pub struct CacheKey {
    /// Two names are equal only if their columns have the same type and values.
    pub name: Arc<str>,
    pub is_reachable: Reachability,
}

struct CachedColumn {
    column: Column,
    bytes: usize,
    is_reachable: Reachability,
}

impl Cached for CachedColumn {
    fn bytes(&self) -> usize {
        self.bytes
    }

    fn is_reachable(&self) -> bool {
        (self.is_reachable)()
    }
}

/// One column of one part. It has no key if it cannot be cached.
struct Slot {
    key: Option<CacheKey>,
    rows: usize,
    hit: Option<Arc<CachedColumn>>,
}

/// What one device's cache has of the parts of a batch. The hits stay valid while this is held.
pub struct Lookup {
    policy: CachePolicy,
    columns: usize,
    /// The slots of the first part, then those of the second, and so on.
    slots: Vec<Slot>,
}

impl Lookup {
    /// Looks up `parts`, each given as its rows and the keys of its columns. There is at least one of both.
    pub fn new(
        stream: &Stream,
        policy: CachePolicy,
        parts: Vec<(usize, Vec<Option<CacheKey>>)>,
    ) -> Lookup {
        let columns = parts[0].1.len();
        let slots = parts.into_iter().flat_map(|(rows, keys)| {
            keys.into_iter().map(move |key| Slot {
                hit: key.as_ref().and_then(|key| stream.cached(&key.name)),
                key,
                rows,
            })
        });
        Lookup { policy, columns, slots: slots.collect() }
    }

    /// The bytes of each hit.
    pub fn hits(&self) -> impl Iterator<Item = usize> {
        self.slots.iter().filter_map(|slot| Some(slot.hit.as_ref()?.bytes))
    }

    /// The part and the column of each miss, in that order.
    pub fn misses(&self) -> impl Iterator<Item = (usize, usize)> {
        let missing = self.slots.iter().enumerate().filter(|(_, slot)| slot.hit.is_none());
        missing.map(|(place, _)| (place / self.columns, place % self.columns))
    }

    /// Returns the batch's columns, given a `loaded` column for each miss, and caches those as far as there
    /// is room. The result shares no memory with the cache. Waits for the device.
    pub fn complete(&self, stream: &Stream, loaded: &[Column]) -> Result<Vec<Column>> {
        let mut rest = loaded.iter();
        let parts = self.slots.iter().map(|slot| {
            let hit = slot.hit.as_ref().map(|hit| &hit.column);
            (hit.or_else(|| rest.next()).expect("each miss has been loaded"), slot.rows)
        });
        let parts: Vec<_> = parts.collect();
        let columns = (0..self.columns).map(|column| {
            match Vec::from_iter(parts[column..].iter().step_by(self.columns).copied())[..] {
                [(only, _)] if self.slots[column].hit.is_none() => Ok(only.clone()),
                ref parts => concat_column(stream, parts),
            }
        });
        let columns = columns.collect::<Result<_>>()?;

        let new = self.copy_for_cache(stream, loaded)?;
        let hits = self.slots.iter().flat_map(|slot| slot.hit.as_deref());
        stream.finish_with(hits.chain(new.iter().map(|it| &it.1)).map(|it| &it.column.values))?;
        let new = new.into_iter().map(|(name, column)| (name, Arc::new(column) as _));
        stream.add_to_cache(self.policy, new.collect());
        Ok(columns)
    }

    /// Queues copies of those `loaded` columns that the cache has room for.
    fn copy_for_cache(
        &self,
        stream: &Stream,
        loaded: &[Column],
    ) -> Result<Vec<(Arc<str>, CachedColumn)>> {
        let misses = self.slots.iter().filter(|slot| slot.hit.is_none()).zip(loaded);
        let wanted = misses.filter_map(|(slot, column)| {
            let (regions, bytes) = lay_out(column);
            (bytes <= self.policy.limit).then_some((slot.key.as_ref()?, column, regions, bytes))
        });
        let (wanted, mut copies) = (wanted.collect::<Vec<_>>(), Vec::new());
        let mut room = stream.make_room_in_cache(self.policy, wanted.iter().map(|it| it.3).sum());
        for (CacheKey { name, is_reachable }, column, regions, bytes) in wanted {
            let Some(left) = room.checked_sub(bytes) else { continue };
            let copy = match stream.alloc_for_cache(bytes) {
                Err(error) if error.allows_fallback() => break,
                block => regions.locate(&column.data_type, &block?),
            };
            for (from, to) in buffers(column).zip(buffers(&copy)) {
                stream.copy(&from, &to)?;
            }
            let is_reachable = Arc::clone(is_reachable);
            copies.push((Arc::clone(name), CachedColumn { column: copy, bytes, is_reachable }));
            room = left;
        }
        Ok(copies)
    }
}

/// Where the buffers of `column` lie in one block, and the size of that. No block is empty, so that
/// the limit bounds the number of entries too.
fn lay_out(Column { values, validity, heap, .. }: &Column) -> (Regions, usize) {
    let mut cursor = Cursor::default();
    let regions = Regions {
        values: cursor.take(values.len()),
        validity: validity.as_ref().map(|bits| cursor.take(bits.bytes())),
        heap: heap.as_ref().map(|heap| cursor.take(heap.len())),
    };
    (regions, cursor.end.max(Cursor::ALIGNMENT))
}

fn buffers(Column { values, validity, heap, .. }: &Column) -> impl Iterator<Item = Buffer<u8>> {
    [Some(values.clone()), validity.as_ref().map(Buffer::cast), heap.clone()].into_iter().flatten()
}
