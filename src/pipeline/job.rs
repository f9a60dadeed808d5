//! A sort in progress: the rows on the device, and what becomes of them.

use std::sync::Arc;

use arrow::array::ArrayRef;
use parking_lot::Mutex;

use super::{Download, Handover, SortPlan};
use crate::algorithms::{concat, sorted_rows, take};
use crate::columns::Table;
use crate::device::{Buffer, MAX_ROWS, Resources, Stream};
use crate::error::{Error, Result};

/// Every step allocates first and replaces the held rows last. So after any failure to allocate,
/// [`Self::evacuate`] still has every row that can be in the result.
pub struct SortJob {
    pub plan: Arc<SortPlan>,
    pub stream: Stream,
    pub(super) chunk_rows: Option<usize>,
    held: Mutex<Held>,
    bound: Mutex<Option<Arc<[ArrayRef]>>>,
}

#[derive(Default)]
struct Held {
    /// Each with the number of its source.
    tables: Vec<(usize, Table)>,
    rows: usize,
}

impl Held {
    fn only(table: Table) -> Held {
        Held { rows: table.rows, tables: vec![(0, table)] }
    }
}

impl SortJob {
    /// Waits for the device's context if this is its first use. The plan's limit is not zero.
    pub fn start(
        plan: Arc<SortPlan>,
        resources: Resources,
        chunk_rows: Option<usize>,
    ) -> Result<Arc<SortJob>> {
        let stream = Stream::open(resources)?;
        Ok(Arc::new(SortJob {
            plan,
            stream,
            chunk_rows,
            held: Mutex::default(),
            bound: Mutex::default(),
        }))
    }

    /// The keys of a top-k's k-th row so far, as one flat value each. It is `None` until rows have
    /// been shed, and no row that fails to precede it is needed.
    pub fn bound(&self) -> Option<Arc<[ArrayRef]>> {
        self.bound.lock().clone()
    }

    /// Takes rows that another operator left on the device. May wait for other sources' work.
    pub fn receive(&self, source: usize, handover: &Handover) -> Result<()> {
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
            return Err(Error::Unsupported(format!("a GPU sort takes at most {MAX_ROWS} rows")));
        }
        let filling = fill()?;
        held.rows = rows;
        held.tables.extend(tables.into_iter().map(|table| (source, table)));
        Ok(filling)
    }

    /// Cuts a top-k's rows back to k once they have doubled, and tightens the bound. Waits for the
    /// device, and holds up other sources meanwhile, which is what bounds the memory.
    pub fn shed(&self) -> Result<()> {
        let (k, mut held) = (self.plan.limit, self.held.lock());
        if held.rows / 2 < k {
            return Ok(());
        }
        let Some((table, rows)) = self.sort(&mut held)? else { return Ok(()) };
        let first_k = take(&self.stream, &table, &rows)?;
        let keys = first_k.project(self.plan.keys.iter().map(|key| key.column));
        *held = Held::only(first_k);
        let (_, bound) = keys.read(&self.stream, k - 1..k)?;
        *self.bound.lock() = Some(bound.into());
        Ok(())
    }

    /// The held rows as one table, and the order of those that are wanted; `None` if there are none.
    fn sort(&self, held: &mut Held) -> Result<Option<(Table, Buffer<u32>)>> {
        if held.rows == 0 {
            return Ok(None);
        }
        held.tables.sort_by_key(|(source, _)| *source);
        let table = concat(&self.stream, held.tables.iter().map(|(_, table)| table))?;
        *held = Held::only(table.clone());
        let rows = sorted_rows(&self.stream, &table, &self.plan.keys, self.plan.limit)?;
        Ok(Some((table, rows)))
    }

    /// Sorts, and passes the payload and its order to `then`. Waits for the device.
    fn finish<T>(&self, then: impl FnOnce(Table, Buffer<u32>) -> Result<T>) -> Result<Option<T>> {
        let mut held = self.held.lock();
        let Some((table, rows)) = self.sort(&mut held)? else { return Ok(None) };
        let result = then(table.project(0..self.plan.payload.columns.len()), rows)?;
        *held = Held::default();
        Ok(Some(result))
    }

    /// The result, for the host. All the device memory that it needs is reserved, and `admit` has
    /// agreed to the bytes of host memory that it keeps in flight.
    pub fn finish_to_host(
        &self,
        batch_rows: usize,
        admit: impl FnOnce(usize) -> Result<()>,
    ) -> Result<Option<Download>> {
        let payload = Arc::clone(&self.plan.payload);
        self.finish(|table, rows| {
            let download = Download::start(&self.stream, payload, &table, &rows, batch_rows)?;
            admit(download.host_bytes()).map(|()| download)
        })
    }

    /// The result, for another operator on the device.
    pub fn finish_on_device(&self) -> Result<Option<Handover>> {
        let payload = Arc::clone(&self.plan.payload);
        self.finish(|table, rows| {
            Handover::new(&self.stream, payload, take(&self.stream, &table, &rows)?)
        })
    }

    /// The order alone, as positions in the input. The job must not have shed rows.
    pub fn finish_to_indices(&self) -> Result<Option<Vec<u32>>> {
        self.finish(|_, rows| self.stream.read(&rows))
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
