//! The model of concurrent kernels against what concurrent.cu measures.

#[path = "../../src/cost/kernels.rs"]
mod model;

use std::path::Path;
use std::process::Command;

use datafusion::error::Result;
use serde::Deserialize;

use self::model::{Device, Kernel, Room};
use crate::lab::{Lab, print_errors};

/// Blocks; threads, registers and shared bytes; latency and busy time.
type Measured = (u64, [u32; 3], [f64; 2]);

/// A line of the program's output.
#[derive(Deserialize)]
struct Case {
    name: String,
    seconds: f64,
    kernels: Vec<Measured>,
}

#[derive(Deserialize)]
struct Profile {
    device: Device,
}

pub fn run(lab: &Lab, program: &Path) -> Result<()> {
    let Profile { device } =
        serde_json::from_slice(&std::fs::read(&lab.profile)?).map_err(std::io::Error::from)?;
    let output = Command::new(program).output()?;
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));

    println!("| kernels | streams | measured, ms | predicted | error |");
    let mut errors = Vec::new();
    for case in serde_json::Deserializer::from_slice(&output.stdout).into_iter() {
        let Case { name, seconds, kernels } = case.map_err(std::io::Error::from)?;
        let kernel = |(blocks, [threads, registers, shared_bytes], [latency, busy]): Measured| {
            let block = Room::of_block(threads, registers, shared_bytes);
            Kernel { blocks, block, latency, busy, bytes: 0.0 }
        };
        let kernels: Vec<_> = kernels.into_iter().map(kernel).collect();
        let (measured, predicted) = (seconds * 1e3, device.together(&kernels) * 1e3);
        let (streams, error) = (kernels.len(), predicted / measured - 1.0);
        println!(
            "| {name} | {streams} | {measured:.3} | {predicted:.3} | {:+.1}% |",
            100.0 * error
        );
        errors.push(error);
    }
    print_errors(&errors);
    Ok(())
}
