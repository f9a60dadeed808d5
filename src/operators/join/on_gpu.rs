//! A join's build side on the device, and the rows that each probe batch gives there.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::JoinSide;

use super::output::{Output, Side, columns_of};
use super::publisher::Publisher;
use super::spec::{Alone, Spec};
use crate::algorithms::{Evaluated, JoinTable, LateTable, Paired};
use crate::columns::{Column, Table};
use crate::device::kernels::{Batches, Pairs};
use crate::device::{Buffer, Stream};
use crate::error::{Error, Result};
use crate::exec::{DeviceBatch, join_weight};
use crate::operators::driver::BuildKeys;

/// One step gives at most this many pairs, and a thousandth of the memory limit, unless they are all of
/// one probe row.
const MOST_PAIRS: usize = 1 << 23;

/// A build side stays on the device only if it leaves this part of the memory limit to the probe rows and
/// to other operators, or weighs no more than this part of it.
const FREE_PART: usize = 3;
const SMALL_PART: usize = 16;

pub struct DeviceBuild {
    pub spec: Arc<Spec>,
    pub rows: DeviceBatch,
    table: Arc<JoinTable>,
    publisher: Option<Publisher>,
    /// A bitmap of the build rows that have matched, if any are output alone. Unless the join lists pairs,
    /// a key's leader stands for all its rows.
    matched: Option<Buffer<u32>>,
}

/// The outcome of probing some rows.
pub enum Probed {
    /// The rows' output, and whether any of their keys is null.
    Rows(Vec<DeviceBatch>, bool),
    /// The rows have too many pairs or take too much memory, and must be probed again in these parts.
    InParts(Vec<Range<usize>>),
}

impl Probed {
    /// Cuts `rows` into at most `count` parts of about one length.
    fn in_parts(rows: Range<usize>, count: usize) -> Probed {
        let (length, end) = (rows.len().div_ceil(count), rows.end);
        Probed::InParts(rows.step_by(length).map(|start| start..end.min(start + length)).collect())
    }
}

impl DeviceBuild {
    /// Scans learn of the keys through any `filter`. Waits for the device, so that any stream can then use
    /// the table.
    pub fn new(
        spec: &Arc<Spec>,
        rows: &DeviceBatch,
        filter: Option<Arc<BuildKeys>>,
    ) -> Result<DeviceBuild> {
        let stream = rows.side_stream()?;
        let keys = rows.table_on(&stream)?.project(spec.keys[0].iter().copied());
        let table = Arc::new(JoinTable::build(&stream, &keys, spec.lists_pairs())?);
        let publisher = filter
            .filter(|filter| filter.has_reader())
            .map(|filter| Publisher::new(filter, &table, spec.nulls_match()));
        let matched =
            spec.alone(JoinSide::Left).map(|_| stream.zeros(keys.rows / 32 + 1)).transpose()?;
        stream.synchronize()?;
        Ok(DeviceBuild { spec: Arc::clone(spec), rows: rows.clone(), table, publisher, matched })
    }

    /// Like [`Self::new`], but it is over the limit if the table would leave too little memory.
    pub fn leaving_room(
        spec: &Arc<Spec>,
        rows: &DeviceBatch,
        filter: Option<Arc<BuildKeys>>,
    ) -> Result<DeviceBuild> {
        let stream = rows.side_stream()?;
        let (limit, table_bytes) = (stream.memory_limit(), join_weight(rows.rows(), 0));
        let is_small = rows.bytes() + table_bytes <= limit / SMALL_PART;
        if !is_small && stream.free_bytes() < table_bytes + limit / FREE_PART {
            return Err(stream.over_limit());
        }
        DeviceBuild::new(spec, rows, filter)
    }

    /// The same build side on the device of `stream`. Waits for it.
    pub fn copy_to(&self, stream: &Stream) -> Result<DeviceBuild> {
        let rows = DeviceBatch::new(
            stream,
            Arc::clone(&self.spec.inputs[0]),
            self.rows.table_on(stream)?,
        )?;
        DeviceBuild::leaving_room(
            &self.spec,
            &rows,
            self.publisher.as_ref().map(|it| Arc::clone(&it.keys)),
        )
    }

