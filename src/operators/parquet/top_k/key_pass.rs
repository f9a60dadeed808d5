//! One pass over the keys of a top-k: each batch's first rows are found on the device, and the
//! candidates of all are kept on the host.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::arrow::row::{RowConverter, SortField};
use datafusion::error::Result;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{PhysicalSortExpr, conjunction_opt};
use futures::TryStreamExt;
use futures::future::try_join_all;
use parking_lot::Mutex;

use super::candidates::{Candidates, TopRows};
use crate::algorithms::{Evaluated, KeySelection, SortKey, TopKeys};
use crate::columns::ColumnEncoding;
use crate::operators::driver::{Batch, Consumer};
use crate::operators::expressions::{compile_filter, compile_projection};
use crate::operators::parquet::filter::over_columns;
use crate::operators::parquet::listing::RowGroup;
use crate::operators::parquet::scan::{ScanState, ScannedRows};
use crate::operators::top_k::TopK;
use crate::operators::top_k::TopKFilter;
use crate::operators::{Expr, columns_read};
use crate::tasks::blocking;

pub struct KeyPass {
    /// The columns of the scan that this pass reads.
    pub columns: Vec<usize>,
    selection: KeySelection,
    converter: RowConverter,
    candidates: Mutex<Candidates>,
    filter: Option<Arc<TopKFilter>>,
}

impl KeyPass {
    /// Plans a pass over the first `key_count` keys, unless the device cannot evaluate them.
    pub fn new(top_k: &TopK, key_count: usize, schema: &Schema) -> Option<KeyPass> {
        let keys = &top_k.keys[..key_count];
        let exprs = keys.iter().map(|key| &key.expr).chain(&top_k.conditions);
        let columns = columns_read(exprs);
        let renumber = |expr: &Expr| over_columns(expr, &columns);
        let fields = columns.iter().map(|column| schema.field(*column).clone());
        let fields = fields.chain([Field::new("position", DataType::UInt32, false)]);
        let read = Arc::new(Schema::new(fields.collect::<Vec<_>>()));

        let mut steps = Vec::new();
        if let Some(predicate) = conjunction_opt(top_k.conditions.iter().cloned()) {
            steps.push(compile_filter(
                &renumber(&predicate)?,
                (0..=columns.len()).collect(),
                &read,
            )?);
        }
        let values = keys.iter().map(|key| renumber(&key.expr));
        let values = values.chain([Some(Arc::new(Column::new("position", columns.len())) as Expr)]);
        steps.push(compile_projection(&values.collect::<Option<Vec<_>>>()?, &read)?);

        let field = |key: &PhysicalSortExpr| {
            let encoding = ColumnEncoding::payload(&key.expr.data_type(schema).ok()?).ok()?;
            Some(SortField::new_with_options(encoding.flat_type(), key.options))
        };
        let order =
            keys.iter().enumerate().map(|(column, key)| SortKey { column, options: key.options });
        Some(KeyPass {
            selection: KeySelection { steps, keys: order.collect(), k: top_k.k },
            converter: RowConverter::new(keys.iter().map(field).collect::<Option<_>>()?).ok()?,
            candidates: Mutex::new(Candidates::new(top_k.k, key_count == top_k.keys.len())),
            filter: top_k.filter.clone(),
            columns,
        })
    }

    /// Returns, for each partition, the row groups that may still hold one of the first k rows.
    pub async fn run(
        self,
        scan: &Arc<ScanState>,
        partitions: &[Vec<RowGroup>],
        consumer: &Consumer,
    ) -> Result<Vec<Vec<RowGroup>>> {
        let (key_pass, mut examinations) = (Arc::new(self), Vec::new());
        for partition in 0..partitions.len() {
            // The pass applies the conditions itself, since it needs each row's position.
            let columns = key_pass.columns.clone();
            let all_scanned = scan.read(partitions, partition, columns, None, consumer.clone())?;
            let key_pass = Arc::clone(&key_pass);
            let examined =
                all_scanned.and_then(move |scanned| Arc::clone(&key_pass).examine(scanned));
            examinations.push(examined.try_collect::<Vec<_>>());
        }
        let partitions = try_join_all(examinations).await?;
        let mut cut = key_pass.candidates.lock().cut();
        let mut go_on = |(row_groups, top_rows): (Vec<RowGroup>, Option<TopRows>)| {
            let passed = top_rows.map(|top_rows| cut.pass(&top_rows, row_groups.len()));
            let row_groups = row_groups.into_iter().enumerate();
            row_groups.filter_map(move |(i, it)| {
                passed.as_ref().is_none_or(|passed| passed[i]).then_some(it)
            })
        };
        Ok(partitions
            .into_iter()
            .map(|all_scanned| all_scanned.into_iter().flat_map(&mut go_on).collect())
            .collect())
    }

    /// Returns the batch's row groups, and its first k rows if the device could find them.
    async fn examine(
        self: Arc<Self>,
        scanned: ScannedRows,
    ) -> Result<(Vec<RowGroup>, Option<TopRows>)> {
        let ScannedRows { row_groups, mut batches, is_on_device } = scanned;
        let batch = if is_on_device { batches.try_next().await? } else { None };
        let Some(Batch::Device(rows)) = batch else { return Ok((row_groups, None)) };
        let sizes = row_groups.iter().map(|row_group| row_group.rows);
        let ends: Vec<_> = sizes
            .scan(0, |end, rows| {
                *end += rows;
                Some(*end)
            })
            .collect();
        let examine = move || {
            let selection = |stream| self.selection.run(&stream, rows.table_on(&stream)?);
            match rows.side_stream().and_then(selection) {
                Ok(Evaluated::Done(Some(top_keys))) => self.add(top_keys, &ends).map(Some),
                Ok(Evaluated::Done(None)) => Ok(Some(TopRows::new())),
                Err(error) if !error.allows_fallback() => Err(error.into()),
                Ok(Evaluated::NeedsHost) | Err(_) => Ok(None),
            }
        };
        Ok((row_groups, blocking(examine).await??))
    }

    /// Adds a batch's candidates and tightens the dynamic filter. Its row groups end at `ends`.
    fn add(&self, TopKeys { keys, positions }: TopKeys, ends: &[usize]) -> Result<TopRows> {
        let row_group = |position: u32| ends.partition_point(|end| *end <= position as usize);
        let rows = self.converter.convert_columns(&keys)?;
        let top_rows: TopRows =
            rows.iter().map(|row| row.owned()).zip(positions.into_iter().map(row_group)).collect();
        let kth = self.candidates.lock().add(&top_rows);
        if let (Some(filter), Some(kth)) = (&self.filter, kth) {
            filter.publish_with_ties(&self.converter.convert_rows([kth.row()])?)?;
        }
        Ok(top_rows)
    }
}
