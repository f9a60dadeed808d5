//! What every call to a worker must show: the shared token, and the same version of this crate.

use datafusion::common::config_err;
use datafusion::error::Result;
use subtle::ConstantTimeEq;
use tonic::Status;
use tonic::codegen::http::header::AUTHORIZATION;
use tonic::codegen::http::{HeaderMap, HeaderValue};

const VERSION_HEADER: &str = "sortie-version";
const VERSION: &str = env!("CARGO_PKG_VERSION");
const LEAST_CHARACTERS: usize = 16;

/// Its debug text does not show it.
#[derive(Clone, Debug)]
pub struct Token(Option<HeaderValue>);

impl Token {
    pub fn new(secret: Option<&str>) -> Result<Token> {
        let Some(secret) = secret else { return Ok(Token(None)) };
        if secret.len() < LEAST_CHARACTERS || !secret.bytes().all(|byte| byte.is_ascii_graphic()) {
            return config_err!(
                "a token must be at least {LEAST_CHARACTERS} printable ASCII characters, with no spaces"
            );
        }
        let mut value = HeaderValue::try_from(format!("Bearer {secret}")).expect("it is printable");
        value.set_sensitive(true);
        Ok(Token(Some(value)))
    }

    pub fn is_set(&self) -> bool {
        self.0.is_some()
    }

    pub fn headers(&self) -> HeaderMap {
        let mut headers = HeaderMap::new();
        headers.insert(VERSION_HEADER, HeaderValue::from_static(VERSION));
        headers.extend(self.0.clone().map(|value| (AUTHORIZATION, value)));
        headers
    }

    pub fn check(&self, headers: &HeaderMap) -> Result<(), Status> {
        let shown = |name| headers.get(name).map_or(&[][..], HeaderValue::as_bytes);
        if let Some(token) = &self.0
            && !bool::from(token.as_bytes().ct_eq(shown(AUTHORIZATION.as_str())))
        {
            return Err(Status::unauthenticated("the token is missing or wrong"));
        }
        // Another version may hash rows to other workers.
        if shown(VERSION_HEADER) != VERSION.as_bytes() {
            return Err(Status::failed_precondition(format!("it serves only sortie {VERSION}")));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_version_is_refused() {
        let token = Token::new(None).unwrap();
        let mut headers = token.headers();
        token.check(&headers).unwrap();
        headers.insert(VERSION_HEADER, HeaderValue::from_static("0.0.0"));
        assert!(token.check(&headers).unwrap_err().message().ends_with(VERSION));
    }
}
