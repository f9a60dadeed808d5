//! The cost of an upload. Each source (input partition) fills a slab, a pinned staging buffer,
//! while its previous one crosses the link.

use super::overlap::{fastest, jostled};
use super::{Kind, Machine, Profile, Workload};

impl Machine {
    pub fn slab_bytes(&self, workload: &Workload) -> f64 {
        fastest(self.chunk_sizes(&self.profile.link.up), |bytes| self.upload(workload, *bytes))
    }

    /// All sources move in step, so one round of slabs is one chunk of a pipeline.
    pub(super) fn upload(&self, workload: &Workload, slab_bytes: f64) -> f64 {
        let Profile { link, host, units, .. } = &*self.profile;
        let start = units.job * workload.steps.len() as f64 + units.source * workload.sources;
        if workload.starts_on_device {
            return start;
        }
        let (sources, width) = (workload.busy_sources(), workload.steps[0].input);
        let (sent, sieving) = self.sieve(workload);
        let rounds = (sent * width.bytes / sources / slab_bytes).ceil().max(1.0);
        let rows = sent / sources / rounds;
        let bytes = rows * width.bytes;

        let one_slab = units.slab
            + bytes / host.copy_bandwidth
            + rows * (width.strings * units.staged_view + width.texts * units.staged_string)
            + (rows / workload.batch_rows).max(1.0) * width.columns * units.staged_array;
        let by_cores = one_slab * (sources / self.cores).max(1.0);
        let by_memory = sources * bytes * (1.0 / host.total_copy_bandwidth + units.staged_byte);
        let copy = sources * (link.up.among(bytes, &link.down, self.neighbours) + units.submission);
        let stage = jostled(&[by_cores, by_memory]);
        start + sieving + stage + (rounds - 1.0) * jostled(&[stage, copy]) + copy
    }

    /// Returns the rows that are uploaded, and the time to filter out the rest. A top-k uploads
    /// only rows that beat its k-th so far, which is a few times k whenever the rows seen have
    /// doubled.
    fn sieve(&self, workload: &Workload) -> (f64, f64) {
        let Kind::TopK(limit) = workload.steps[0].kind else { return (workload.rows, 0.0) };
        let unsieved = workload.busy_sources() * (2.0 * limit).max(workload.batch_rows);
        let sent =
            workload.rows.min(unsieved + 2.0 * limit * (workload.rows / unsieved).log2().max(0.0));
        let threads = workload.busy_sources().min(self.cores);
        let doublings = (workload.rows / (2.0 * limit).max(workload.batch_rows)).log2();
        let sheds = doublings.min(sent / (2.0 * limit)).floor().max(0.0);
        let shedding = sheds * self.compact_top_k(&workload.steps[0], sent / sheds.max(1.0));
        (sent, shedding + workload.rows * self.profile.units.stock_sifted_row / threads)
    }
}
