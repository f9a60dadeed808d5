//! The cost of a workload over several devices, each with its own link. Each device uploads and
//! sorts its share, exchanges rows with the others, and then merges and downloads what it has.
//!
//! No profile has measured two devices. So peers are taken to be as far apart as the host is, and
//! all links together to move no more than the host's own copies read and write.

use super::overlap::fastest;
use super::{Kind, Machine, Workload};

/// A device holds its own share until every device has merged what it was sent.
const SWAPPING_COPIES: f64 = 1.75;

impl Machine {
    /// Like [`Self::stages`], on `devices` devices like this one that all have their contexts.
    pub fn stages_on(&self, workload: &Workload, devices: usize) -> [f64; 3] {
        let alone = self.stages(workload, &self.pace(workload));
        if devices == 1 {
            return alone;
        }
        let (link, step, devices) = (&self.profile.link, workload.steps[0], devices as f64);
        let share = Workload {
            sources: (workload.sources / devices).max(1.0),
            ..workload.with_rows(workload.rows / devices)
        };
        let [upload, work, download] = self.stages(&share, &self.pace(&share));
        let work = work + self.pipelining(&share).saved; // Only a single device is pipelined.
        let host_bandwidth = self.profile.host.total_copy_bandwidth;
        let (bytes, (rows_out, width)) = (workload.rows * step.input.bytes, workload.result());
        let leaving = bytes * (devices - 1.0) / devices;

        // Rows that are on the first device already must leave it over its one link.
        let upload = match workload.starts_on_device {
            true => upload + leaving / link.down.bandwidth,
            false => {
                (upload * (devices / workload.busy_sources()).max(1.0)).max(bytes / host_bandwidth)
            }
        };
        let sort = step.as_sort();
        let local_sort = self.work(&Workload { steps: vec![sort], ends_on_device: true, ..share });
        let pivots = devices * step.keys.count * 4.0 * self.profile.units.round_trip;
        let swap = link.up.against(leaving / devices, &link.down, leaving / devices);
        let download = download.max(alone[2].min(rows_out * width.bytes / (2.0 * host_bandwidth)));
        [upload + devices * self.profile.units.job, local_sort + pivots + swap + work, download]
    }

    /// How many of up to `most` devices to use, if the first `open` of them have their contexts,
    /// and each has `room` bytes.
    pub fn devices_for(&self, workload: &Workload, most: usize, open: usize, room: f64) -> usize {
        let time = |devices: &usize| {
            let contexts = devices.saturating_sub(open) as f64 * self.profile.host.context;
            let copies = if *devices > 1 { SWAPPING_COPIES } else { 1.0 };
            let count = *devices as f64;
            let stages = if workload.device_bytes() * copies / count <= room {
                self.stages_on(workload, *devices)
            } else {
                let weight = self.run_weight(workload, room / 2.0);
                let runs = workload.rows * workload.steps[0].row_weight() / weight;
                self.stages_in_runs(
                    workload,
                    weight,
                    &self.slicing(workload, runs, room / 2.0, count),
                    count,
                )
            };
            contexts + stages.iter().sum::<f64>()
        };
        match workload.steps[0].kind {
            Kind::Window { partitioned: false, .. } => 1,
            _ => fastest(1..=most, time),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::{Keys, Step, Width};
    use super::*;

    const ROOM: f64 = 72e9;

    fn h100() -> Machine {
        let (profile, free_pinned_bytes) = (Default::default(), f64::INFINITY);
        Machine { profile, cores: 16.0, has_context: true, free_pinned_bytes, neighbours: 0.0 }
    }

    /// A sort of four columns by three keys, from batches in host memory.
    fn sort_of(rows: f64) -> Workload {
        let width = Width { columns: 4.0, bytes: 36.0, ..Width::default() };
        let keys = Keys { count: 3.0, texts: 0.0, bits: 64.0 };
        let step = Step { kind: Kind::Sort, keys, input: width, output: width, kept: 1.0 };
        Workload { sources: 16.0, ..Workload::of(vec![step], rows) }
    }

    /// With `--nocapture`, it prints the table of docs/large-inputs.md.
    #[test]
    fn more_devices_gain_less_than_their_number() {
        for rows in [6e7, 6e8] {
            let time = |devices| h100().stages_on(&sort_of(rows), devices).iter().sum::<f64>();
            println!("{rows} rows: {:.3?}", [1, 2, 4, 8].map(time));
            for devices in [2, 4, 8] {
                let gain = time(1) / time(devices);
                assert!(0.9 < gain && gain < devices as f64, "{gain} on {devices}");
            }
        }
    }

    #[test]
    fn devices_are_used_where_they_repay_their_contexts() {
        let chosen = |rows, open| h100().devices_for(&sort_of(rows), 8, open, ROOM);
        assert_eq!([chosen(1e4, 8), chosen(6e7, 1)], [1, 1]);
        assert!(chosen(6e8, 8) > 1);
    }
}
