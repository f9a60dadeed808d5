//! Checks a result as it streams by, on all cores: that it is in order, and which rows it has.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::compute::{LexicographicalComparator, SortColumn, concat_batches};
use datafusion::arrow::datatypes::{Decimal128Type, Int64Type};
use datafusion::common::exec_err;
use datafusion::common::hash_utils::{QualityRandomState, create_hashes};
use datafusion::common::runtime::SpawnedTask;
use datafusion::error::Result;
use datafusion::physical_plan::execute_stream_partitioned;
use datafusion::prelude::SessionContext;
use futures::future::try_join_all;
use futures::{Stream, TryStreamExt};

const BATCHES_AT_ONCE: usize = 32;

/// What must hold between neighbouring rows.
#[derive(Clone, Copy, Default)]
pub struct Rules {
    /// These columns ascend.
    pub keys: &'static [usize],
    /// The last column is the running sum of the one before it, within each value of the first key.
    /// It is then no part of the digest.
    pub running_sum: bool,
}

/// The same for the same rows in any order.
#[derive(Clone, Copy, Debug, Default)]
pub struct Digest {
    pub rows: usize,
    /// As Arrow holds them.
    pub bytes: usize,
    hash: u64,
}

impl Digest {
    /// An error if the rows break `rules`.
    pub async fn of(
        batches: impl Stream<Item = Result<RecordBatch>>,
        rules: Rules,
    ) -> Result<Digest> {
        let mut previous = None;
        let batches = batches.try_filter(|batch| std::future::ready(batch.num_rows() > 0));
        let digests = batches.map_ok(move |batch| {
            let before = previous.replace(batch.slice(batch.num_rows() - 1, 1));
            let task = SpawnedTask::spawn(async move { rules.digest(before, &batch) });
            async { task.await.expect("no check panics") }
        });
        let add = async |all: Digest, more| Ok(all.and(more));
        digests.try_buffer_unordered(BATCHES_AT_ONCE).try_fold(Digest::default(), add).await
    }

    /// For a query whose rows may come in any order.
    pub async fn of_query(session: &SessionContext, sql: &str) -> Result<Digest> {
        let plan = session.sql(sql).await?.create_physical_plan().await?;
        let partitions = execute_stream_partitioned(Arc::clone(&plan), session.task_ctx())?;
        let tasks = partitions.into_iter().map(async |mut batches| {
            let task = SpawnedTask::spawn(async move {
                let mut all = Digest::default();
                while let Some(batch) = batches.try_next().await? {
                    all = all.and(Rules::default().digest(None, &batch)?);
                }
                Result::<_>::Ok(all)
            });
            task.await.expect("no query panics")
        });
        Ok(try_join_all(tasks).await?.into_iter().fold(Digest::default(), Digest::and))
    }

    fn and(self, other: Digest) -> Digest {
        let (rows, bytes) = (self.rows + other.rows, self.bytes + other.bytes);
        Digest { rows, bytes, hash: self.hash.wrapping_add(other.hash) }
    }

    pub fn expect(self, expected: Digest) -> Result<()> {
        if (self.rows, self.hash) != (expected.rows, expected.hash) {
            return exec_err!("WRONG: the rows are {self:?}, and should be {expected:?}");
        }
        Ok(())
    }
}

impl Rules {
    fn digest(self, before: Option<RecordBatch>, batch: &RecordBatch) -> Result<Digest> {
        if let Some(before) = before.filter(|_| !self.keys.is_empty()) {
            self.check(&concat_batches(batch.schema_ref(), [&before, &batch.slice(0, 1)])?)?;
        }
        self.check(batch)?;
        let columns = &batch.columns()[..batch.num_columns() - usize::from(self.running_sum)];
        let mut hashes = vec![0; batch.num_rows()];
        create_hashes(columns, &QualityRandomState::with_seed(0), &mut hashes)?;
        // Mixed once more, since the sum must not let values move from row to row.
        let mix =
            |hash: u64| (hash ^ hash >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29);
        Ok(Digest {
            rows: batch.num_rows(),
            bytes: columns.iter().map(bytes_of).sum::<Result<_>>()?,
            hash: hashes.into_iter().map(mix).fold(0, u64::wrapping_add),
        })
    }

    fn check(self, batch: &RecordBatch) -> Result<()> {
        let Some(first_key) = self.keys.first() else { return Ok(()) };
        let key = |key: &usize| SortColumn { values: batch.column(*key).clone(), options: None };
        let keys: Vec<_> = self.keys.iter().map(key).collect();
        let order = LexicographicalComparator::try_new(&keys)?;
        let mut wrong = (1..batch.num_rows()).find(|row| order.compare(row - 1, *row).is_gt());
        if let ([.., values, sums], true) = (batch.columns(), self.running_sum) {
            let keys = batch.column(*first_key).as_primitive::<Int64Type>().values();
            let [values, sums] =
                [values, sums].map(|it| it.as_primitive::<Decimal128Type>().values());
            let so_far = |row: usize| if keys[row - 1] == keys[row] { sums[row - 1] } else { 0 };
            wrong = wrong.or((1..keys.len()).find(|row| sums[*row] != so_far(*row) + values[*row]));
        }
        wrong.map_or(Ok(()), |row| exec_err!("WRONG: neighbours are {:?}", batch.slice(row - 1, 2)))
    }
}

fn bytes_of(column: &ArrayRef) -> Result<usize> {
    match column.as_string_view_opt() {
        Some(strings) => Ok(16 * strings.len() + strings.total_buffer_bytes_used()),
        None => Ok(column.to_data().get_slice_memory_size()?),
    }
}
