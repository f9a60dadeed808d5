//! Calls to a worker, from the coordinator or from another worker. Each has a connection of its
//! own, so that none holds up another, and none is stale when a worker has been restarted.

use std::error::Error;
use std::iter::successors;
use std::sync::{Arc, LazyLock, Weak};
use std::time::Duration;

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion::prelude::SessionConfig;
use datafusion_distributed::grpc::{BoxCloneSyncChannel, create_worker_client};
use datafusion_distributed::{
    ChannelResolver, CoordinatorToWorkerMsg, DistributedExt, ExecuteTaskRequest,
    GetWorkerInfoRequest, GetWorkerInfoResponse, SetPlanRequest, Worker, WorkerChannel,
    WorkerToCoordinatorMsg,
};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::SetOnce;
use tonic::codegen::http::{HeaderMap, HeaderValue};
use tonic::transport::Endpoint;
use tonic::{Code, Status};
use url::Url;

use super::report::Report;
use super::sockets::{Connector, Unproved};
use super::token::Token;
use super::{ClusterOptions, options, sent, shuffle, version};

pub const PING_INTERVAL: Duration = Duration::from_secs(1);
/// Bytes in flight on a connection: a millisecond of 100 Gbit/s.
const WINDOW_BYTES: u32 = 16 << 20;
const FRAME_BYTES: u32 = 1 << 20;
/// Tells a worker the address by which the other tasks of a query know it.
const ADDRESS_HEADER: &str = "sortie-address";

/// Threads that only move bytes, so that pings are answered however long an operator computes.
pub fn network_threads() -> std::io::Result<Runtime> {
    Builder::new_multi_thread().worker_threads(4).thread_name("sortie-network").enable_all().build()
}

static NETWORK: LazyLock<std::io::Result<Runtime>> = LazyLock::new(network_threads);

/// What the coordinator has heard from the workers of one query, apart from rows.
#[derive(Default)]
pub struct News {
    pub failure: SetOnce<Arc<DataFusionError>>,
    pub reports: Mutex<Vec<Report>>,
}

/// The worker that a task runs on. The task reads the rows of that worker's other tasks with no connection.
pub struct OwnWorker {
    address: String,
    worker: Weak<Worker>,
}

impl OwnWorker {
    /// `headers` are those that came with the task's plan.
    pub fn of(worker: &Weak<Worker>, headers: &HeaderMap) -> Option<OwnWorker> {
        let address = headers.get(ADDRESS_HEADER)?.to_str().ok()?.to_string();
        Some(OwnWorker { address, worker: Weak::clone(worker) })
    }
}

/// Lets a session with this `config` send plans to workers and fetch their rows.
pub fn enable(
    config: &mut SessionConfig,
    token: Option<&Token>,
    own_worker: Option<OwnWorker>,
) -> Result<Arc<News>> {
    let (mut headers, news) = (version::headers(), Arc::<News>::default());
    options::pack(config.options(), &mut headers)?;
    let timeout = ClusterOptions::of(config.options()).timeout;
    config.set_distributed_passthrough_headers(headers)?;
    config.set_distributed_channel_resolver(Dialer {
        timeout,
        token: token.cloned(),
        own_worker,
        news: Arc::clone(&news),
    });
    config.set_distributed_user_codec(sent::Codec);
    Ok(news)
}

struct Dialer {
    timeout: Duration,
    token: Option<Token>,
    own_worker: Option<OwnWorker>,
    news: Arc<News>,
}

#[async_trait]
impl ChannelResolver for Dialer {
    async fn get_worker_client_for_url(&self, url: &Url) -> Result<Box<dyn WorkerChannel>> {
        let endpoint = Endpoint::from_shared(url.to_string())
            .map_err(|error| DataFusionError::External(error.into()))?
            .connect_timeout(self.timeout)
            .http2_keep_alive_interval(PING_INTERVAL)
            .keep_alive_timeout(self.timeout)
            .initial_stream_window_size(WINDOW_BYTES)
            .initial_connection_window_size(WINDOW_BYTES)
            .max_frame_size(FRAME_BYTES);
        let network = NETWORK.as_ref().map_err(|error| DataFusionError::External(error.into()))?;
        let _on_network_threads = network.enter();
        let (host, port) = (url.host_str().unwrap_or_default(), url.port().unwrap_or(80));
        let worker = Connector { address: format!("{host}:{port}"), token: self.token.clone() };
        let channel = endpoint.connect_with_connector_lazy(worker.clone());
        let own_worker = self.own_worker.as_ref().filter(|it| it.address == worker.address);
        Ok(Box::new(Call {
            client: create_worker_client(BoxCloneSyncChannel::new(channel)),
            own: own_worker.and_then(|it| it.worker.upgrade()),
            worker,
            news: Arc::clone(&self.news),
        }))
    }
}

