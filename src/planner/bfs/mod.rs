//! The table function `bfs`, and where its search runs.

mod arguments;

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{
    Session, TableFunction, TableFunctionArgs, TableFunctionImpl, TableProvider,
};
use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::{Expr, LogicalPlan, TableType};
use datafusion::physical_plan::ExecutionPlanProperties;

use super::placement::{Choice, Placer};
use super::{Plan, pick};
use crate::algorithms::Search;
use crate::operators::{self, BfsExec, GpuExec};

pub fn function() -> TableFunction {
    TableFunction::new("bfs".to_string(), Arc::new(Bfs))
}

/// `None` unless `plan` is a search that is still on the CPU.
pub fn place(plan: &Plan, placer: &Placer) -> Result<Option<Plan>> {
    let Some(stock) = plan.downcast_ref::<BfsExec>() else { return Ok(None) };
    let edges = plan.children()[0];
    let search = operators::Bfs::new(edges, &stock.search, placer.is_auto())?;
    match placer.judge(vec![search.plan.step()], edges, 1)? {
        Choice::Gpu(settings) => Ok(Some(GpuExec::plan(search, settings))),
        Choice::Cpu { reason, outrun } => placer.leave_on_cpu(plan, reason, outrun).map(Some),
    }
}

#[derive(Debug)]
struct Bfs;

impl TableFunctionImpl for Bfs {
    fn call_with_args(&self, call: TableFunctionArgs) -> Result<Arc<dyn TableProvider>> {
        Ok(Arc::new(arguments::parse(call.exprs(), call.session())?))
    }
}

/// One call of the function.
#[derive(Debug)]
struct Reached {
    /// Sources and targets, of the search's id type.
    edges: LogicalPlan,
    search: Search,
}

#[async_trait]
impl TableProvider for Reached {
    fn schema(&self) -> SchemaRef {
        self.search.schema()
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Plan> {
        let edges = plan_plainly(&self.edges, session).await?;
        if edges.boundedness().is_unbounded() {
            return plan_err!("bfs: the table of edges never ends");
        }
        pick(Arc::new(BfsExec::new(edges, self.search.clone())), projection.map(Vec::as_slice))
    }
}

/// With no physical optimizer rule, since the query's own pass covers this plan too. A second one
/// would lose a sort below an OFFSET.
async fn plan_plainly(plan: &LogicalPlan, session: &dyn Session) -> Result<Plan> {
    let Some(state) = session.as_any().downcast_ref::<SessionState>() else {
        return session.create_physical_plan(plan).await;
    };
    let plain = SessionStateBuilder::new_from_existing(state.clone());
    let plain = plain.with_physical_optimizer_rules(Vec::new()).build();
    plain.create_physical_plan(plan).await
}
