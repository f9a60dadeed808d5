//! Starts to read each Parquet scan as soon as its table has made it, since the rest of the planning takes as
//! long as the upload of some hundred megabytes. The GPU's scans in the finished plan then hold the read-aheads
//! of their files, and any others end.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use datafusion::catalog::{ScanArgs, Session, TableProvider};
use datafusion::common::ToDFSchema;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::FileSource;
use datafusion::error::Result;
use datafusion::execution::context::QueryPlanner;
use datafusion::execution::{SessionStateBuilder, TaskContext};
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::{self, LogicalPlan};
use datafusion::object_store::path::Path;
use datafusion::physical_expr::{conjunction_opt, create_physical_expr};
use parking_lot::Mutex;

use super::placement::Placer;
use super::{GpuOptions, Placement, Plan, scans};
use crate::corrections::unguarded;
use crate::device;
use crate::operators::{GpuExec, ParquetScan, ReadAhead, Settings, StockScan};
use crate::query_planner::{InnerPlanner, ScanHook, with_scan_hook, wrap_planner};

/// A smaller scan is read in the time that it takes to start a read-ahead.
const LEAST_BYTES: u64 = 1 << 20;

/// Each read-ahead has a thread, and this many keep the link busy.
const MOST_READ_AHEADS: usize = 16;

/// Planners that are installed later make their changes to a scan before this one sees it.
pub fn install(builder: &mut SessionStateBuilder) {
    wrap_planner(builder, Planner);
}

#[derive(Debug)]
struct Planner(InnerPlanner);

#[async_trait]
impl QueryPlanner for Planner {
    async fn create_physical_plan(&self, plan: &LogicalPlan, state: &dyn Session) -> Result<Plan> {
        let Some(settings) = settings_for(plan, state) else {
            return self.0.create_physical_plan(plan, state).await;
        };
        let hook = Arc::new(Hook { settings, context: OnceLock::new(), begun: Mutex::default() });
        let plan = with_scan_hook(plan, Arc::clone(&hook) as _)?;
        let plan = self.0.create_physical_plan(&plan, state).await?;
        let begun = std::mem::take(&mut *hook.begun.lock());
        plan.apply(|node| {
            if let Some((scan, _)) = GpuExec::parts::<ParquetScan>(node) {
                scan.hold(|file| begun.get(file.path()).into_iter().flatten().cloned());
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        Ok(plan)
    }
}

/// The settings to read ahead with, if `plan` is likely to run on one GPU that is open already.
fn settings_for(plan: &LogicalPlan, state: &dyn Session) -> Option<Settings> {
    let config = state.config_options();
    let options = config.extensions.get::<GpuOptions>()?;
    let settings = Placer { options, config }.settings();
    let uses_one_device = match &settings.devices {
        Some(listed) => listed.len() == 1,
        None => device::open_count() == 1,
    };
    let can_read_ahead = options.placement != Placement::Never
        && options.share_scans
        && settings.cache.is_none()
        && uses_one_device
        && device::is_open(settings.resources.device);
    let runs = !matches!(plan, LogicalPlan::Explain(_));
    (can_read_ahead && runs && plan.exists(|it| Ok(takes_all_rows(it))).ok()?).then_some(settings)
}

/// Whether `plan` may become a sink. A top-k does not count, since its scan skips most row groups.
fn takes_all_rows(plan: &LogicalPlan) -> bool {
    use LogicalPlan::{Aggregate, Join, Sort, Window};
    matches!(
        plan,
        Aggregate(_) | Join(_) | Window(_) | Sort(logical_expr::Sort { fetch: None, .. })
    )
}

#[derive(Debug)]
struct Hook {
    settings: Settings,
    context: OnceLock<Arc<TaskContext>>,
    /// The read-aheads, by the first of their files.
    begun: Mutex<HashMap<Path, Vec<ReadAhead>>>,
}

#[async_trait]
impl ScanHook for Hook {
    async fn scan(
        &self,
        table: &dyn TableProvider,
        state: &dyn Session,
        args: ScanArgs<'_>,
    ) -> Result<Plan> {
        let (filters, has_limit) = (args.filters().unwrap_or_default(), args.limit().is_some());
        let plan = table.scan_with_args(state, args).await?.into_inner();
        plan.apply(|node| {
            if let Some(stock) = StockScan::of(node).filter(|it| !has_limit && is_worth_it(it)) {
                self.begin(stock, filters.to_vec(), state);
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        Ok(plan)
    }
}

impl Hook {
    fn begin(&self, stock: StockScan, filters: Vec<logical_expr::Expr>, state: &dyn Session) {
        let mut begun = self.begun.lock();
        if begun.values().flatten().count() >= MOST_READ_AHEADS {
            return;
        }
        let first = stock.files().map(PartitionedFile::path).next().expect("it has bytes").clone();
        let context = Arc::clone(self.context.get_or_init(|| state.task_ctx()));
        let stock = move || pruned_by(stock, &filters);
        begun.entry(first).or_default().extend(ReadAhead::begin(
            stock,
            self.settings.clone(),
            context,
        ));
    }
}

/// A read that may be in vain is made only from the local disk, where it costs nothing but time.
fn is_worth_it(stock: &StockScan) -> bool {
    stock.config().object_store_url.as_str().starts_with("file:")
        && stock.own_reader().is_none()
        && stock.bytes() >= LEAST_BYTES
        && scans::objection(stock).is_none()
}

/// `stock` with those of `filters` that can be evaluated by now. The optimizer has yet to push them into it.
fn pruned_by(stock: StockScan, filters: &[logical_expr::Expr]) -> StockScan {
    let Ok(schema) = Arc::clone(stock.source().table_schema().table_schema()).to_dfschema() else {
        return stock;
    };
    let compile = |filter| {
        create_physical_expr(filter, &schema, &ExecutionProps::new(), &Default::default()).ok()
    };
    match conjunction_opt(filters.iter().filter_map(compile)) {
        Some(predicate) => stock.with_predicate(unguarded(&predicate)),
        None => stock,
    }
}
