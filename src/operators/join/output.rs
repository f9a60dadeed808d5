//! Makes a join's output columns of the rows that it has chosen from each side.

use std::sync::Arc;

use datafusion::common::JoinSide;
use datafusion::physical_plan::joins::utils::ColumnIndex;

use super::spec::Spec;
use crate::algorithms::{LateColumn, LateTable};
use crate::columns::Column;
use crate::device::{Buffer, Stream};
use crate::error::Result;
use crate::exec::DeviceBatch;

/// Probe columns that are not gathered keep their whole batch in memory. So they are gathered at once if the output
/// has fewer rows than the batch's rows divided by this.
const KEPT_PART: usize = 2;

/// Some rows of one side of a join.
pub struct Side {
    pub table: LateTable,
    /// The gather map, or `None` for all rows.
    pub rows: Option<Buffer<u32>>,
}

impl Side {
    fn len(&self) -> usize {
        self.rows.as_ref().map_or(self.table.rows, Buffer::len)
    }
}

/// Rows of the output. A side that is absent gives nulls.
pub struct Output {
    pub sides: [Option<Side>; 2],
    /// The column that a mark join adds.
    pub marks: Option<Column>,
}

impl Output {
    /// The batch of these rows, unless there are none. If it `is_late`, its columns may still have to be gathered.
    pub fn assemble(
        self,
        stream: &Stream,
        spec: &Spec,
        is_late: bool,
    ) -> Result<Option<DeviceBatch>> {
        let rows = self.sides.iter().flatten().map(Side::len).next().unwrap_or(0);
        if rows == 0 {
            return Ok(None);
        }
        let taken = columns_of(stream, &spec.columns, self.sides, is_late)?;
        let described = spec.columns.iter().zip(&spec.output.columns);
        let columns = taken.into_iter().zip(described).map(|(taken, (column, encoding))| {
            let made = || match self.marks.clone().filter(|_| column.side == JoinSide::None) {
                Some(marks) => Ok(marks),
                None => Column::nulls(stream, encoding.flat_type(), rows),
            };
            taken.map_or_else(|| Ok(LateColumn::of(made()?, rows)), Ok)
        });
        let table = LateTable { rows, columns: columns.collect::<Result<_>>()? };
        DeviceBatch::new(stream, Arc::clone(&spec.output), table).map(Some)
    }
}

/// Each of `columns` with the chosen rows of its side, or `None` if it is of no side that is present.
pub fn columns_of(
    stream: &Stream,
    columns: &[ColumnIndex],
    sides: [Option<Side>; 2],
    is_late: bool,
) -> Result<Vec<Option<LateColumn>>> {
    let mut taken = vec![None; columns.len()];
    for (which, side) in [JoinSide::Left, JoinSide::Right].into_iter().zip(sides) {
        let Some(side) = side else { continue };
        let places = Vec::from_iter((0..columns.len()).filter(|at| columns[*at].side == which));
        let mut table = side.table.project(places.iter().map(|at| columns[*at].index));
        if let Some(rows) = &side.rows {
            table = table.select(stream, rows)?;
        }
        if !is_late || (which == JoinSide::Right && side.len() < side.table.rows / KEPT_PART) {
            table = table.gather(stream)?.into();
        }
        places.into_iter().zip(table.columns).for_each(|(at, column)| taken[at] = Some(column));
    }
    Ok(taken)
}
