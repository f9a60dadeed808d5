//! Object stores, opened when a URL first names them.

use std::sync::Arc;

use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::execution::object_store::{DefaultObjectStoreRegistry, ObjectStoreRegistry};
use object_store::ObjectStore;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key};
use parking_lot::Mutex;
use url::{Position, Url};

use crate::tables::web;

#[derive(Debug, Default)]
pub struct Stores(Mutex<DefaultObjectStoreRegistry>);

impl ObjectStoreRegistry for Stores {
    fn register_store(
        &self,
        url: &Url,
        store: Arc<dyn ObjectStore>,
    ) -> Option<Arc<dyn ObjectStore>> {
        self.0.lock().register_store(url, store)
    }

    fn get_store(&self, url: &Url) -> Result<Arc<dyn ObjectStore>> {
        let opened = self.0.lock();
        opened.get_store(url).or_else(|_| {
            let store = open(url)?;
            opened.register_store(url, Arc::clone(&store));
            Ok(store)
        })
    }
}

fn open(url: &Url) -> Result<Arc<dyn ObjectStore>> {
    let root = &url[..Position::BeforePath];
    Ok(match url.scheme() {
        "s3" | "s3a" => Arc::new(complete(AmazonS3Builder::from_env()).with_url(root).build()?),
        "http" | "https" => Arc::new(web::store(root)?),
        scheme => return plan_err!("cannot reach {scheme}://, only s3://, https:// and http://"),
    })
}

/// Given no credentials, `object_store` would ask EC2's metadata address for some, and on any other
/// machine wait long for an answer. Unsigned requests read a public bucket, or are refused at once.
fn complete(mut s3: AmazonS3Builder) -> AmazonS3Builder {
    let endpoint = s3.get_config_value(&Key::S3Endpoint).or(s3.get_config_value(&Key::Endpoint));
    if endpoint.is_some_and(|endpoint| endpoint.starts_with("http://")) {
        s3 = s3.with_allow_http(true);
    }
    let has = |keys: &[Key]| keys.iter().all(|key| s3.get_config_value(key).is_some());
    let has_credentials = has(&[Key::AccessKeyId])
        || has(&[Key::SecretAccessKey])
        || has(&[Key::WebIdentityTokenFile, Key::RoleArn])
        || has(&[Key::ContainerCredentialsRelativeUri])
        || has(&[Key::ContainerCredentialsFullUri, Key::ContainerAuthorizationTokenFile])
        || has(&[Key::MetadataEndpoint]);
    if has_credentials { s3 } else { s3.with_skip_signature(true) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn requests_are_signed_only_if_a_source_of_credentials_is_named() {
        let is_signed = |keys: &[Key]| {
            let s3 = keys.iter().fold(AmazonS3Builder::new(), |s3, key| s3.with_config(*key, "x"));
            complete(s3).get_config_value(&Key::SkipSignature).unwrap() == "false"
        };
        assert!(!is_signed(&[]) && !is_signed(&[Key::Region, Key::Endpoint]));
        assert!(!is_signed(&[Key::RoleArn]) && !is_signed(&[Key::ContainerCredentialsFullUri]));
        assert!(is_signed(&[Key::AccessKeyId, Key::SecretAccessKey]));
        assert!(is_signed(&[Key::WebIdentityTokenFile, Key::RoleArn]));
        assert!(is_signed(&[Key::MetadataEndpoint]));
    }
}
