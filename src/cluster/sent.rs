//! Whether the stages of a plan would mean the same on a worker, and how ours are written down.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{internal_datafusion_err, internal_err, not_impl_err};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::physical_plan::{CsvSource, FileSource};
use datafusion::datasource::source::DataSourceExec;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::limit::GlobalLimitExec;
use datafusion::physical_plan::recursive_query::RecursiveQueryExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion_distributed::{
    DistributedCodec, DistributedLeafExec, NetworkBoundaryExt, NetworkBroadcastExec,
    NetworkShuffleExec,
};
use datafusion_proto::bytes::{
    physical_plan_from_bytes_with_extension_codec, physical_plan_to_bytes_with_extension_codec,
};
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};

use super::node::Node;
use super::ranges::{self, Exchange, KeyRange, Run};
use super::rewrite;
use super::scans::files_of;
use super::share::ShareExec;
use super::tasks::Tasks;
use super::writes::{self, Assignment, Prepare};
use crate::columns::holds;
use crate::corrections::ForgetExec;
use crate::operators::{Plan, StockScan};

/// Tables in memory travel within the plan.
const MOST_PLAN_BYTES: usize = 256 << 20;
const TOO_LARGE: &str = "its tables in memory are too large to be sent";

/// The first byte of an encoded operator says which it is.
const SHARE: u8 = 0;
const FORGET: u8 = 1;
const EXCHANGE: u8 = 2;
const WRITE: u8 = 3;

#[derive(Debug)]
pub struct Codec;

impl PhysicalExtensionCodec for Codec {
    fn try_encode(
        &self,
        plan: Plan,
        bytes: &mut Vec<u8>,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        if let Some(share) = plan.downcast_ref::<ShareExec>() {
            bytes.push(SHARE);
            bytes.extend(physical_plan_to_bytes_with_extension_codec(
                Arc::clone(&share.work),
                self,
            )?);
        } else if let Some(forget) = plan.downcast_ref::<ForgetExec>() {
            bytes.push(FORGET);
            serde_json::to_writer(bytes, &forget.forgets).map_err(external)?;
        } else if let Some(Exchange { runs, order, schema, .. }) = ranges::exchange_of(&plan) {
            // A merge of nothing carries the schema and the order.
            let nothing = Arc::new(EmptyExec::new(Arc::clone(schema)));
            let merge = Arc::new(SortPreservingMergeExec::new(order.clone(), nothing));
            let merge = physical_plan_to_bytes_with_extension_codec(merge, self)?;
            bytes.push(EXCHANGE);
            serde_json::to_writer(bytes, &(runs, &merge[..])).map_err(external)?;
        } else if let Some(node) = plan.downcast_ref::<Node<Assignment>>() {
            bytes.push(WRITE);
            serde_json::to_writer(bytes, &writes::encode(&node.role.write)?).map_err(external)?;
        } else {
            return not_impl_err!("{} cannot be sent", plan.name());
        }
        Ok(())
    }

    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Plan],
        context: &TaskContext,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Plan> {
        match (bytes, inputs) {
            ([SHARE, work @ ..], [input]) => {
                let work = physical_plan_from_bytes_with_extension_codec(work, context, self)?;
                Ok(ShareExec::over(Arc::clone(input), work))
            }
            ([FORGET, forgets @ ..], [input]) => {
                let forgets = serde_json::from_slice(forgets).map_err(external)?;
                Ok(ForgetExec::over(Arc::clone(input), forgets))
            }
            ([EXCHANGE, exchange @ ..], []) => {
                Ok(KeyRange::plan(read_exchange(exchange, context)?))
            }
            ([EXCHANGE, exchange @ ..], [input]) => {
                Ok(Run::plan(read_exchange(exchange, context)?, Arc::clone(input)))
            }
            ([WRITE, write @ ..], [input]) => {
                let write = serde_json::from_slice(write).map_err(external)?;
                Prepare::plan(writes::decode(write, context)?, Arc::clone(input), context)
            }
            _ => internal_err!("the plan holds an operator that this version of sortie lacks"),
        }
    }
}

fn read_exchange(bytes: &[u8], context: &TaskContext) -> Result<Arc<Exchange>> {
    let (runs, merge): (Tasks, Vec<u8>) = serde_json::from_slice(bytes).map_err(external)?;
    let merge = physical_plan_from_bytes_with_extension_codec(&merge, context, &Codec)?;
    let order = merge.downcast_ref().map(SortPreservingMergeExec::expr);
    let exchange = order.and_then(|order| Exchange::new(runs, order.clone(), merge.schema()));
    exchange.map(Arc::new).ok_or_else(|| internal_datafusion_err!("a sort's keys are damaged"))
}

