//! Makes ids dense: each becomes its rank among the distinct ones.

use arrow::compute::SortOptions;

use crate::algorithms::sort::heads_of;
use crate::algorithms::{SortKey, concat, sorted_rows, take};
use crate::columns::Table;
use crate::device::{Buffer, MAX_ROWS, Stream};
use crate::error::{Error, Result};

const BY_ID: [SortKey; 1] =
    [SortKey { column: 0, options: SortOptions { descending: false, nulls_first: false } }];

/// The distinct ids of three one-column tables, in order, and the rows of each as positions among
/// those. Each table is sorted alone, since all their rows might be too many for one sort.
pub fn number_together(stream: &Stream, tables: [Table; 3]) -> Result<(Table, [Buffer<u32>; 3])> {
    let [a, b, c] = tables;
    let parts = [number(stream, a)?, number(stream, b)?, number(stream, c)?];
    let distinct = parts.iter().map(|(ids, _)| ids).filter(|ids| ids.rows > 0);
    let (ids, common) = number(stream, concat(stream, distinct)?)?;

    let mut first = 0;
    let [a, b, c] = parts.map(|(own_ids, own)| -> Result<Buffer<u32>> {
        let common = common.slice(first..first + own_ids.rows);
        first += own_ids.rows;
        stream.gather_numbers(&common, &own)
    });
    Ok((ids, [a?, b?, c?]))
}

fn number(stream: &Stream, ids: Table) -> Result<(Table, Buffer<u32>)> {
    if ids.rows == 0 {
        return Ok((ids, stream.alloc(0)?));
    }
    if ids.rows > MAX_ROWS {
        return Err(Error::Unsupported(format!(
            "a search takes at most {MAX_ROWS} distinct sources, targets and starts in all"
        )));
    }
    let order = sorted_rows(stream, &ids, &BY_ID, usize::MAX)?;
    let sorted = take(stream, &ids, &order)?;
    let heads = heads_of(stream, &sorted, &BY_ID, None)?;
    let firsts = heads.positions.slice(0..heads.positions.len() - 1);
    Ok((take(stream, &sorted, &firsts)?, stream.number_by_segment(&order, &heads)?))
}
