//! The shared token, as the key of TLS 1.3 connections that both ends must prove they have.
//!
//! Every process derives the same Ed25519 key from the token, shows it as a raw public key (RFC 7250),
//! and accepts no other. The token itself never leaves the process.

use std::fmt;
use std::num::NonZeroU32;
use std::sync::Arc;

use datafusion::common::config_err;
use datafusion::error::{DataFusionError, Result};
use ring::pbkdf2;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{AlwaysResolvesClientRawPublicKeys, Resumption};
use rustls::crypto::ring::sign;
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{CertificateDer, ServerName, SubjectPublicKeyInfoDer, UnixTime};
use rustls::server::AlwaysResolvesServerRawPublicKeys;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::sign::CertifiedKey;
use rustls::version::TLS13;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, DistinguishedName, Error,
    PeerIncompatible, ServerConfig, SignatureScheme,
};

const LEAST_CHARACTERS: usize = 16;
/// Whoever connects learns the public key, and can test guesses of the token against it. So many rounds
/// make each guess slow.
const ROUNDS: NonZeroU32 = NonZeroU32::new(100_000).unwrap();
const SALT: &[u8] = b"sortie cluster key";
/// An Ed25519 key in PKCS #8 is these bytes and then its seed (RFC 8410).
const PKCS8_START: &[u8] = b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";

#[derive(Clone)]
pub struct Token {
    pub as_caller: Arc<ClientConfig>,
    pub as_worker: Arc<ServerConfig>,
}

impl Token {
    pub fn new(secret: &str) -> Result<Token> {
        if secret.len() < LEAST_CHARACTERS || !secret.bytes().all(|byte| byte.is_ascii_graphic()) {
            return config_err!(
                "a token must be at least {LEAST_CHARACTERS} printable ASCII characters, with no spaces"
            );
        }
        let key = key_of(secret);
        key.and_then(|key| Token::showing(&key, &key))
            .map_err(|it| DataFusionError::External(it.into()))
    }

    /// Proves its `own` key to peers, and takes only those that prove the `expected` one.
    fn showing(own: &Arc<CertifiedKey>, expected: &CertifiedKey) -> Result<Token, Error> {
        #[allow(
            deprecated,
            reason = "ring lacks post-quantum key exchange, but object_store builds it anyway"
        )]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let algorithms = provider.signature_verification_algorithms;
        let verifier = Arc::new(OnlyKey { key: expected.cert[0].clone(), algorithms });
        let mut caller = ClientConfig::builder_with_provider(Arc::clone(&provider))
            .with_protocol_versions(&[&TLS13])?
            .dangerous()
            .with_custom_certificate_verifier(Arc::clone(&verifier) as _)
            .with_client_cert_resolver(Arc::new(AlwaysResolvesClientRawPublicKeys::new(
                Arc::clone(own),
            )));
        let mut worker = ServerConfig::builder_with_provider(provider)
            .with_protocol_versions(&[&TLS13])?
            .with_client_cert_verifier(verifier)
            .with_cert_resolver(Arc::new(AlwaysResolvesServerRawPublicKeys::new(Arc::clone(own))));
        (caller.resumption, worker.send_tls13_tickets) = (Resumption::disabled(), 0);
        Ok(Token { as_caller: Arc::new(caller), as_worker: Arc::new(worker) })
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Token").finish_non_exhaustive()
    }
}

fn key_of(secret: &str) -> Result<Arc<CertifiedKey>, Error> {
    let mut seed = [0; 32];
    pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA256, ROUNDS, SALT, secret.as_bytes(), &mut seed);
    let private = sign::any_eddsa_type(&[PKCS8_START, &seed].concat().into())?;
    let public = private.public_key().expect("an Ed25519 key has one").to_vec();
    Ok(Arc::new(CertifiedKey::new(vec![public.into()], private)))
}

#[derive(Debug)]
struct OnlyKey {
    key: CertificateDer<'static>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl OnlyKey {
    fn check(&self, shown: &CertificateDer) -> Result<(), Error> {
        (*shown == self.key).then_some(()).ok_or(CertificateError::UnknownIssuer.into())
    }
}

/// The methods that the verifiers of the two ends have in common.
macro_rules! verifies_signatures {
    () => {
        fn verify_tls12_signature(
            &self,
            _: &[u8],
            _: &CertificateDer,
            _: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            Err(PeerIncompatible::Tls12NotOfferedOrEnabled.into())
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            _: &CertificateDer,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            let key = SubjectPublicKeyInfoDer::from(self.key.as_ref());
            verify_tls13_signature_with_raw_key(message, &key, signature, &self.algorithms)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            vec![SignatureScheme::ED25519]
        }

        fn requires_raw_public_keys(&self) -> bool {
            true
        }
    };
}

impl ServerCertVerifier for OnlyKey {
    verifies_signatures!();

    fn verify_server_cert(
        &self,
        shown: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.check(shown).map(|()| ServerCertVerified::assertion())
    }
}

impl ClientCertVerifier for OnlyKey {
    verifies_signatures!();

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        shown: &CertificateDer,
        _: &[CertificateDer],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.check(shown).map(|()| ClientCertVerified::assertion())
    }
}

#[cfg(test)]
mod tests {
    use tokio_rustls::{TlsAcceptor, TlsConnector};

    use super::*;

    /// Whether the caller, and whether the worker, completes a handshake.
    async fn handshake(caller: &Token, worker: &Token) -> (bool, bool) {
        let (near, far) = tokio::io::duplex(1 << 16);
        let name = ServerName::try_from("worker").unwrap();
        let calling = TlsConnector::from(Arc::clone(&caller.as_caller)).connect(name, near);
        let serving = TlsAcceptor::from(Arc::clone(&worker.as_worker)).accept(far);
        let (called, served) = futures::join!(calling, serving);
        (called.is_ok(), served.is_ok())
    }

    #[test]
    fn each_end_must_have_the_private_key() {
        let [right, wrong] =
            ["the token of this test", "another token"].map(|it| key_of(it).unwrap());
        let borrowed = Arc::new(CertifiedKey::new(right.cert.clone(), Arc::clone(&wrong.key)));
        let member = Token::showing(&right, &right).unwrap();
        futures::executor::block_on(async {
            assert_eq!(handshake(&member, &member).await, (true, true));
            // These know the public key, and would take a member for their peer.
            for outsider in [wrong, borrowed].map(|own| Token::showing(&own, &right).unwrap()) {
                assert!(!handshake(&outsider, &member).await.1);
                assert!(!handshake(&member, &outsider).await.0);
            }
        });
    }
}