struct Call {
    client: Box<dyn WorkerChannel>,
    /// The worker, if it is the caller's own.
    own: Option<Arc<Worker>>,
    worker: Connector,
    news: Arc<News>,
}

#[async_trait]
impl WorkerChannel for Call {
    /// This call lasts as long as the query, so it is the first to know that a worker is gone.
    async fn coordinator_channel(
        &mut self,
        mut headers: HeaderMap,
        request: SetPlanRequest,
        messages: BoxStream<'static, CoordinatorToWorkerMsg>,
        metrics: ExecutionPlanMetricsSet,
        context: &Arc<TaskContext>,
    ) -> Result<BoxStream<'static, Result<WorkerToCoordinatorMsg>>> {
        let (task, worker, news) = (request.task_key, self.worker.clone(), Arc::clone(&self.news));
        let address = HeaderValue::try_from(&worker.address);
        headers.insert(ADDRESS_HEADER, address.expect("a URL's host and port are printable"));
        let hear = move |answer| match answer {
            Ok(WorkerToCoordinatorMsg::TaskMetrics(metrics)) => {
                let nodes = metrics.pre_order_plan_metrics.clone();
                news.reports.lock().push(Report { task, worker: worker.address.clone(), nodes });
                Ok(WorkerToCoordinatorMsg::TaskMetrics(metrics))
            }
            Ok(other) => Ok(other),
            Err(error) => {
                let error = Arc::new(blame(&worker, &error));
                let _ = news.failure.set(Arc::clone(&error)); // The first is the cause.
                Err(DataFusionError::Shared(error))
            }
        };
        match self.client.coordinator_channel(headers, request, messages, metrics, context).await {
            Ok(answers) => Ok(answers.map(hear).boxed()),
            Err(error) => Ok(futures::stream::iter([hear(Err(error))]).boxed()),
        }
    }

    async fn execute_task(
        &mut self,
        headers: HeaderMap,
        mut request: ExecuteTaskRequest,
        metrics: ExecutionPlanMetricsSet,
        context: &Arc<TaskContext>,
    ) -> Result<Vec<BoxStream<'static, Result<RecordBatch>>>> {
        shuffle::take_as_partitioned(&mut request);
        let partitions = match &self.own {
            Some(own) => {
                own.execute_task(request).await?.0.into_iter().map(StreamExt::boxed).collect()
            }
            None => self.client.execute_task(headers, request, metrics, context).await?,
        };
        let named = partitions.into_iter().map(|rows| {
            let worker = self.worker.clone();
            rows.map_err(move |error| blame(&worker, &error)).boxed()
        });
        Ok(named.collect())
    }

    async fn get_worker_info(
        &mut self,
        ask: GetWorkerInfoRequest,
    ) -> Result<GetWorkerInfoResponse> {
        self.client.get_worker_info(ask).await
    }
}

/// Names the worker in `error`, unless that only passes on what went wrong with another.
fn blame(
    Connector { address: worker, token }: &Connector,
    error: &DataFusionError,
) -> DataFusionError {
    let root = error.find_root();
    let status = match root {
        DataFusionError::External(cause) => cause.downcast_ref::<Status>(),
        _ => None,
    };
    let message = match (status, root.message()) {
        (Some(status), _) => format!("worker {worker} {}", describe(status, token.is_some())),
        (None, message) if message.starts_with("worker ") => message.into_owned(),
        (None, message) => format!("worker {worker} failed: {message}"),
    };
    match root {
        DataFusionError::ResourcesExhausted(_) => DataFusionError::ResourcesExhausted(message),
        _ => DataFusionError::Execution(message),
    }
}

fn describe(status: &Status, has_token: bool) -> String {
    let cause = successors(status.source(), |cause| Error::source(*cause)).last();
    let is_unproved = cause.is_some_and(|cause| cause.is::<Unproved>());
    let cause = cause.map_or_else(|| status.message().to_string(), ToString::to_string);
    match status.code() {
        _ if is_unproved => format!("is not trusted: {cause}"),
        Code::Unauthenticated | Code::FailedPrecondition => format!("refused the call: {cause}"),
        _ if has_token => format!("does not answer: {cause}"),
        _ => format!("does not answer: {cause}. If it has a token, its caller needs the same"),
    }
}
