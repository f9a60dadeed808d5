//! Columns that are still to be gathered. Between two joins, rows travel as their numbers, so the first gathers
//! nothing for the rows that the second drops.

use std::ops::Range;

use arrow::array::ArrayRef;
use arrow::compute::interleave;

use super::{take, take_range};
use crate::columns::{Column, Table};
use crate::device::{Buffer, Stream};
use crate::error::Result;

/// A table, each of whose columns may still have to pass through a gather map.
#[derive(Clone)]
pub struct LateTable {
    pub rows: usize,
    pub columns: Vec<LateColumn>,
}

#[derive(Clone)]
pub struct LateColumn {
    source: Column,
    source_rows: usize,
    /// There is no map if the source is the column itself.
    map: Option<Buffer<u32>>,
}

impl LateColumn {
    /// A column of so many `rows` that needs no gather.
    pub fn of(source: Column, rows: usize) -> LateColumn {
        LateColumn { source, source_rows: rows, map: None }
    }

    fn has_map_of(&self, other: &LateColumn) -> bool {
        match (&self.map, &other.map) {
            (Some(own), Some(other)) => own.is(other),
            (own, other) => own.is_none() && other.is_none(),
        }
    }
}

impl From<Table> for LateTable {
    fn from(Table { rows, columns }: Table) -> LateTable {
        LateTable {
            rows,
            columns: columns.into_iter().map(|it| LateColumn::of(it, rows)).collect(),
        }
    }
}

impl LateTable {
    pub fn project(&self, columns: impl IntoIterator<Item = usize>) -> LateTable {
        let columns = columns.into_iter().map(|index| self.columns[index].clone()).collect();
        LateTable { rows: self.rows, columns }
    }

    /// About the bytes of the gathered table.
    pub fn bytes(&self) -> usize {
        let bytes = |(source, map): (Table, Option<&Buffer<u32>>)| match map {
            Some(map) => source.bytes().div_ceil(source.rows) * map.len(),
            None => source.bytes(),
        };
        self.sources().map(bytes).sum()
    }

    /// The listed `rows`, of which there is at least one. Only the maps are gathered.
    pub fn select(&self, stream: &Stream, rows: &Buffer<u32>) -> Result<LateTable> {
        self.map_sources(rows.len(), |source, map| {
            let Some(map) = map else { return Ok((source, Some(rows.clone()))) };
            Ok((source, Some(stream.gather_numbers(map, rows)?)))
        })
    }

    /// Some consecutive `rows`, of which there is at least one.
    pub fn slice(&self, stream: &Stream, rows: Range<usize>) -> Result<LateTable> {
        self.map_sources(rows.len(), |source, map| match map {
            Some(map) => Ok((source, Some(map.slice(rows.clone())))),
            None => Ok((take_range(stream, source, rows.clone())?, None)),
        })
    }

    /// The table itself. This waits for the device only if there are strings to gather.
    pub fn gather(&self, stream: &Stream) -> Result<Table> {
        let mut columns = Vec::new();
        for (source, map) in self.sources() {
            columns
                .extend(map.map(|map| take(stream, &source, map)).unwrap_or(Ok(source))?.columns);
        }
        Ok(Table { rows: self.rows, columns })
    }

    /// Reads the first of `rows` without allocating device memory, in pieces of up to `piece_rows`. Each
    /// piece comes with its length. A source with a map must be read whole, so one call then gives all rows.
    pub fn read(
        &self,
        stream: &Stream,
        rows: Range<usize>,
        piece_rows: usize,
    ) -> Result<Vec<(usize, Vec<ArrayRef>)>> {
        if self.columns.iter().all(|column| column.map.is_none()) {
            let first = rows.start..rows.end.min(rows.start + piece_rows);
            return Ok(vec![self.gather(stream)?.read(stream, first)?]);
        }
        let starts = (0..rows.len()).step_by(piece_rows);
        let mut pieces =
            Vec::from_iter(starts.map(|at| (piece_rows.min(rows.len() - at), Vec::new())));
        for (source, map) in self.sources() {
            let listed = match map {
                Some(map) => stream.read(&map.slice(rows.clone()))?,
                None => rows.clone().map(|row| row as u32).collect(),
            };
            let on_host = HostTable::read(stream, &source)?;
            for ((_, columns), listed) in pieces.iter_mut().zip(listed.chunks(piece_rows)) {
                columns.extend(on_host.take(listed)?);
            }
        }
        Ok(pieces)
    }

    /// Each run of adjacent columns that have the same map, as a table of their sources.
    fn sources(&self) -> impl Iterator<Item = (Table, Option<&Buffer<u32>>)> {
        self.columns.chunk_by(LateColumn::has_map_of).map(|run| {
            let columns = run.iter().map(|column| column.source.clone()).collect();
            (Table { rows: run[0].source_rows, columns }, run[0].map.as_ref())
        })
    }

    /// The table of so many `rows` that has what `change` makes of each source and its map.
    fn map_sources(
        &self,
        rows: usize,
        change: impl Fn(Table, Option<&Buffer<u32>>) -> Result<(Table, Option<Buffer<u32>>)>,
    ) -> Result<LateTable> {
        let mut columns = Vec::new();
        for (source, map) in self.sources() {
            let (Table { rows: source_rows, columns: sources }, map) = change(source, map)?;
            let late = |source| LateColumn { source, source_rows, map: map.clone() };
            columns.extend(sources.into_iter().map(late));
        }
        Ok(LateTable { rows, columns })
    }
}

/// A table that has been read back, in as many parts as its strings need.
struct HostTable {
    starts: Vec<usize>,
    parts: Vec<Vec<ArrayRef>>,
}

impl HostTable {
    fn read(stream: &Stream, table: &Table) -> Result<HostTable> {
        let (mut starts, mut parts, mut done) = (Vec::new(), Vec::new(), 0);
        while done < table.rows {
            let (rows, columns) = table.read(stream, done..table.rows)?;
            starts.push(done);
            parts.push(columns);
            done += rows;
        }
        Ok(HostTable { starts, parts })
    }

    fn take(&self, rows: &[u32]) -> Result<Vec<ArrayRef>> {
        let place = |row: &u32| {
            let part = self.starts.partition_point(|start| *start <= *row as usize) - 1;
            (part, *row as usize - self.starts[part])
        };
        let places = Vec::from_iter(rows.iter().map(place));
        let column = |index: usize| {
            let arrays = Vec::from_iter(self.parts.iter().map(|part| part[index].as_ref()));
            Ok(interleave(&arrays, &places)?)
        };
        (0..self.parts[0].len()).map(column).collect()
    }
}
