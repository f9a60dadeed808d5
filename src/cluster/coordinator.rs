//! The side of a cluster that takes the queries.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::{config_datafusion_err, config_err};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::SessionState;
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::{Analyze, LogicalPlan, LogicalPlanBuilder, WriteOp};
use datafusion::physical_plan::replace_children_if_necessary;
use datafusion::prelude::SessionContext;
use datafusion_distributed::{DistributedExt, WorkerResolver};
use url::Url;

use super::cut::{Cutter, Planner};
use super::query::Query;
use super::token::Token;
use super::worth::{self, Verdict};
use super::writes::{Commit, Fallback};
use super::{calls, explain, joining};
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

    /// From now on, the queries of `context` run on the workers if that looks faster. They
    /// must see its files at the same paths. Other queries run in this process.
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

/// A statement's plan for the workers, or the reason for which it has none.
type Outcome = Result<Plan, String>;

#[async_trait]
impl QueryPlanner for Coordinator {
    async fn create_physical_plan(&self, plan: &LogicalPlan, state: &dyn Session) -> Result<Plan> {
        let refusal = match self.on_workers(plan, state).await {
            Ok(Ok(plan)) => return Ok(plan),
            Ok(Err(reason)) => Ok(reason),
            Err(objection) => Err(objection),
        };
        let local = self.local.create_physical_plan(plan, state).await;
        let cause = |error: &DataFusionError| error.find_root().message().into_owned();
        let reason = refusal.unwrap_or_else(|objection| {
            let message = cause(&objection);
            let reason = message.lines().next().unwrap_or_default().trim_end_matches('.');
            // What is wrong with the query itself is reported as its error.
            if local.as_ref().err().is_none_or(|error| cause(error) != message) {
                log::warn!("the query runs without the workers: {reason}");
            }
            reason.to_string()
        });
        explain::with_reason(local?, &reason)
    }
}

impl Coordinator {
    /// The outcome has a reason if the statement has no use for them. It is an error if it cannot run there.
    async fn on_workers(&self, statement: &LogicalPlan, state: &dyn Session) -> Result<Outcome> {
        match statement {
            LogicalPlan::Explain(asked) => {
                let outcome = self.distribute(&asked.plan, state).await?;
                let unshown = || "this format shows no stages".to_string();
                Ok(outcome.and_then(|plan| explain::of_stages(asked, &plan).ok_or_else(unshown)))
            }
            LogicalPlan::Analyze(analyze) => {
                let outcome = self.distribute(&analyze.input, state).await?;
                let Ok(plan) = outcome else { return Ok(outcome) };
                let input = Arc::new(LogicalPlanBuilder::empty(false).build()?);
                let of_nothing = LogicalPlan::Analyze(Analyze { input, ..analyze.clone() });
                let of_nothing = self.local.create_physical_plan(&of_nothing, state).await?;
                replace_children_if_necessary(of_nothing, vec![plan]).map(Ok)
            }
            query => self.distribute(query, state).await,
        }
    }

    async fn distribute(&self, query: &LogicalPlan, state: &dyn Session) -> Result<Outcome> {
        let stay = |reason: &str| Ok(Err(reason.to_string()));
        // These may change a table as they are planned, which must not happen twice.
        if matches!(query, LogicalPlan::Dml(change) if !matches!(change.op, WriteOp::Insert(_))) {
            return stay("workers only add rows to a table");
        }
        let Some(state) = state.as_any().downcast_ref::<SessionState>() else {
            return stay("the session is not DataFusion's own");
        };
        let Cluster { workers, token } = &self.cluster;
        let mut config = state.config().clone();
        let news = calls::enable(&mut config, token.as_ref(), None)?;
        config.set_distributed_worker_resolver(workers.clone());
        let Some(cutter) = Cutter::new(state, config, &self.local, &workers.0) else {
            return stay("the session has lost the optimizer rules of with_gpu()");
        };
        let Some(head) = cutter.cut(query).await? else {
            return stay("it has no scan that can be cut into two tasks of cluster.task_bytes");
        };
        let write = if self.lets_workers_write { cutter.write_on_workers(&head)? } else { None };
        let reason =
            match worth::judge(&head, write.is_some(), workers.0.len(), state.config_options())? {
                Verdict::Workers(reason) => reason,
                Verdict::Coordinator(reason) => return stay(&reason),
            };
        let context = cutter.state.task_ctx();
        let Some(write) = write else { return Ok(Ok(Query::plan(&head, context, news, reason))) };
        let tasks = Query::plan(&write.head, Arc::clone(&context), news, reason);
        Ok(Ok(Commit::plan(&head, write, tasks, context, self.fallback(query, state))))
    }

    /// Plans `statement` anew once it is awaited, with this process as its writer.
    fn fallback(&self, statement: &LogicalPlan, state: &SessionState) -> Fallback {
        let planner = Coordinator { lets_workers_write: false, ..self.clone() };
        let (statement, state) = (statement.clone(), state.clone());
        Box::pin(async move { planner.create_physical_plan(&statement, &state).await })
    }
}
