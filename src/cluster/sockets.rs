//! The connections between a cluster's processes. Neither end sends or reads a call until the other has
//! proved itself: by the [token](super::token), or without one as the [same user](super::owner) on loopback.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures::future::ready;
use futures::{Stream, StreamExt};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::{TlsAcceptor, TlsConnector};
use tonic::codegen::http::Uri;
use tonic::codegen::{BoxFuture, Service};
use tonic::transport::server::{Connected, TcpConnectInfo, TcpIncoming};

use super::owner;
use super::token::Token;

/// A caller has this long to prove itself, and so many may be at it at once.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const MOST_HANDSHAKES: usize = 1024;

/// Why a caller does not trust what answers at a worker's address.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unproved(&'static str);

trait Bytes: AsyncRead + AsyncWrite + Send {}
impl<T: AsyncRead + AsyncWrite + Send> Bytes for T {}

pub struct Socket {
    bytes: Pin<Box<dyn Bytes>>,
    ends: TcpConnectInfo,
}

/// The connections of callers. With a `token`, only those who have proved that they have it.
pub fn accept(
    listener: TcpIncoming,
    token: Option<Token>,
) -> impl Stream<Item = io::Result<Socket>> {
    let shake_hands = move |tcp: io::Result<TcpStream>| {
        let acceptor = token.as_ref().map(|token| TlsAcceptor::from(Arc::clone(&token.as_worker)));
        async move {
            let tcp = tcp?;
            let ends = tcp.connect_info();
            let Some(acceptor) = acceptor else {
                return Ok(Some(Socket { bytes: Box::pin(tcp), ends }));
            };
            let proved =
                timeout(HANDSHAKE_TIMEOUT, acceptor.accept(tcp)).await.ok().and_then(Result::ok);
            Ok(proved.map(|tls| Socket { bytes: Box::pin(tls), ends }))
        }
    };
    listener
        .map(shake_hands)
        .buffer_unordered(MOST_HANDSHAKES)
        .filter_map(|it| ready(it.transpose()))
}

/// Opens connections to the worker at `address`.
#[derive(Clone)]
pub struct Connector {
    pub address: String,
    pub token: Option<Token>,
}

impl Connector {
    async fn connect(self) -> Result<TokioIo<Socket>, tonic::codegen::StdError> {
        let tcp = TcpStream::connect(&self.address).await?;
        tcp.set_nodelay(true)?;
        let (ends, worker) = (tcp.connect_info(), tcp.peer_addr()?);
        let Some(token) = self.token else {
            owner::check_worker(tcp.local_addr()?, worker).map_err(Unproved)?;
            return Ok(TokioIo::new(Socket { bytes: Box::pin(tcp), ends }));
        };
        match TlsConnector::from(token.as_caller).connect(worker.ip().into(), tcp).await {
            Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                Err(Unproved("it has another token than its caller, or none").into())
            }
            tls => Ok(TokioIo::new(Socket { bytes: Box::pin(tls?), ends })),
        }
    }
}

impl Service<Uri> for Connector {
    type Response = TokioIo<Socket>;
    type Error = tonic::codegen::StdError;
    type Future = BoxFuture<Self::Response, Self::Error>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Uri) -> Self::Future {
        Box::pin(self.clone().connect())
    }
}

impl Connected for Socket {
    type ConnectInfo = TcpConnectInfo;

    fn connect_info(&self) -> TcpConnectInfo {
        self.ends.clone()
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        task: &mut Context,
        to: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        self.bytes.as_mut().poll_read(task, to)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        task: &mut Context,
        from: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.bytes.as_mut().poll_write(task, from)
    }

    fn poll_flush(mut self: Pin<&mut Self>, task: &mut Context) -> Poll<io::Result<()>> {
        self.bytes.as_mut().poll_flush(task)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, task: &mut Context) -> Poll<io::Result<()>> {
        self.bytes.as_mut().poll_shutdown(task)
    }
}
