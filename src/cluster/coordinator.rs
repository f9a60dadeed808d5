//! The side of a cluster that takes the queries.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::display::{PlanType, ToStringifiedPlan};
use datafusion::common::format::ExplainFormat;
use datafusion::common::{config_datafusion_err, config_err};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::SessionState;
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::{
    Analyze, Explain, LogicalPlan, LogicalPlanBuilder, StringifiedPlan, WriteOp,
};
use datafusion::physical_plan::explain::ExplainExec;
use datafusion::physical_plan::{displayable, replace_children_if_necessary};
use datafusion::prelude::SessionContext;
use datafusion_distributed::{DistributedExt, WorkerResolver};
use url::Url;

use super::cut::{Cutter, Planner};
use super::query::Query;
use super::token::Token;
use super::writes::{Commit, Fallback};
use super::{calls, joining};
use crate::operators::Plan;

/// The [`Worker`](super::Worker)s that a session's queries run on.
///
/// ```
/// use datafusion::prelude::SessionContext;
///
/// let token = std::env::var("SORTIE_TOKEN").ok();
/// let context = SessionContext::new();
/// sortie::Cluster::new(["node1:7410", "node2:7410"], token.as_deref())?.attach(&context);
/// # Ok::<(), datafusion::error::DataFusionError>(())
/// ```
#[derive(Clone, Debug)]
pub struct Cluster {
    workers: Workers,
    token: Option<Token>,
}

impl Cluster {
    /// Takes each worker as `host:port`, by a name that the other workers can reach too, and the
    /// token that they were started with. Without one, they must be this user's and on loopback. None is called until a query needs it.
    pub fn new(
        workers: impl IntoIterator<Item = impl AsRef<str>>,
        token: Option<&str>,
    ) -> Result<Cluster> {
        let workers = workers.into_iter().map(|address| parse(address.as_ref()));
        let workers = workers.collect::<Result<Vec<_>>>()?;
        if workers.is_empty() {
            return config_err!("a cluster needs at least one worker");
        }
        Ok(Cluster { workers: Workers(workers), token: token.map(Token::new).transpose()? })
    }

    /// From now on, the queries of `context` that read enough from files run on the workers, which
    /// must see those files at the same paths. Other queries run in this process.
    ///
    /// It adds the `cluster.` options, and does `with_gpu()` if that has not been done. A query
    /// planner that the session has is kept.
    pub fn attach(self, context: &SessionContext) {
        let state = context.state_ref();
        let mut state = state.write();
        let mut builder = joining(state.clone());
        let local = builder.query_planner().take().expect("a session has a query planner");
        let coordinator = Coordinator { cluster: self, local, lets_workers_write: true };
        *state = builder.with_query_planner(Arc::new(coordinator)).build();
    }
}

fn parse(address: &str) -> Result<Url> {
    let has_port = address.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    let is_bare = !address.contains(['/', '\\', '@', '?', '#']);
    let url = Url::parse(&format!("http://{address}")).ok().filter(|_| has_port && is_bare);
    url.ok_or_else(|| config_datafusion_err!("a worker's address is host:port, not '{address}'"))
}

#[derive(Clone, Debug)]
struct Workers(Vec<Url>);

impl WorkerResolver for Workers {
    fn get_urls(&self) -> Result<Vec<Url>> {
        Ok(self.0.clone())
    }
}

#[derive(Clone, Debug)]
struct Coordinator {
    cluster: Cluster,
    local: Planner,
    lets_workers_write: bool,
}

#[async_trait]
impl QueryPlanner for Coordinator {
    async fn create_physical_plan(&self, plan: &LogicalPlan, state: &dyn Session) -> Result<Plan> {
        let objection = match self.on_workers(plan, state).await {
            Ok(Some(plan)) => return Ok(plan),
            outcome => outcome.err(),
        };
        let local = self.local.create_physical_plan(plan, state).await;
        let cause = |error: &DataFusionError| error.find_root().message().into_owned();
        // What is wrong with the query itself is reported as its error.
        if let Some(reason) = objection.as_ref().map(cause)
            && local.as_ref().err().is_none_or(|error| cause(error) != reason)
        {
            let reason = reason.lines().next().unwrap_or_default().trim_end_matches('.');
            log::warn!("the query runs without the workers: {reason}");
        }
        local
    }
}

impl Coordinator {
    /// `None` if the statement has no use for them, and an error if it cannot run there.
    async fn on_workers(
        &self,
        statement: &LogicalPlan,
        state: &dyn Session,
    ) -> Result<Option<Plan>> {
        match statement {
            LogicalPlan::Explain(explain) => {
                let plan = self.distribute(&explain.plan, state).await?;
                Ok(plan.and_then(|plan| explained(explain, &plan)))
            }
            LogicalPlan::Analyze(analyze) => {
                let Some(plan) = self.distribute(&analyze.input, state).await? else {
                    return Ok(None);
                };
                let input = Arc::new(LogicalPlanBuilder::empty(false).build()?);
                let of_nothing = LogicalPlan::Analyze(Analyze { input, ..analyze.clone() });
                let of_nothing = self.local.create_physical_plan(&of_nothing, state).await?;
                replace_children_if_necessary(of_nothing, vec![plan]).map(Some)
            }
            query => self.distribute(query, state).await,
        }
    }

    async fn distribute(&self, query: &LogicalPlan, state: &dyn Session) -> Result<Option<Plan>> {
        // These may change a table as they are planned, which must not happen twice.
        if matches!(query, LogicalPlan::Dml(change) if !matches!(change.op, WriteOp::Insert(_))) {
            return Ok(None);
        }
        let Some(state) = state.as_any().downcast_ref::<SessionState>() else { return Ok(None) };
        let Cluster { workers, token } = &self.cluster;
        let mut config = state.config().clone();
        let news = calls::enable(&mut config, token.as_ref())?;
        config.set_distributed_worker_resolver(workers.clone());
        let Some(cutter) = Cutter::new(state, config, &self.local, &workers.0) else {
            return Ok(None);
        };
        let Some(head) = cutter.cut(query).await? else { return Ok(None) };
        let context = cutter.state.task_ctx();
        let write = if self.lets_workers_write { cutter.write_on_workers(&head)? } else { None };
        let Some(write) = write else { return Ok(Some(Query::plan(&head, context, news))) };
        let tasks = Query::plan(&write.head, Arc::clone(&context), news);
        Ok(Some(Commit::plan(&head, write, tasks, context, self.fallback(query, state))))
    }

    /// Plans `statement` anew once it is awaited, with this process as its writer.
    fn fallback(&self, statement: &LogicalPlan, state: &SessionState) -> Fallback {
        let planner = Coordinator { lets_workers_write: false, ..self.clone() };
        let (statement, state) = (statement.clone(), state.clone());
        Box::pin(async move { planner.create_physical_plan(&statement, &state).await })
    }
}

/// `None` for the formats that show no physical plan.
fn explained(explain: &Explain, plan: &Plan) -> Option<Plan> {
    let shown = displayable(plan.as_ref());
    let physical = |text: String| StringifiedPlan::new(PlanType::FinalPhysicalPlan, text);
    let rows = match explain.explain_format {
        ExplainFormat::Indent => vec![
            explain.plan.to_stringified(PlanType::FinalLogicalPlan),
            physical(shown.indent(explain.verbose).to_string()),
        ],
        ExplainFormat::Tree => vec![physical(shown.tree_render().to_string())],
        _ => return None,
    };
    Some(Arc::new(ExplainExec::new(Arc::clone(explain.schema.inner()), rows, explain.verbose)))
}
