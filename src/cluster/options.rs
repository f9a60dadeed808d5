//! The `cluster.` options, and how a query's options reach a worker.

use std::any::Any;
use std::time::Duration;

use datafusion::common::config::{ConfigEntry, ConfigExtension, ConfigOptions, ExtensionOptions};
use datafusion::common::{config_datafusion_err, config_err};
use datafusion::error::Result;
use datafusion::prelude::SessionContext;
use tonic::codegen::http::{HeaderMap, HeaderValue};

use crate::planner::{GpuOptions, show_size};

const HEADER: &str = "sortie-options";

/// Which of the queries that can be cut into stages run on the workers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Spread {
    /// A query runs on the workers if the cost model expects it to be faster there.
    Auto,
    Always,
}

impl Spread {
    fn name(self) -> &'static str {
        match self {
            Spread::Auto => "auto",
            Spread::Always => "always",
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct ClusterOptions {
    pub spread: Spread,
    pub link_gbits: f64,
    pub task_bytes: usize,
    pub merge_rows: usize,
    pub timeout: Duration,
    pub compression: &'static str,
}

impl Default for ClusterOptions {
    fn default() -> ClusterOptions {
        ClusterOptions {
            spread: Spread::Auto,
            link_gbits: 10.0,
            task_bytes: 64 << 20,
            merge_rows: 250_000,
            timeout: Duration::from_secs(10),
            compression: "none",
        }
    }
}

impl ClusterOptions {
    pub fn of(options: &ConfigOptions) -> ClusterOptions {
        options.extensions.get().copied().unwrap_or_default()
    }
}

impl ConfigExtension for ClusterOptions {
    const PREFIX: &'static str = "cluster";
}

impl ExtensionOptions for ClusterOptions {
    fn cloned(&self) -> Box<dyn ExtensionOptions> {
        Box::new(*self)
    }

    fn as_any(&self) -> &dyn Any {
        self
    }

    fn as_any_mut(&mut self) -> &mut dyn Any {
        self
    }

    fn set(&mut self, key: &str, value: &str) -> Result<()> {
        let needs = |what| config_datafusion_err!("cluster.{key} must be {what}, not '{value}'");
        match key {
            "spread" => {
                let mut all = [Spread::Auto, Spread::Always].into_iter();
                let named = all.find(|spread| value.eq_ignore_ascii_case(spread.name()));
                self.spread = named.ok_or_else(|| needs("auto or always"))?;
            }
            "link_gbits" => {
                let rate = value.parse().ok().filter(|rate: &f64| rate.is_normal() && *rate > 0.0);
                self.link_gbits = rate.ok_or_else(|| needs("a number of Gbit/s above 0"))?;
            }
            "task_bytes" => {
                let bytes = SessionContext::parse_capacity_limit(key, value).ok();
                let bytes = bytes.filter(|bytes| *bytes > 0);
                self.task_bytes = bytes.ok_or_else(|| needs("a size such as '1K' or '64M'"))?;
            }
            "merge_rows" => {
                self.merge_rows = value.parse().map_err(|_| needs("a whole number of rows"))?;
            }
            "timeout" => {
                let seconds = value.parse::<u32>().ok().filter(|seconds| *seconds > 0);
                let seconds = seconds.ok_or_else(|| needs("a whole number of seconds above 0"))?;
                self.timeout = Duration::from_secs(seconds.into());
            }
            "compression" => {
                let mut names = ["none", "lz4", "zstd"].into_iter();
                let name = names.find(|name| value.eq_ignore_ascii_case(name));
                self.compression = name.ok_or_else(|| needs("none, lz4 or zstd"))?;
            }
            _ => {
                return config_err!(
                    "there is no option cluster.{key}; there are spread, link_gbits, task_bytes, \
                     merge_rows, timeout and compression"
                );
            }
        }
        Ok(())
    }

    fn entries(&self) -> Vec<ConfigEntry> {
        let entry = |key, value, description| ConfigEntry {
            key: format!("cluster.{key}"),
            value: Some(value),
            description,
        };
        vec![
            entry("spread", self.spread.name().into(), "Use the workers: auto or always"),
            entry("link_gbits", self.link_gbits.to_string(), "Gbit/s of each machine's link"),
            entry("task_bytes", show_size(Some(self.task_bytes)), "File bytes worth a worker"),
            entry("merge_rows", self.merge_rows.to_string(), "Larger sorts go by range"),
            entry("timeout", self.timeout.as_secs().to_string(), "Seconds a worker may be silent"),
            entry("compression", self.compression.into(), "On the network: none, lz4 or zstd"),
        ]
    }
}

/// Adds those of `options` that are not at their defaults.
pub fn pack(options: &ConfigOptions, headers: &mut HeaderMap) -> Result<()> {
    let mut defaults = ConfigOptions::new();
    defaults.extensions.insert(GpuOptions::default());
    defaults.extensions.insert(ClusterOptions::default());
    let defaults = defaults.entries();
    let is_changed = |entry: &ConfigEntry| {
        defaults.iter().any(|default| default.key == entry.key && default.value != entry.value)
    };
    let changed = options.entries().into_iter().filter(is_changed);
    let pairs: Vec<_> = changed.filter_map(|entry| Some((entry.key, entry.value?))).collect();
    let json = serde_json::to_vec(&pairs).expect("strings have a JSON form");
    let value = HeaderValue::from_bytes(&json);
    headers.insert(HEADER, value.map_err(|_| config_datafusion_err!("an option cannot be sent"))?);
    Ok(())
}

/// A worker's `own` options, changed as the query asks, except for what describes its machine.
pub fn unpack(own: &ConfigOptions, headers: &HeaderMap) -> Result<ConfigOptions> {
    let json = headers.get(HEADER).map_or(&b"[]"[..], HeaderValue::as_bytes);
    let pairs: Vec<(String, String)> = serde_json::from_slice(json)
        .map_err(|error| config_datafusion_err!("the query's options are damaged: {error}"))?;
    let mut options = own.clone();
    pairs.iter().try_for_each(|(key, value)| options.set(key, value))?;
    if let Some(own) = own.extensions.get::<GpuOptions>()
        && let Some(asked) = options.extensions.get_mut::<GpuOptions>()
    {
        let least = |a: Option<usize>, b: Option<usize>| a.into_iter().chain(b).min();
        asked.memory_limit = least(asked.memory_limit, own.memory_limit);
        asked.pinned_limit = least(asked.pinned_limit, own.pinned_limit);
        asked.devices = own.devices.clone().or(asked.devices.take());
        asked.profile.clone_from(&own.profile);
    }
    Ok(options)
}
