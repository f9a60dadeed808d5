//! The cost of encoding Parquet, on the GPU or the CPU. Writing the files takes as long either way.

use super::{Estimate, Machine, Reading, Width};

const ROW_GROUP_ROWS: f64 = (1 << 20) as f64;

impl Machine {
    /// The estimate for so many `rows`, which a Parquet scan with this `reading` may give.
    pub fn estimate_write(&self, rows: f64, width: Width, reading: Option<Reading>) -> Estimate {
        let (units, bytes) = (&self.profile.units, rows * width.bytes);
        let chunks = (rows / ROW_GROUP_ROWS).ceil().max(1.0) * width.columns;
        let encoding = chunks * units.encoded_chunk + bytes * units.encoded_byte;
        let scan_on_cpu = reading.map_or(0.0, |reading| self.scan_on_cpu(&reading));
        let from_host = self.context() + scan_on_cpu + bytes / self.profile.host.copy_bandwidth;
        let input = reading.map_or(from_host, |reading| from_host.min(self.scan_on_gpu(&reading)));
        let on_cpu = rows * self.stock_encoded_row(width) / self.cores.min(chunks);
        Estimate { rows, gpu: input + encoding, cpu: scan_on_cpu + on_cpu }
    }

    /// The rows of the smallest row group that the device encodes sooner than the host's cores do.
    pub fn fewest_rows_to_encode(&self, width: Width) -> f64 {
        let on_cpu = self.stock_encoded_row(width) / self.cores.min(width.columns);
        width.columns * self.profile.units.encoded_chunk / on_cpu
    }

    fn stock_encoded_row(&self, width: Width) -> f64 {
        let units = &self.profile.units;
        width.columns * units.stock_encoded_value + width.bytes * units.stock_encoded_byte
    }
}
