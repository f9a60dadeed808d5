//! The side of a cluster that runs tasks.

use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::{Arc, Weak};
use std::time::Duration;

use async_trait::async_trait;
use datafusion::common::{config_datafusion_err, config_err};
use datafusion::error::Result;
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::prelude::SessionConfig;
use datafusion_distributed::{
    DistributedConfig, DistributedExt, DistributedTaskContext, WorkerQueryContext,
    WorkerSessionBuilder,
};
use tokio::runtime::Runtime;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;

use super::calls::{self, OwnWorker, PING_INTERVAL};
use super::gate::Gate;
use super::token::Token;
use super::{joining, options, sockets, task, with_own_functions};
use crate::operators::query_threads;

/// After so long a silence, a caller's tasks are dropped.
const CALLER_TIMEOUT: Duration = Duration::from_secs(60);

/// Runs its share of a [`Cluster`](super::Cluster)'s queries, on this machine's GPUs or else on its
/// CPU, until it is dropped.
///
/// It reads whatever files its caller names, with this process's rights.
///
/// ```
/// use datafusion::prelude::SessionContext;
///
/// let worker = sortie::Worker::start("127.0.0.1:0", None, SessionContext::new().state())?;
/// let coordinator = SessionContext::new();
/// sortie::Cluster::new([worker.address().to_string()], None)?.attach(&coordinator);
/// # Ok::<(), datafusion::error::DataFusionError>(())
/// ```
#[derive(Debug)]
pub struct Worker {
    address: SocketAddr,
    _threads: Threads,
}

impl Worker {
    /// Listens at `address`, written `host:port`, on threads of its own. Callers must prove that they
    /// have the `token`, which also encrypts their calls. With none, the address must be on loopback,
    /// and only this process's user is served.
    ///
    /// Tasks get the functions, object stores and memory pool of `state`, and its options where the
    /// query has set none. Its `gpu.devices` and `gpu.profile` hold against a query's, and its
    /// `gpu.memory_limit` and `gpu.pinned_limit` cap a query's.
    pub fn start(address: &str, token: Option<&str>, state: SessionState) -> Result<Worker> {
        let failed = |error| config_datafusion_err!("cannot listen at '{address}': {error}");
        let Some(socket) = address.to_socket_addrs().map_err(failed)?.next() else {
            return config_err!("cannot listen at '{address}': no such host");
        };
        if token.is_none() && !socket.ip().is_loopback() {
            return config_err!(
                "a worker reads files for whoever calls it, so it needs a token to listen at \
                 '{address}', which is not on loopback"
            );
        }
        let token = token.map(Token::new).transpose()?;
        let state = with_own_functions(joining(state)).build();
        let service = Arc::new_cyclic(|own| {
            let sessions = Sessions { state, token: token.clone(), service: Weak::clone(own) };
            datafusion_distributed::Worker::from_session_builder(sessions)
        });

        let (computing, network) = (query_threads()?, calls::network_threads()?);
        let gate = Gate {
            service: service.as_ref().clone().into_worker_server(),
            has_token: token.is_some(),
            computing: computing.handle().clone(),
        };
        let on_network = network.handle().clone();
        let threads = Threads(Some((network, computing)));

        let _on_network_threads = on_network.enter();
        let listener = TcpIncoming::bind(socket).map_err(failed)?.with_nodelay(Some(true));
        let address = listener.local_addr()?;
        let server = Server::builder()
            .http2_keepalive_interval(Some(PING_INTERVAL))
            .http2_keepalive_timeout(Some(CALLER_TIMEOUT));
        let serving = server.serve_with_incoming(gate, sockets::accept(listener, token));
        on_network.spawn(async move {
            let _for_its_own_tasks = service;
            serving.await
        });
        Ok(Worker { address, _threads: threads })
    }

    /// Where it listens, with the port that the system chose if 0 was asked for.
    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

/// A worker's two runtimes: the one for the network, and the one that computes.
#[derive(Debug)]
struct Threads(Option<(Runtime, Runtime)>);

impl Drop for Threads {
    fn drop(&mut self) {
        let Some((network, computing)) = self.0.take() else { return };
        // Connections break first, or a task that stops would look finished. Waiting for that is
        // not allowed on a thread of another runtime.
        std::thread::scope(|scope| _ = scope.spawn(|| drop(network)));
        computing.shutdown_background();
    }
}

/// Makes a session for each task.
struct Sessions {
    state: SessionState,
    token: Option<Token>,
    service: Weak<datafusion_distributed::Worker>,
}

#[async_trait]
impl WorkerSessionBuilder for Sessions {
    async fn build_session_state(&self, mut query: WorkerQueryContext) -> Result<SessionState> {
        // The library's own shortcut to this worker is left behind, so that every call passes `calls`.
        let given = query.builder.config().take().unwrap_or_default();
        let distributed = DistributedConfig::from_session_config(&given)?.clone();
        let options = options::unpack(self.state.config_options(), &query.headers)?;
        let mut config = SessionConfig::from(options);
        let task = given.get_extension::<DistributedTaskContext>();
        config.set_extension(task.expect("the library numbers each task"));
        config.options_mut().extensions.insert(distributed);
        config.set_distributed_worker_plan_rewrite_handler(task::accept);
        config.set_extension(Arc::clone(self.state.runtime_env()));
        calls::enable(
            &mut config,
            self.token.as_ref(),
            OwnWorker::of(&self.service, &query.headers),
        )?;
        let mut state = self.state.clone();
        *state.config_mut() = config;
        // Some functions keep a copy of an option, such as the time zone.
        let functions = state.scalar_functions().values();
        let updated =
            functions.filter_map(|it| it.inner().with_updated_config(state.config_options()));
        for function in updated.collect::<Vec<_>>() {
            state.register_udf(function.into())?;
        }
        Ok(state)
    }
}
