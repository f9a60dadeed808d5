//! One operator's work in progress: the rows on the device, and what becomes of them.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::concat_batches;
use parking_lot::Mutex;

use super::{Download, Forecast, Handover, JobPlan, Pacing, Ticket, Work};
use crate::algorithms::{Selection, concat, sorted_rows, sorted_segments};
use crate::columns::Table;
use crate::cost::{Parcels, Task};
use crate::device::{MAX_ROWS, Resources, Stream};
use crate::error::{Error, Result};

const HANDOVERS_PER_SHED: usize = 8;
/// Shedding takes half a millisecond however few the rows, so below this many it waits until the
/// input has doubled.
const SHED_ROWS: usize = 1 << 16;

/// Every step allocates first and replaces the held rows last. So after any failure to allocate,
/// [`Self::evacuate`] still has every row that can be in the result.
pub struct Job {
    pub plan: Arc<JobPlan>,
    pub stream: Stream,
    pub pacing: Pacing,
    /// Set once the work is done.
    pub forecast: OnceLock<Forecast>,
    /// The rows that came, counting those that a top-k has dropped.
    arrived: AtomicUsize,
    took_handovers: AtomicBool,
    held: Mutex<Held>,
    bound: Mutex<Option<Arc<[ArrayRef]>>>,
}

#[derive(Default)]
struct Held {
    /// Each with the number of its source.
    tables: Vec<(usize, Table)>,
    rows: usize,
    arrived_at_last_shed: usize,
}

impl Held {
    fn only(table: Table) -> Held {
        Held { rows: table.rows, tables: vec![(0, table)], arrived_at_last_shed: 0 }
    }
}

impl Job {
    /// Waits for the device's context if this is its first use. The plan's limit is not zero.
    pub fn start(plan: Arc<JobPlan>, resources: Resources, pacing: Pacing) -> Result<Arc<Job>> {
        let open = if pacing.is_short() { Stream::open_urgent } else { Stream::open };
        Ok(Arc::new(Job {
            plan,
            stream: open(resources)?,
            pacing,
            forecast: OnceLock::new(),
            arrived: AtomicUsize::new(0),
            took_handovers: AtomicBool::new(false),
            held: Mutex::default(),
            bound: Mutex::default(),
        }))
    }

    /// Claims the device memory that the job is expected to need.
    pub fn take_ticket(&self) -> Ticket {
        let bytes = self.pacing.task.device_bytes() as usize;
        Ticket::take(self.stream.device(), bytes, self.stream.memory_limit())
    }

    pub(super) fn count_arrival(&self, rows: usize) {
        self.arrived.fetch_add(rows, Relaxed);
    }

    pub(super) fn slab_bytes(&self) -> usize {
        self.pacing.slab_bytes(self.arrived.load(Relaxed))
    }

    /// The keys of a top-k's k-th row so far, as one flat value each. It is `None` until rows have
    /// been shed, and no row that fails to precede it is needed.
    pub fn bound(&self) -> Option<Arc<[ArrayRef]>> {
        self.bound.lock().clone()
    }

    /// Takes rows that another operator left on the device. May wait for other sources' work.
    pub fn receive(&self, source: usize, handover: &Handover) -> Result<()> {
        self.count_arrival(handover.rows());
        self.took_handovers.store(true, Relaxed);
        self.add(source, vec![handover.table_on(&self.stream)?], || Ok(()))
    }

    /// Holds `tables` from now on, if there is room. `fill` then queues the work that writes them.
    pub(super) fn add<T>(
        &self,
        source: usize,
        tables: Vec<Table>,
        fill: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let mut held = self.held.lock();
        let rows = held.rows + tables.iter().map(|table| table.rows).sum::<usize>();
        if rows > MAX_ROWS {
            return Err(Error::Unsupported(format!(
                "a GPU operator takes at most {MAX_ROWS} rows"
            )));
        }
        let filling = fill()?;
        held.rows = rows;
        held.tables.extend(tables.into_iter().map(|table| (source, table)));
        Ok(filling)
    }

    /// For a job that takes hand-overs. Sheds follow one another, and each costs a dozen waits for
    /// the device, so after the first bound several hand-overs share one.
    pub fn is_due_to_shed(&self) -> bool {
        self.bound().is_none() || self.held.lock().tables.len() > HANDOVERS_PER_SHED
    }

    /// Cuts a top-k's rows back to k once they have doubled, and tightens the bound. Waits for the
    /// device, and holds up other sources meanwhile, which is what bounds the memory.
    pub fn shed(&self) -> Result<()> {
        let (k, mut held) = (self.plan.limit, self.held.lock());
        let arrived = self.arrived.load(Relaxed);
        let is_due = held.rows >= SHED_ROWS || arrived / 2 >= held.arrived_at_last_shed;
        if held.rows / 2 < k || !is_due {
            return Ok(());
        }
        let table = self.join(&mut held)?;
        let rows = Some(sorted_rows(&self.stream, &table, &self.plan.keys, k)?);
        let first_k = Selection { table, rows }.into_table(&self.stream)?;
        let keys = first_k.project(self.plan.keys.iter().map(|key| key.column));
        *held = Held { arrived_at_last_shed: arrived, ..Held::only(first_k) };
        let (_, bound) = keys.read(&self.stream, k - 1..k)?;
        *self.bound.lock() = Some(bound.into());
        Ok(())
    }