    /// Joins these `rows` of `batch`, and if it `is_late`, may leave the output's columns to be gathered. After an
    /// error the rows can be joined again. Waits for the device.
    pub fn probe(&self, batch: &DeviceBatch, rows: Range<usize>, is_late: bool) -> Result<Probed> {
        let stream = self.rows.side_stream()?;
        match self.probe_on(&stream, batch, rows.clone(), is_late) {
            Err(error) if stream.should_halve(rows.len(), &error) => Ok(Probed::in_parts(rows, 2)),
            probed => probed,
        }
    }

    fn probe_on(
        &self,
        stream: &Stream,
        batch: &DeviceBatch,
        rows: Range<usize>,
        is_late: bool,
    ) -> Result<Probed> {
        let spec = &self.spec;
        let (build, probe) =
            (self.rows.late_on(stream)?, batch.late_on(stream)?.slice(stream, rows.clone())?);
        let keys = probe.project(spec.keys[1].iter().copied()).gather(stream)?;
        let matches = self.table.probe(stream, &keys, spec.nulls_match())?;
        self.publisher.iter().try_for_each(|publisher| publisher.observe(stream, &matches))?;
        let (mut build_rows, mut probe_bits, mut output) =
            (matches.leaders.clone(), matches.bits.clone(), Vec::new());

        if spec.lists_pairs() {
            let most = MOST_PAIRS.min(stream.memory_limit() >> 10);
            let pairs = match self.table.pairs(stream, &matches, most)? {
                Paired::Pairs(pairs) => self.filter(stream, [&build, &probe], pairs)?,
                Paired::TooMany { parts } => return Ok(Probed::in_parts(rows, parts)),
            };
            if spec.filter.is_some() && spec.alone(JoinSide::Right).is_some() {
                probe_bits = stream.zeros(probe.rows / 32 + 1)?;
                stream.mark_rows(&pairs.probe, &probe_bits)?;
            }
            build_rows = pairs.build.clone();
            if spec.gives_pairs() {
                let is_each_once = self.table.is_unique() && pairs.probe.len() == probe.rows;
                let left = Side { table: build, rows: Some(pairs.build) };
                let right = Side {
                    table: probe.clone(),
                    rows: Some(pairs.probe).filter(|_| !is_each_once),
                };
                output.push(Output { sides: [Some(left), Some(right)], marks: None });
            }
        }
        output.extend(self.alone(stream, JoinSide::Right, probe, &probe_bits, None)?);
        let output =
            output.into_iter().filter_map(|it| it.assemble(stream, spec, is_late).transpose());
        let output = output.collect::<Result<_>>()?;
        if let Some(matched) = &self.matched {
            stream.mark_rows(&build_rows, matched)?;
            stream.synchronize()?; // Another stream will read the marks.
        }
        Ok(Probed::Rows(output, spec.is_null_aware && has_nulls(stream, &keys)?))
    }

    /// The pairs that meet the join's filter.
    fn filter(&self, stream: &Stream, sides: [&LateTable; 2], pairs: Pairs) -> Result<Pairs> {
        let Some((filter, evaluation)) =
            self.spec.filter.as_ref().filter(|_| !pairs.build.is_empty())
        else {
            return Ok(pairs);
        };
        let numbers = [pairs.build, pairs.probe];
        let selections = [0, 1].map(|side| {
            Some(Side { table: sides[side].clone(), rows: Some(numbers[side].clone()) })
        });
        let gathered = columns_of(stream, filter.column_indices(), selections, false)?;
        let columns =
            LateTable { rows: numbers[0].len(), columns: gathered.into_iter().flatten().collect() };
        let columns = columns.gather(stream)?.columns.into_iter();
        let numbered = numbers.iter().map(|rows| Column::plain(DataType::UInt32, rows.cast()));
        let table = Table { rows: numbers[0].len(), columns: columns.chain(numbered).collect() };
        match evaluation.run(stream, || Ok(table))? {
            Evaluated::Done(Some(kept)) => Ok(Pairs {
                build: kept.columns[0].values.cast(),
                probe: kept.columns[1].values.cast(),
            }),
            Evaluated::Done(None) => Ok(Pairs { build: stream.alloc(0)?, probe: stream.alloc(0)? }),
            Evaluated::NeedsHost => Err(Error::Unsupported(
                "only the CPU can tell whether its filter fails".to_string(),
            )),
        }
    }

