//! Where partitions begin and end among the slices.

use crate::algorithms::gather::take;
use crate::algorithms::sort::heads_of;
use crate::algorithms::{SortKey, concat};
use crate::columns::Table;
use crate::device::Stream;
use crate::device::kernels::Marks;
use crate::error::Result;

/// Gives the slice of this number, the same each time, or `None` past the last. None is empty.
pub type Slices<'a> = dyn FnMut(usize) -> Result<Option<Table>> + 'a;

/// The input from the head of a partition on.
#[derive(Clone, Default)]
pub struct Pending {
    pub held: Option<Table>,
    /// How many of the held rows are of partitions that are known to have ended.
    whole: usize,
    /// The slice that follows them.
    pub next: usize,
}

impl Pending {
    fn holding(stream: &Stream, held: Table, keys: &[SortKey], next: usize) -> Result<Pending> {
        let whole = last_head(stream, &heads_of(stream, &held, keys, None)?)?;
        Ok(Pending { held: Some(held), whole, next })
    }

    /// Holds one more slice, or else ends the last partition. Returns `None` if nothing is left.
    pub fn extended(
        &self,
        stream: &Stream,
        slices: &mut Slices,
        keys: &[SortKey],
    ) -> Result<Option<Pending>> {
        let Some(slice) = slices(self.next)? else {
            return Ok(self.held.as_ref().map(|held| Pending { whole: held.rows, ..self.clone() }));
        };
        let held = concat(stream, self.held.iter().chain([&slice]))?;
        Self::holding(stream, held, keys, self.next + 1).map(Some)
    }

    /// The held rows, where they are known to be the start of a partition.
    pub fn start(&self) -> &Table {
        self.held.as_ref().expect("a split partition begins among the held rows")
    }

    /// A row counts as at least a byte, since `count(*) OVER ()` has no columns.
    pub fn is_one_partition_over(&self, bytes: usize) -> bool {
        self.whole == 0
            && self.held.as_ref().is_some_and(|held| held.bytes().max(held.rows) > bytes)
    }

    /// The partitions that have ended, if any have, and the input after them.
    pub fn split_off_whole(&self, stream: &Stream) -> Result<Option<(Table, Pending)>> {
        let Some(held) = self.held.as_ref().filter(|_| self.whole > 0) else { return Ok(None) };
        let rest = Pending { held: tail(stream, held, self.whole)?, whole: 0, next: self.next };
        Ok(Some((held.head(self.whole), rest)))
    }
}

/// One partition: some held rows, and then the first rows of each of some slices.
pub struct Pieces {
    pub first: Table,
    /// Each slice's number, and how many of its rows are the partition's.
    later: Vec<(usize, usize)>,
    /// The input after the partition.
    pub rest: Pending,
}

impl Pieces {
    /// Follows the one partition that `pending` holds to its end, and shows `visit` each piece.
    pub fn walk(
        stream: &Stream,
        slices: &mut Slices,
        keys: &[SortKey],
        pending: &Pending,
        mut visit: impl FnMut(&Table) -> Result<()>,
    ) -> Result<Pieces> {
        let first = pending.start().clone();
        visit(&first)?;
        let (mut later, mut rest) = (Vec::new(), Pending { held: None, ..*pending });
        while let Some(slice) = slices(rest.next)? {
            if !are_equal(stream, &row(stream, &first, 0)?, &row(stream, &slice, 0)?, keys)? {
                break;
            }
            let rows = second_head(stream, &heads_of(stream, &slice, keys, None)?)?;
            visit(&slice.head(rows))?;
            later.push((rest.next, rows));
            rest.next += 1;
            if let Some(held) = tail(stream, &slice, rows)? {
                rest = Pending::holding(stream, held, keys, rest.next)?;
                break;
            }
        }
        Ok(Pieces { first, later, rest })
    }

    pub fn count(&self) -> usize {
        1 + self.later.len()
    }

    pub fn rows(&self) -> usize {
        self.first.rows + self.later.iter().map(|(_, rows)| rows).sum::<usize>()
    }

    pub fn rows_of(&self, piece: usize) -> usize {
        piece.checked_sub(1).map_or(self.first.rows, |later| self.later[later].1)
    }

    /// The number of the slice that holds `piece`, which must not be the first piece.
    pub fn slice_of(&self, piece: usize) -> usize {
        self.later[piece - 1].0
    }

    pub fn get(&self, slices: &mut Slices, piece: usize) -> Result<Table> {
        let Some(later) = piece.checked_sub(1) else { return Ok(self.first.clone()) };
        let (slice, rows) = self.later[later];
        Ok(slices(slice)?.expect("a slice can be had again").head(rows))
    }
}

/// A copy of one row.
pub fn row(stream: &Stream, table: &Table, number: usize) -> Result<Table> {
    take(stream, table, &stream.write(vec![number as u32])?)
}

/// A copy of the rows from `start` on, if there are any.
fn tail(stream: &Stream, table: &Table, start: usize) -> Result<Option<Table>> {
    if start == table.rows {
        return Ok(None);
    }
    let numbers = stream.alloc(table.rows)?;
    stream.number_rows(None, &numbers)?;
    take(stream, table, &numbers.slice(start..table.rows)).map(Some)
}

/// Whether two tables of one row each agree in `keys`.
pub fn are_equal(stream: &Stream, a: &Table, b: &Table, keys: &[SortKey]) -> Result<bool> {
    let both = concat(stream, [a, b].into_iter())?;
    Ok(heads_of(stream, &both, keys, None)?.positions.len() == 2)
}

/// Where the first segment ends.
pub fn second_head(stream: &Stream, heads: &Marks) -> Result<usize> {
    Ok(stream.read(&heads.positions.slice(1..2))?[0] as usize)
}

/// Where the last segment begins.
pub fn last_head(stream: &Stream, heads: &Marks) -> Result<usize> {
    let segments = heads.positions.len() - 1;
    Ok(stream.read(&heads.positions.slice(segments - 1..segments))?[0] as usize)
}
