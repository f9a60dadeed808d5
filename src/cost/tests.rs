//! Tests the kernel formulas against a simulation of every block, and the fit against known units.

use std::sync::Arc;

use rand::prelude::*;

use super::kernels::Kernel;
use super::*;

/// Gives each block to the multiprocessor with the fewest, and advances to the next that ends.
fn simulate(device: &Device, kernels: &[Kernel]) -> f64 {
    let mut waiting =
        kernels.iter().flat_map(|kernel| (0..kernel.blocks).map(move |_| kernel)).peekable();
    let mut running = vec![Vec::<(&Kernel, f64)>::new(); device.multiprocessors as usize];
    let has_room = |blocks: &[(&Kernel, f64)], next: &Kernel| {
        let sum = |part: fn(&Room) -> u32| {
            let taken = blocks.iter().map(|(kernel, _)| part(&kernel.block)).sum::<u32>();
            taken + part(&next.block) <= part(&device.room)
        };
        sum(|r| r.blocks) && sum(|r| r.threads) && sum(|r| r.registers) && sum(|r| r.shared_bytes)
    };
    let slowness = |blocks: &[(&Kernel, f64)]| {
        blocks.iter().map(|(kernel, _)| kernel.busy / kernel.latency).sum::<f64>().max(1.0)
    };
    let mut clock = 0.0;
    loop {
        while let Some(next) = waiting.peek()
            && let Some(emptiest) =
                running.iter_mut().filter(|blocks| has_room(blocks, next)).min_by_key(|b| b.len())
        {
            emptiest.push((next, next.latency));
            waiting.next();
        }
        let ends = running
            .iter()
            .flat_map(|blocks| blocks.iter().map(|(_, left)| left * slowness(blocks)));
        let Some(step) = ends.reduce(f64::min) else { return clock };
        clock += step;
        for blocks in &mut running {
            let progress = step / slowness(blocks);
            blocks.iter_mut().for_each(|(_, left)| *left -= progress);
            blocks.retain(|(_, left)| *left > 1e-9);
        }
    }
}

fn random_kernel(random: &mut StdRng) -> Kernel {
    let threads = 64 << random.random_range(0..5);
    let block =
        Room::of_block(threads, random.random_range(16..64), random.random_range(0..60_000));
    let (blocks, latency) = (random.random_range(1..60), random.random_range(0.5..2.0));
    Kernel { blocks, block, latency, busy: latency * random.random_range(0.0..0.6), bytes: 0.0 }
}

fn small_device() -> Device {
    Device { multiprocessors: 6, ..Profile::default().device }
}

#[test]
fn equal_kernels_take_as_long_as_in_a_simulation() {
    let (device, mut random) = (small_device(), StdRng::seed_from_u64(1));
    for streams in (1..=16).cycle().take(64) {
        let kernels = vec![random_kernel(&mut random); streams];
        assert!(
            (device.together(&kernels) - simulate(&device, &kernels)).abs() < 1e-6,
            "{kernels:?}"
        );
        assert!((device.alone(&kernels[0]) - simulate(&device, &kernels[..1])).abs() < 1e-6);
    }
}

#[test]
fn mixed_kernels_take_about_as_long_as_in_a_simulation() {
    let (device, mut random) = (small_device(), StdRng::seed_from_u64(2));
    let error = |streams| {
        let kernels: Vec<_> = (0..streams).map(|_| random_kernel(&mut random)).collect();
        (device.together(&kernels) / simulate(&device, &kernels) - 1.0).abs()
    };
    let mut errors: Vec<_> = (2..=16).cycle().take(60).map(error).collect();
    errors.sort_by(f64::total_cmp);
    assert!(errors[30] < 0.05 && errors[54] < 0.15, "{errors:?}");
}

#[test]
fn kernels_share_the_memory_bandwidth() {
    let device = small_device();
    let kernel = Kernel {
        bytes: 100.0 * device.bandwidth,
        blocks: 1,
        ..random_kernel(&mut StdRng::seed_from_u64(3))
    };
    assert_eq!((device.alone(&kernel), device.together(&[kernel; 3])), (100.0, 300.0));
}

fn machine(profile: Profile) -> Machine {
    let profile = Arc::new(profile);
    Machine { profile, cores: 16.0, has_context: false, free_pinned_bytes: 0.0, neighbours: 0.0 }
}

fn sort(rows: f64, columns: f64) -> Workload {
    let width = Width { columns, strings: 0.0, texts: 0.0, bytes: 8.0 * columns };
    let keys = Keys { count: 1.0, texts: 0.0, bits: 32.0 };
    let step = Step { kind: Kind::Sort, keys, input: width, output: width, kept: 1.0 };
    Workload { sources: 16.0, partitions: 16.0, ..Workload::of(vec![step], rows) }
}

#[test]
fn the_break_even_is_where_the_choice_turns() {
    let cold = machine(Profile::default());
    let rows = [cold.warm(), cold].map(|machine| {
        let rows = machine.break_even(&sort(0.0, 2.0), 1e9).unwrap().rows;
        let wins = |rows| machine.estimate(&sort(rows, 2.0)).favours_gpu();
        assert!(wins(rows) && wins(4.0 * rows) && !wins(rows / 2.0), "{rows}");
        assert!(machine.break_even(&sort(0.0, 2.0), rows / 4.0).is_none());
        rows
    });
    assert!(rows[1] > 30.0 * rows[0], "a context is dear: {rows:?}");
}

