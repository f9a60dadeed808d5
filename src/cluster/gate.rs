//! What every call to a worker passes through.

use std::convert::Infallible;
use std::sync::Arc;
use std::task::{Context, Poll};

use datafusion::common::runtime::SpawnedTask;
use http_body_util::BodyExt;
use tokio::runtime::Handle;
use tonic::Status;
use tonic::body::Body;
use tonic::codegen::http::{Request, Response};
use tonic::codegen::{BoxFuture, Service};

use super::task::{LEASE, Lease};
use super::{owner, version};

/// Checks the caller before anything of the call is read, and moves it off the network's threads.
#[derive(Clone)]
pub struct Gate<S> {
    pub service: S,
    /// With a token, the connection has proved who the caller is.
    pub has_token: bool,
    pub computing: Handle,
}

impl<S> Service<Request<Body>> for Gate<S>
where
    S: Service<Request<Body>, Response = Response<Body>, Error = Infallible>,
    S::Future: Send + 'static,
{
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<Response<Body>, Infallible>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        self.service.poll_ready(context)
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let user =
            if self.has_token { Ok(()) } else { owner::check_caller(request.extensions().get()) };
        if let Err(refusal) = user.and_then(|()| version::check(request.headers())) {
            return Box::pin(async { Ok(refusal.into_http()) });
        }
        let lease = Arc::<Lease>::default();
        let _on_computing_threads = self.computing.enter();
        let answer = LEASE.scope(Arc::downgrade(&lease), self.service.call(request));
        let answer = SpawnedTask::spawn(answer);
        Box::pin(async move {
            let Ok(Ok(answer)) = answer.await else {
                return Ok(Status::internal("its task panicked as it started").into_http());
            };
            let hold_lease = move |status: Status| {
                let _ = &lease;
                status
            };
            Ok(answer.map(|body| Body::new(body.map_err(hold_lease))))
        })
    }
}
