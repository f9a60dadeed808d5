use std::time::Instant;

use bytes::Bytes;
use parquet::arrow::arrow_reader::ArrowReaderMetadata;

use super::files::File;
use super::{Uploaded, decode, read_back};
use crate::testing;

/// Decodes each column of each file as one batch, checks it, and prints the median of five times.
#[test]
#[ignore = "needs a GPU, and a folder of files in PARQUET_SHAPES: see benches/kernels/shapes.py"]
fn large_files_are_timed() {
    let stream = testing::stream();
    let folder = std::fs::read_dir(std::env::var("PARQUET_SHAPES").unwrap()).unwrap();
    let mut paths: Vec<_> = folder.map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    for path in paths {
        let bytes = Bytes::from(std::fs::read(&path).unwrap());
        let file =
            File { footer: ArrowReaderMetadata::load(&bytes, Default::default()).unwrap(), bytes };
        print!("| {} |", path.file_stem().unwrap().display());
        for (column, theirs) in file.read().unwrap().iter().enumerate() {
            let row_groups = 0..file.footer.metadata().num_row_groups();
            let uploaded =
                row_groups.map(|row_group| Uploaded::new(&stream, &file, row_group, column));
            let uploaded: Vec<_> = uploaded.map(Result::unwrap).collect();
            let chunks: Vec<_> = uploaded.iter().map(|uploaded| vec![uploaded.chunk()]).collect();
            let run = || decode(&stream, &chunks).unwrap().unwrap();
            assert!(read_back(&stream, &run())[0].to_data() == theirs.to_data(), "column {column}");

            let mut times = [(); 5].map(|()| {
                let start = Instant::now();
                run();
                start.elapsed()
            });
            times.sort();
            let megabytes = uploaded.iter().map(|chunk| chunk.0.len()).sum::<usize>() as f64 / 1e6;
            print!(" {:.2} ms, {megabytes:.0} MB |", times[2].as_secs_f64() * 1e3);
        }
        println!();
    }
}
