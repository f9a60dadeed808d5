//! Has the device encode the flat columns of a row group. Whatever it cannot do is left to the host.

use std::sync::{Arc, OnceLock};

use datafusion::arrow::array::RecordBatch;
use datafusion::physical_plan::metrics::{Count, Gauge};
use parking_lot::{Mutex, RwLock};

use super::chunk_buffer::ChunkBuffer;
use crate::algorithms::encode::{ColumnFormat, EncodedColumn, encode_columns};
use crate::algorithms::{concat, take_range};
use crate::columns::{DeviceSchema, Table};
use crate::device::{self, Resources, Stream};
use crate::error::{Error, Result};
use crate::exec::BatchUploader;
use crate::writer::rows::Rows;

/// What a GPU operator tells the sink.
pub struct GpuPolicy {
    pub resources: Resources,
    /// Whether rows from the host are worth opening the device for.
    pub may_open: bool,
    /// The host encodes a smaller row group sooner.
    pub fewest_rows: usize,
    pub chunks_on_gpu: Count,
    pub chunks_on_cpu: Count,
    pub bytes_downloaded: Gauge,
}

pub struct GpuEncoder {
    pub policy: GpuPolicy,
    /// The format of each field that the device can encode.
    pub formats: Vec<Option<ColumnFormat>>,
    idle_streams: Mutex<Vec<Stream>>,
    /// Any of the streams, through which host memory is borrowed.
    first_stream: OnceLock<Stream>,
    /// Row groups share this lock. One that has found too little memory takes it alone.
    turn: RwLock<()>,
}

impl GpuEncoder {
    pub fn new(policy: GpuPolicy, formats: Vec<Option<ColumnFormat>>) -> GpuEncoder {
        let (idle_streams, first_stream, turn) = Default::default();
        GpuEncoder { policy, formats, idle_streams, first_stream, turn }
    }

    /// Memory for a column chunk of about so many `bytes`, from the pool if it has them at hand.
    pub fn chunk_buffer(&self, bytes: usize) -> ChunkBuffer {
        match self.first_stream.get().and_then(|stream| stream.pooled_buffer(bytes)) {
            Some(memory) => ChunkBuffer::Pooled(memory, 0),
            None => ChunkBuffer::Allocated(Vec::with_capacity(bytes)),
        }
    }

    /// The pages of each field of `rows` that the device has encoded. Waits for the device.
    pub fn encode(&self, rows: &[Rows]) -> Result<Vec<Option<EncodedColumn>>> {
        let mut encoded = Vec::from_iter(self.formats.iter().map(|_| None));
        let Some(resources) = self.resources_for(rows) else { return Ok(encoded) };
        let mut attempt = |fields: &[usize]| match self.encode_fields(resources, rows, fields) {
            Ok(columns) => {
                fields
                    .iter()
                    .zip(columns)
                    .for_each(|(field, column)| encoded[*field] = Some(column));
                Ok(None)
            }
            Err(reason) if reason.allows_fallback() => Ok(Some(reason)),
            Err(error) => Err(error),
        };
        let fields =
            Vec::from_iter((0..self.formats.len()).filter(|it| self.formats[*it].is_some()));
        let obstacle = {
            let _shared = self.turn.read();
            attempt(&fields)?
        };
        if obstacle.is_some_and(|reason| !matches!(reason, Error::NoGpu(_))) {
            let _alone = self.turn.write();
            fields.into_iter().try_for_each(|field| attempt(&[field]).map(drop))?;
        }
        Ok(encoded)
    }

    /// The device that should encode `rows`, if one should.
    fn resources_for(&self, rows: &[Rows]) -> Option<Resources> {
        let GpuPolicy { resources, may_open, fewest_rows, .. } = self.policy;
        if rows.iter().map(Rows::len).sum::<usize>() < fewest_rows {
            return None;
        }
        match rows.iter().find_map(Rows::device) {
            Some(device) => Some(resources.on(device)),
            None => (may_open || device::is_open(resources.device)).then_some(resources),
        }
    }

    fn encode_fields(
        &self,
        resources: Resources,
        rows: &[Rows],
        fields: &[usize],
    ) -> Result<Vec<EncodedColumn>> {
        let stream = self.stream_on(resources.opened()?)?;
        self.first_stream.get_or_init(|| stream.clone());
        let formats = Vec::from_iter(fields.iter().flat_map(|field| &self.formats[*field]));
        let table = one_table(&stream, resources.on(stream.device()), rows, fields);
        let columns = table.and_then(|table| encode_columns(&stream, &table, &formats));
        self.idle_streams.lock().push(stream);
        let pages = columns.iter().flatten().flat_map(|it| it.dictionary.iter().chain(&it.pages));
        self.policy.bytes_downloaded.add(pages.map(|page| page.body.len()).sum());
        columns
    }

    fn stream_on(&self, resources: Resources) -> Result<Stream> {
        let idle =
            self.idle_streams.lock().extract_if(.., |it| it.device() == resources.device).next();
        idle.map_or_else(|| Stream::open(resources), Ok)
    }
}

/// These `fields` of all `rows`, on the device of `stream`.
fn one_table(
    stream: &Stream,
    resources: Resources,
    rows: &[Rows],
    fields: &[usize],
) -> Result<Table> {
    let mut tables = Vec::new();
    for neighbours in rows.chunk_by(|a, b| a.device().is_none() && b.device().is_none()) {
        let [Rows::Device(batch, range)] = neighbours else {
            tables.extend(upload(stream, resources, neighbours, fields)?);
            continue;
        };
        let table = batch.pick(fields)?.table_on(stream)?;
        // A slice keeps whole heaps, which a concatenation would copy.
        tables.push(match rows.len() == 1 && range.start.is_multiple_of(Table::CUT_ROWS) {
            true => table.slice(range.clone()),
            false => take_range(stream, table, range.clone())?,
        });
    }
    concat(stream, tables.iter())
}

fn upload(
    stream: &Stream,
    resources: Resources,
    rows: &[Rows],
    fields: &[usize],
) -> Result<Option<Table>> {
    let batches = rows.iter().map(|rows| rows.pick(fields)?.into_batches());
    let batches: Vec<RecordBatch> = batches.collect::<Result<Vec<_>>>()?.concat();
    let mut uploader = BatchUploader::new(Arc::new(DeviceSchema::new(batches[0].schema())?));
    let uploaded = uploader.upload(resources, &Vec::from_iter(&batches))?;
    uploaded.map(|batch| batch.table_on(stream)).transpose()
}