fn external(error: serde_json::Error) -> DataFusionError {
    DataFusionError::External(error.into())
}

/// An error says why the plan with this last stage must stay on the coordinator.
pub fn check(head: &Plan, context: &TaskContext) -> Result<()> {
    refuse_any(head, objection_to_cut)?;
    let visit = |plan: &Plan| {
        if !plan.is_network_boundary() {
            return Ok(TreeNodeRecursion::Continue);
        }
        let unspread =
            |plan: &Plan| plan.downcast_ref().map(DistributedLeafExec::original).cloned();
        let stages = rewrite(plan.children()[0], |plan| Ok(unspread(plan)))?;
        refuse_any(&stages, objection_to_sending)?;
        rehearse(stages, context).map(|()| TreeNodeRecursion::Jump)
    };
    head.apply(visit).map(drop)
}

fn refuse_any(plan: &Plan, objection: fn(&Plan) -> Option<&'static str>) -> Result<()> {
    let visit = |plan: &Plan| match objection(plan) {
        Some(reason) => not_impl_err!("{reason}"),
        None => Ok(TreeNodeRecursion::Continue),
    };
    plan.apply(visit).map(drop)
}

fn objection_to_cut(plan: &Plan) -> Option<&'static str> {
    let is_broadcast = |input: &&Plan| input.is::<NetworkBroadcastExec>();
    if plan.is::<RecursiveQueryExec>() {
        Some("a recursive query reads its input more than once")
    } else if plan.is::<NetworkShuffleExec>() && plan.output_ordering().is_some() {
        Some("a shuffle between workers would not keep the order of its rows")
    } else if plan.fetch().is_some() && plan.children().iter().any(is_broadcast) {
        Some("each worker would pick other rows for a LIMIT below a join")
    } else if plan.is_network_boundary() && plan.schema().fields().iter().any(holds_a_large_list) {
        Some("a LargeList cannot travel between workers")
    } else {
        None
    }
}

/// Arrow Flight declares such a column as a `List`, whose offsets are half as wide.
fn holds_a_large_list(field: &FieldRef) -> bool {
    holds(field.data_type(), |part| matches!(part, DataType::LargeList(_)))
}

/// What DataFusion's serialization loses without a word.
fn objection_to_sending(plan: &Plan) -> Option<&'static str> {
    let offset = plan.downcast_ref().map(GlobalLimitExec::skip);
    if plan.fetch().into_iter().chain(offset).any(|rows| u32::try_from(rows).is_err()) {
        return Some("a LIMIT or OFFSET is too large to be sent");
    }
    if bytes_in_memory(plan).is_some_and(|bytes| bytes > MOST_PLAN_BYTES) {
        return Some(TOO_LARGE);
    }
    let scan = files_of(plan)?;
    if scan.expr_adapter_factory.is_some() {
        return Some("the table adapts its files to its schema in a way of its own");
    }
    if let Some(parquet) = StockScan::of(plan) {
        return parquet.custom_read_reason();
    }
    let is_plain = |csv: &CsvSource| csv.supports_repartitioning() && csv.terminator().is_none();
    let is_plain_csv = scan.file_source.downcast_ref().is_some_and(is_plain);
    (!is_plain_csv || scan.file_compression_type.is_compressed())
        .then_some("workers read only Parquet, and uncompressed CSV with one row to a line")
}

/// Each batch of string views is written with all the buffers that it shares with the others.
fn bytes_in_memory(plan: &Plan) -> Option<usize> {
    let table = plan.downcast_ref::<DataSourceExec>()?.data_source();
    let batches = table.downcast_ref::<MemorySourceConfig>()?.partitions().iter().flatten();
    let bytes = |array: &ArrayRef| match array.data_type().is_primitive() {
        true => array.to_data().get_slice_memory_size().unwrap_or(0),
        false => array.get_buffer_memory_size(),
    };
    Some(batches.flat_map(RecordBatch::columns).map(bytes).sum())
}

/// Writes `stages` down and reads them back, as their workers would.
fn rehearse(stages: Plan, context: &TaskContext) -> Result<()> {
    let codec = DistributedCodec::new_combined_with_user(context.session_config());
    let bytes = physical_plan_to_bytes_with_extension_codec(stages, &codec).map_err(|error| {
        internal_datafusion_err!("{}", crate::printed::without_the_plan(&error.message()))
    })?;
    if bytes.len() > MOST_PLAN_BYTES {
        return not_impl_err!("{TOO_LARGE}");
    }
    physical_plan_from_bytes_with_extension_codec(&bytes, context, &codec).map(drop)
}