#[test]
fn a_fit_predicts_other_sizes_of_the_machine_that_gave_its_samples() {
    let mut errors: Vec<_> = (1..=4).flat_map(errors_of_a_fit).collect();
    errors.sort_by(f64::total_cmp);
    assert!(errors[errors.len() / 2] < 0.05 && errors[errors.len() - 1] < 0.25, "{errors:?}");
}

/// The relative errors of a fit, for a machine whose units are 1.5 to 4 times the defaults.
fn errors_of_a_fit(seed: u64) -> Vec<f64> {
    let (mut truth, mut random) = (Profile::default(), StdRng::seed_from_u64(seed));
    truth.units.each().into_iter().for_each(|unit| *unit *= random.random_range(1.5..4.0));
    let (truth, assumed) = (machine(truth).warm(), machine(Profile::default()).warm());
    let samples_at = |sizes: &[f64]| -> Vec<_> {
        let workloads = sizes.iter().flat_map(|rows| [sort(*rows, 1.0), sort(*rows, 6.0)]);
        let both = workloads.flat_map(|workload| {
            let (pace, seconds) = (assumed.pace(&workload), truth.on_cpu(&workload));
            let stages = truth.stages(&workload, &pace);
            [
                Sample::Gpu { workload: workload.clone(), pace, stages },
                Sample::Cpu { workload, seconds },
            ]
        });
        both.collect()
    };
    let fitted = machine(fit(&assumed, &samples_at(&[2e3, 2e4, 2e5, 2e6, 2e7]))).warm();
    samples_at(&[5e3, 7e5, 1e8]).iter().map(|sample| (sample.ratio(&fitted) - 1.0).abs()).collect()
}

#[test]
fn results_are_narrowed_only_where_the_cores_outrun_the_link() {
    let many = machine(Profile::default()).warm();
    let (large, few) = (sort(6e7, 2.0), Machine { cores: 4.0, ..many.clone() });
    assert!(many.room_to_narrow(&large).is_some() && few.room_to_narrow(&large).is_none());
    let shrinking_to = |narrow: [f64; 2]| {
        many.columns_to_narrow(&large, &narrow.map(|narrow| Narrowable { wide: 8.0, narrow })).0
    };
    assert_eq!(
        (shrinking_to([4.0, 4.0]), shrinking_to([1.0, 4.0])),
        (1, 1),
        "the host's memory is the limit"
    );
    assert_eq!(many.room_to_narrow(&sort(1e4, 2.0)), None);
    assert_eq!(many.room_to_narrow(&Workload { ends_on_device: true, ..large }), None);
}

#[test]
fn only_a_large_sort_with_a_large_result_is_pipelined() {
    let machine = machine(Profile::default()).warm();
    let ranges = |rows, kept| {
        let keys = Keys { count: 3.0, texts: 0.0, bits: 96.0 };
        let step = Step { keys, kept, ..sort(rows, 4.0).steps[0] };
        let workload = Workload { steps: vec![step], starts_on_device: true, ..sort(rows, 4.0) };
        machine.pipelining(&workload).ranges
    };
    assert_eq!((ranges(6e7, 1.0), ranges(6e7, 0.01), ranges(1e5, 1.0)), (4, 1, 1));
}

#[test]
fn a_total_does_not_pay_for_a_context_where_a_running_sum_does() {
    let window = |are_totals| {
        let kind =
            Kind::Window { partitioned: false, rankings: 0.0, scans: 1.0, trees: 0.0, are_totals };
        let step = Step { kind, keys: Keys::default(), ..sort(0.0, 4.0).steps[0] };
        machine(Profile::default()).estimate(&Workload { steps: vec![step], ..sort(1e7, 4.0) })
    };
    assert!(window(false).favours_gpu() && !window(true).favours_gpu());
}

#[test]
fn the_gpu_decodes_long_values_even_if_they_are_few() {
    let (machine, bytes) = (machine(Profile::default()).warm(), 4.8e8);
    let uuids = Reading {
        values: 2e7,
        upload_bytes: 0.8 * bytes,
        uncompressed_bytes: bytes,
        ..Reading::default()
    };
    assert!(2.0 * machine.scan_on_gpu(&uuids) < machine.scan_on_cpu(&uuids));
}

#[test]
fn cached_columns_spare_the_gpu_their_upload() {
    let (machine, bytes) = (machine(Profile::default()).warm(), 4.8e8);
    let file = Reading {
        values: 6e7,
        upload_bytes: bytes,
        uncompressed_bytes: bytes,
        ..Reading::default()
    };
    let cached = file.cached(Some(bytes));
    assert!(3.0 * machine.scan_on_gpu(&cached) < machine.scan_on_gpu(&file));
    assert_eq!(machine.scan_on_cpu(&cached), machine.scan_on_cpu(&file));
}