    /// Makes one table of the held rows, of which there are some.
    fn join(&self, held: &mut Held) -> Result<Table> {
        held.tables.sort_by_key(|(source, _)| *source);
        let table = concat(&self.stream, held.tables.iter().map(|(_, table)| table))?;
        *held = Held::only(table.clone());
        Ok(table)
    }

    fn work(&self, table: &Table) -> Result<Selection> {
        let (stream, JobPlan { keys, limit, payload, .. }) = (&self.stream, &*self.plan);
        let payload =
            |rows| Selection { table: table.project(0..payload.columns.len()), rows: Some(rows) };
        match &self.plan.work {
            Work::Sort => sorted_rows(stream, table, keys, *limit).map(payload),
            Work::SortSegments(offsets) => {
                sorted_segments(stream, table, keys, offsets).map(payload)
            }
            Work::Scan(scan) => {
                let columns = vec![scan.run(stream, &table.columns[0], table.rows)?];
                Ok(Selection { table: Table { rows: table.rows, columns }, rows: None })
            }
            Work::Window(window) => window.run(stream, table),
            Work::Groups(groups) => groups.run(stream, table),
        }
    }

    /// Whether any rows have arrived. May wait for other sources' work.
    pub fn has_rows(&self) -> bool {
        self.held.lock().rows > 0
    }

    /// Does the work, and passes its result to `then` unless it has no rows. Waits for the device.
    fn finish<T>(&self, then: impl FnOnce(Selection, Parcels) -> Result<T>) -> Result<Option<T>> {
        let mut held = self.held.lock();
        if held.rows == 0 {
            return Ok(None);
        }
        let table = self.join(&mut held)?;
        let result = self.work(&table)?;
        let forecast = self.forecast.get_or_init(|| self.forecast_for(&table, &result));
        let parcels = forecast.pace.parcels;
        let result = (result.len() > 0).then(|| then(result, parcels)).transpose()?;
        *held = Held::default();
        Ok(result)
    }

    fn forecast_for(&self, input: &Table, result: &Selection) -> Forecast {
        let mut step = self.plan.step_over(input);
        step.kept = result.len() as f64 / input.rows as f64;
        self.pacing.forecast(Task {
            rows: self.arrived.load(Relaxed) as f64,
            steps: vec![step],
            starts_on_device: self.took_handovers.load(Relaxed),
            ..self.pacing.task
        })
    }

    /// The result, for the host. All the device memory that it needs is reserved, and `admit` has
    /// agreed to the bytes of host memory that it keeps in flight.
    pub fn finish_to_host(
        &self,
        batch_rows: usize,
        admit: impl FnOnce(usize) -> Result<()>,
    ) -> Result<Option<Download>> {
        self.finish(|result, parcels| {
            let (output, rows) = (Arc::clone(&self.plan.output), result.rows(&self.stream)?);
            let download =
                Download::start(&self.stream, output, &result.table, &rows, batch_rows, parcels)?;
            admit(download.host_bytes()).map(|()| download)
        })
    }

    /// The result as one batch.
    pub fn finish_to_batch(&self) -> Result<RecordBatch> {
        let parcels =
            self.finish_to_host(usize::MAX, |_| Ok(()))?.into_iter().flat_map(Download::batches);
        match &parcels.collect::<Result<Vec<_>>>()?.concat()[..] {
            [whole] => Ok(whole.clone()),
            parts => Ok(concat_batches(&self.plan.output.schema, parts)?),
        }
    }

    /// The result, for another operator on the device.
    pub fn finish_on_device(&self) -> Result<Option<Handover>> {
        let output = Arc::clone(&self.plan.output);
        self.finish(|result, _| {
            Handover::new(&self.stream, output, result.into_table(&self.stream)?)
        })
    }

    /// A sort's order alone, as positions in the input. The job must not have shed rows.
    pub fn finish_to_indices(&self) -> Result<Vec<u32>> {
        let order = self.finish(|result, _| self.stream.read(&result.rows(&self.stream)?))?;
        Ok(order.unwrap_or_default())
    }

    /// Gives up the held rows, unsorted, for the CPU to take over.
    pub fn evacuate(&self) -> Result<Vec<Handover>> {
        let tables =
            std::mem::take(&mut *self.held.lock()).tables.into_iter().map(|(_, table)| table);
        let payload = &self.plan.payload;
        Handover::many(
            &self.stream,
            payload,
            tables.map(|table| table.project(0..payload.columns.len())),
        )
    }
}
