//! Files on web servers, read by their URLs as given.
//!
//! An object's path cannot hold a query string, nor tell `%2F` from `/`. So such a URL is escaped into
//! one segment of a path, and the client here restores it in each request.

use std::borrow::Cow;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, stream};
use http::header::{CONTENT_LENGTH, CONTENT_RANGE, RANGE};
use http::{HeaderValue, Method, StatusCode, Uri};
use http_body::Frame;
use http_body_util::StreamBody;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse,
    HttpResponseBody, HttpService, ReqwestConnector,
};
use object_store::http::{HttpBuilder, HttpStore};
use object_store::path::Path;
use percent_encoding::percent_decode_str;
use url::{Position, Url};

/// A reply may take any time, but not fall silent for longer than this.
const SILENCE: Duration = Duration::from_secs(120);

/// The store of the server at `root`.
pub fn store(root: &str) -> object_store::Result<HttpStore> {
    let options =
        ClientOptions::new().with_allow_http(root.starts_with("http:")).with_timeout_disabled();
    HttpBuilder::new()
        .with_url(root)
        .with_client_options(options)
        .with_http_connector(Connector)
        .build()
}

/// A URL whose path a store turns into a request for `url`.
pub fn escape(mut url: Url) -> Url {
    let exact = url[Position::BeforePath..Position::AfterQuery].to_string();
    if exact.contains(['?', '%']) || exact.contains("//") {
        url.set_query(None);
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.clear().push(&format!("?{}", exact.replace('%', "%25").replace('/', "%2F")));
        }
    }
    url
}

/// The path and query string that are escaped in `path`, if any are.
fn unescape(path: &str) -> Option<String> {
    let exact = percent_decode_str(path.strip_prefix("?%2F")?).decode_utf8_lossy();
    Some(format!("/{exact}"))
}

/// The name of the file at `path`, in any store.
pub fn file_name(path: &Path) -> Cow<'_, str> {
    let name = path.filename().unwrap_or_default();
    let Some(exact) = unescape(name) else { return name.into() };
    exact
        .split('?')
        .next()
        .and_then(|path| path.rsplit('/').next())
        .unwrap_or_default()
        .to_string()
        .into()
}

#[derive(Debug)]
struct Connector;

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(Client(ReqwestConnector::default().connect(options)?)))
    }
}

#[derive(Debug)]
struct Client(HttpClient);

#[async_trait]
impl HttpService for Client {
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let path =
            percent_decode_str(request.uri().path().trim_start_matches('/')).decode_utf8_lossy();
        if let Some(exact) = unescape(&path) {
            let uri = http::uri::Builder::from(request.uri().clone()).path_and_query(exact).build();
            *request.uri_mut() =
                uri.map_err(|cause| HttpError::new(HttpErrorKind::Unknown, cause))?;
        }
        // A signature in a query string holds only for GET.
        if request.method() == Method::HEAD && Uri::query(request.uri()).is_some() {
            *request.method_mut() = Method::GET;
            request.headers_mut().insert(RANGE, HeaderValue::from_static("bytes=0-0"));
            return patiently(self.0.execute(request)).await?.map(as_head);
        }
        // An upload may be slow without being silent.
        if request.method() == Method::PUT {
            return self.0.execute(request).await;
        }
        Ok(patiently(self.0.execute(request)).await??.map(until_silent))
    }
}

async fn patiently<T>(step: impl Future<Output = T>) -> Result<T, HttpError> {
    tokio::time::timeout(SILENCE, step)
        .await
        .map_err(|cause| HttpError::new(HttpErrorKind::Timeout, cause))
}

fn until_silent(body: HttpResponseBody) -> HttpResponseBody {
    let frames = stream::try_unfold(body.bytes_stream(), |mut chunks| async {
        Ok(patiently(chunks.next()).await?.transpose()?.map(|bytes| (Frame::data(bytes), chunks)))
    });
    HttpResponseBody::new(StreamBody::new(sync_wrapper::SyncStream::new(frames)))
}

/// The reply to `HEAD`, from the one to a request for the first byte.
fn as_head(mut reply: HttpResponse) -> HttpResponse {
    let range = reply.headers().get(CONTENT_RANGE).and_then(|range| range.to_str().ok());
    let size = range.and_then(|range| HeaderValue::from_str(range.rsplit_once('/')?.1).ok());
    if let Some(size) = size.filter(|_| reply.status() == StatusCode::PARTIAL_CONTENT) {
        reply.headers_mut().insert(CONTENT_LENGTH, size);
        *reply.status_mut() = StatusCode::OK;
    }
    reply.map(|_| Bytes::new().into())
}
