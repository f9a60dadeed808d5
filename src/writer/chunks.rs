//! Collects each folder's rows into chunks, such as the row groups of Parquet.
//!
//! For as long as rows come folder by folder, a folder is finished as soon as the next one begins.
//! Once a folder comes back, all stay open until the input ends, and spill if they must.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::sync::Arc;

use datafusion::error::Result;
use datafusion::execution::DiskManager;

use super::grouping::Portion;
use super::piece::Piece;
use super::spill::Spill;

/// The part of a device's memory limit that waiting rows may take from the operators below.
const DEVICE_SHARE: f64 = 1.0 / 16.0;

/// Consecutive rows of one folder. There may be none if it is the last.
pub struct Chunk {
    pub folder: String,
    pub pieces: Vec<Piece>,
    pub size: Size,
    pub is_last: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Size {
    pub rows: usize,
    pub bytes: usize,
}

#[derive(Default)]
struct Waiting {
    pieces: VecDeque<Piece>,
    size: Size,
}

pub struct Chunker {
    /// A chunk is full when it reaches either.
    limit: Size,
    waiting: BTreeMap<String, Waiting>,
    /// The folders that were finished, or `None` once rows have come out of their order.
    finished: Option<HashSet<String>>,
    bytes_in_memory: usize,
    /// Whether any rows have come on the device since the waiting ones last left it.
    has_device_rows: bool,
    spill: Option<Spill>,
}

impl Chunker {
    pub fn new(limit: Size) -> Chunker {
        let finished = Some(HashSet::new());
        Chunker {
            limit,
            waiting: BTreeMap::new(),
            finished,
            bytes_in_memory: 0,
            has_device_rows: false,
            spill: None,
        }
    }

    /// Returns the chunks that `portion` completes.
    pub fn push(&mut self, portion: Portion) -> Vec<Chunk> {
        let mut chunks = Vec::new();
        self.finished.take_if(|_| !portion.is_clustered);
        for (folder, rows) in portion.groups {
            self.finished.take_if(|finished| finished.contains(&folder));
            if self.finished.is_some() && !self.waiting.contains_key(&folder) {
                chunks.extend(self.finish());
            }
            let waiting = self.waiting.entry(folder.clone()).or_default();
            self.has_device_rows |= rows.iter().any(|rows| rows.device().is_some());
            for piece in rows.into_iter().map(Piece::new) {
                self.bytes_in_memory += piece.bytes_in_memory();
                waiting.size.rows += piece.rows.len();
                waiting.size.bytes += piece.bytes;
                waiting.pieces.push_back(piece);
            }
            while waiting.size.rows >= self.limit.rows || waiting.size.bytes >= self.limit.bytes {
                let (pieces, size) = waiting.take(self.limit, &mut self.bytes_in_memory);
                chunks.push(Chunk { folder: folder.clone(), pieces, size, is_last: false });
            }
        }
        chunks
    }

    /// The last chunk of each folder that is open.
    pub fn finish(&mut self) -> Vec<Chunk> {
        self.bytes_in_memory = 0;
        self.finished.iter_mut().for_each(|it| it.extend(self.waiting.keys().cloned()));
        let last = |(folder, Waiting { pieces, size })| Chunk {
            folder,
            pieces: pieces.into(),
            size,
            is_last: true,
        };
        std::mem::take(&mut self.waiting).into_iter().map(last).collect()
    }

    /// Whether [`Self::make_room`] has anything to do.
    pub fn lacks_room(&self, most_bytes: usize) -> bool {
        self.must_leave_device() || self.must_spill(most_bytes)
    }

    /// A piece keeps its whole batch on the device, so only those of one folder may wait there.
    fn must_leave_device(&self) -> bool {
        let share = if self.has_device_rows {
            self.pieces().map(Piece::share_of_device).sum()
        } else {
            0.0
        };
        share > if self.finished.is_some() { DEVICE_SHARE } else { 0.0 }
    }

    /// One folder alone never holds more than a chunk.
    fn must_spill(&self, most_bytes: usize) -> bool {
        self.waiting.len() > 1 && self.bytes_in_memory > most_bytes
    }

    fn pieces(&self) -> impl Iterator<Item = &Piece> {
        self.waiting.values().flat_map(|it| &it.pieces)
    }

    /// Moves all waiting rows to the host, and then to the disk, as far as they must. This blocks.
    pub fn make_room(&mut self, most_bytes: usize, disk: &Arc<DiskManager>) -> Result<()> {
        if self.must_leave_device() {
            for Waiting { pieces, size } in self.waiting.values_mut() {
                let moved = pieces.drain(..).map(Piece::off_device).collect::<Result<Vec<_>>>()?;
                pieces.extend(moved.into_iter().flatten());
                size.bytes = pieces.iter().map(|piece| piece.bytes).sum();
            }
            self.bytes_in_memory = self.pieces().map(Piece::bytes_in_memory).sum();
            self.has_device_rows = false;
        }
        if !self.must_spill(most_bytes) {
            return Ok(());
        }
        let spill = self.spill.take().map_or_else(|| Spill::create(disk), Ok)?;
        let spill = self.spill.insert(spill);
        self.bytes_in_memory = 0;
        self.waiting
            .values_mut()
            .flat_map(|it| &mut it.pieces)
            .try_for_each(|it| it.spill_to(spill))
    }
}

impl Waiting {
    /// Takes the first waiting rows, up to `limit` but at least one.
    fn take(&mut self, limit: Size, bytes_in_memory: &mut usize) -> (Vec<Piece>, Size) {
        let (mut pieces, mut size) = (Vec::new(), Size::default());
        while size.rows < limit.rows
            && size.bytes < limit.bytes
            && let Some(mut next) = self.pieces.pop_front()
        {
            *bytes_in_memory -= next.bytes_in_memory();
            let row_bytes = next.bytes.div_ceil(next.rows.len()).max(1);
            let rows = (limit.bytes - size.bytes).div_ceil(row_bytes).min(limit.rows - size.rows);
            if rows < next.rows.len() {
                let front = next.split_front(rows);
                *bytes_in_memory += next.bytes_in_memory();
                self.pieces.push_front(std::mem::replace(&mut next, front));
            }
            size = Size { rows: size.rows + next.rows.len(), bytes: size.bytes + next.bytes };
            pieces.push(next);
        }
        self.size = Size { rows: self.size.rows - size.rows, bytes: self.size.bytes - size.bytes };
        (pieces, size)
    }
}
