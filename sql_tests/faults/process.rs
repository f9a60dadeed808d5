//! A process that has limits, forks, or uses CUDA itself.

use datafusion::arrow::array::RecordBatch;
use sortie::compute::{Gpu, SortKey};

use crate::support::emulator::{self, alone, isolated};
use crate::support::ledger::{ledger_table, scattered};
use crate::support::messages;

fn sorted(gpu: &Gpu) -> RecordBatch {
    let keys = [SortKey::new(1, Default::default())];
    gpu.sort(&ledger_table(3000, 40, scattered), &keys, None).unwrap()
}

#[test]
fn the_default_limits_follow_what_the_process_may_use() {
    let test = "faults::process::the_default_limits_follow_what_the_process_may_use";
    isolated(test, &[("EMULATED_INTEGRATED", "1")], async {
        let limit = libc::rlimit { rlim_cur: 1 << 30, rlim_max: 1 << 30 };
        assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_DATA, &limit) }, 0);
        messages::record();
        Gpu::open(0).unwrap();
        assert_eq!(messages::count("limits are 512.0 MiB on it and 256.0 MiB pinned"), 1);
    });
}

#[test]
fn a_thread_keeps_its_own_context() {
    isolated("faults::process::a_thread_keeps_its_own_context", &[("EMULATED_GPUS", "2")], async {
        emulator::use_context_of(1);
        let own = emulator::current_context();
        let gpu = Gpu::open(0).unwrap();
        assert_eq!(emulator::current_context(), own);
        drop(sorted(&gpu));
        assert_eq!(emulator::current_context(), own);

        let without = std::thread::spawn(move || (sorted(&gpu), emulator::current_context()));
        assert_eq!(without.join().unwrap().1, 0);
    });
}

/// The flags that the kernel lists for the mapping that holds `address`.
fn flags_at(address: usize) -> String {
    let maps = std::fs::read_to_string("/proc/self/smaps").unwrap();
    let holds = |line: &str| {
        let (start, end) = line.split(' ').next()?.split_once('-')?;
        let [start, end] = [start, end].map(|hex| usize::from_str_radix(hex, 16).ok());
        Some((start?..end?).contains(&address))
    };
    let mut lines = maps.lines().skip_while(|line| holds(line) != Some(true));
    lines.find(|line| line.starts_with("VmFlags:")).unwrap().to_string()
}

#[test]
fn a_child_has_the_results_but_shares_no_pinned_page() {
    alone("faults::process::a_child_has_the_results_but_shares_no_pinned_page", async {
        let gpu = Gpu::open(0).unwrap();
        let result = sorted(&gpu);
        let ids = result.column(0).to_data().buffers()[0].clone();
        let (flags, expected) = (flags_at(ids.as_ptr().addr()), ids.to_vec());
        assert!(flags.contains(" wf") || flags.contains(" dc"), "it is inherited: {flags}");

        let (child, mut status) = (unsafe { libc::fork() }, -1);
        if child == 0 {
            unsafe { libc::_exit(i32::from(ids.as_slice() != expected)) };
        }
        assert_eq!((unsafe { libc::waitpid(child, &mut status, 0) }, status), (child, 0));
        assert!(ids.as_slice() == expected && sorted(&gpu) == result);
    });
}