    /// The build rows that are output alone, once all probe rows have been joined. With
    /// `without_null_keys`, those whose key is null are left out. Waits for the device.
    pub fn finish(&self, without_null_keys: bool) -> Result<Option<DeviceBatch>> {
        let (Some(mut matched), stream) = (self.matched.clone(), &self.rows.side_stream()?) else {
            return Ok(None);
        };
        let build = self.rows.table_on(stream)?;
        if !self.spec.lists_pairs() {
            let leaders = Batches { rows: self.table.leader_of().clone(), batch_rows: build.rows };
            let of_leaders =
                std::mem::replace(&mut matched, stream.alloc(leaders.bitmap_stride() / 4)?);
            stream.gather_bits(&of_leaders, &leaders, &matched)?;
        }
        let key = self.spec.keys[0].first().filter(|_| without_null_keys);
        let allowed = key.and_then(|key| build.columns[*key].validity.clone());
        let output =
            self.alone(stream, JoinSide::Left, build.into(), &matched, allowed.as_ref())?;
        output.map_or(Ok(None), |output| output.assemble(stream, &self.spec, false))
    }

    /// Which build rows have matched on the device. This allocates nothing there.
    pub fn read_matched(&self) -> Result<Vec<bool>> {
        let (Some(matched), stream) = (&self.matched, self.rows.side_stream()?) else {
            return Ok(Vec::new());
        };
        let (bits, mut rows) = (stream.read(matched)?, Vec::from_iter(0..self.rows.rows() as u32));
        if !self.spec.lists_pairs() {
            rows = stream.read(self.table.leader_of())?;
        }
        Ok(rows.into_iter().map(|row| bits[row as usize / 32] >> (row % 32) & 1 == 1).collect())
    }

    /// The rows of `table`, which is of this `side`, that are output alone and are `allowed`.
    fn alone(
        &self,
        stream: &Stream,
        side: JoinSide,
        table: LateTable,
        matched: &Buffer<u32>,
        allowed: Option<&Buffer<u32>>,
    ) -> Result<Option<Output>> {
        let bits = match self.spec.alone(side) {
            None => return Ok(None),
            Some(Alone::Matched) => Some(matched.clone()),
            Some(Alone::Unmatched) => Some(stream.invert_bits(matched, table.rows)?),
            Some(Alone::All) => None,
        };
        let bits = match allowed {
            Some(_) => Some(stream.intersect_bits([bits.as_ref(), allowed, None], table.rows)?),
            None => bits,
        };
        let rows =
            bits.map(|bits| stream.index_bits(&bits)).transpose()?.map(|marks| marks.positions);
        let marks =
            Column::plain(DataType::Boolean, matched.slice(0..table.rows.div_ceil(32)).cast());
        let own = Some(Side { rows: rows.filter(|rows| rows.len() < table.rows), table });
        let sides = if side == JoinSide::Left { [own, None] } else { [None, own] };
        Ok(Some(Output { sides, marks: Some(marks) }))
    }
}

/// Whether the one column of `key` has a null. Waits for the device.
fn has_nulls(stream: &Stream, key: &Table) -> Result<bool> {
    let Some(validity) = &key.columns[0].validity else { return Ok(false) };
    Ok(!stream.index_bits(&stream.invert_bits(validity, key.rows)?)?.positions.is_empty())
}
