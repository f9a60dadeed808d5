//! How many tasks a stage gets, and which bytes of its files each of them reads.

use std::sync::Arc;

use datafusion::datasource::physical_plan::{
    FileGroup, FileGroupPartitioner, FileScanConfig, FileScanConfigBuilder,
};
use datafusion::datasource::source::DataSourceExec;
use datafusion::error::Result;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion_distributed::{
    DesiredTaskCountEvent, DesiredTaskCountEventResponse as Tasks, DistributedLeafExec,
    ScaleUpLeafNodeEvent, ScaleUpLeafNodeEventResponse,
};

use super::ClusterOptions;
use crate::operators::Plan;

/// `None` unless `plan` scans files.
pub fn files_of(plan: &Plan) -> Option<&FileScanConfig> {
    plan.downcast_ref::<DataSourceExec>()?.data_source().downcast_ref()
}

pub fn count_tasks(event: DesiredTaskCountEvent) -> Option<Result<Tasks>> {
    let plan = event.plan;
    // DataFusion takes one partition for all the rows, so there cannot be one in each task. What
    // coalesces is cut off from its input, or is the copy that each task gets of a broadcast.
    let is_whole =
        plan.output_partitioning().partition_count() == 1 && !plan.is::<CoalescePartitionsExec>();
    let scan = files_of(plan);
    if is_whole || scan.is_some_and(|scan| scan.output_partitioning.is_some()) {
        return Some(Ok(Tasks::maximum(1)));
    }
    let files = scan?.file_groups.iter().flat_map(FileGroup::iter);
    let bytes: u64 = files.map(|file| file.effective_size()).sum();
    let task_bytes = ClusterOptions::of(event.session_config.options()).task_bytes;
    Some(Ok(Tasks::desired((bytes as usize / task_bytes).max(1))))
}

/// Each task gets a stretch of every partition, which keeps their number and their order.
pub fn spread(event: ScaleUpLeafNodeEvent) -> Option<Result<ScaleUpLeafNodeEventResponse>> {
    let (scan, tasks) = (files_of(event.plan)?, event.task_count);
    if tasks == 1 {
        return Some(Ok(ScaleUpLeafNodeEventResponse::new(Arc::clone(event.plan))));
    }
    let cutter =
        FileGroupPartitioner::new().with_target_partitions(tasks).with_repartition_file_min_size(0);
    let cut = |group| cutter.repartition_file_groups(std::slice::from_ref(group));
    let stretches: Vec<_> = scan.file_groups.iter().map(cut).collect();
    let mut statistics = scan.statistics().to_inexact();
    statistics.num_rows = statistics.num_rows.map(|rows| rows / tasks);

    let share = |task: usize| -> Plan {
        // In turns, since a file of one row group belongs wholly to its first stretch.
        let groups = stretches.iter().zip(task..);
        let groups = groups.map(|(group, turn)| group.as_ref()?.get(turn % tasks).cloned());
        let groups = groups.map(|group| group.unwrap_or_else(|| FileGroup::new(Vec::new())));
        let share = FileScanConfigBuilder::from(scan.clone()).with_file_groups(groups.collect());
        DataSourceExec::from_data_source(share.with_statistics(statistics.clone()).build())
    };
    let leaf = DistributedLeafExec::try_new(Arc::clone(event.plan), (0..tasks).map(share));
    Some(leaf.map(|leaf| ScaleUpLeafNodeEventResponse::new(Arc::new(leaf))))
}
