use std::hint::black_box;

use zerocopy::IntoBytes;

use super::abi;
use super::{Form, Program, Type};
use crate::device::launch::{Grid, count, launch};
use crate::device::{Buffer, Stream};
use crate::error::Result;

/// A program on the device.
pub struct Loaded<'a> {
    pub program: &'a Program,
    /// Its constants, and then its code.
    bytes: Buffer<u8>,
}

/// A column that a program reads or writes.
pub struct Cells<'a> {
    pub values: &'a Buffer<u8>,
    pub validity: Option<&'a Buffer<u32>>,
    pub heap: Option<&'a Buffer<u8>>,
}

impl Cells<'_> {
    fn raw(&self, stream: &Stream, Type { form, width }: Type, rows: usize) -> abi::Input {
        let bitmap_bytes = rows.div_ceil(32) * 4;
        assert!(self.values.len() >= if form == Form::Bit { bitmap_bytes } else { rows * width });
        assert!(self.validity.iter().all(|bits| bits.bytes() >= bitmap_bytes));
        let (validity, heap) =
            (stream.address_or_null(self.validity), stream.address_or_null(self.heap));
        abi::Input { values: stream.address(self.values), validity, heap }
    }
}

impl Stream {
    /// Waits for the stream.
    pub fn load_program<'a>(&self, program: &'a Program) -> Result<Loaded<'a>> {
        let bytes = self.write([&program.constants, program.code.as_bytes()].concat())?;
        Ok(Loaded { program, bytes })
    }

    /// Fills `out` from `inputs`, which are the program's columns. Sets the first of `doubt` if the
    /// result of some row is not sure to be the host's.
    pub fn evaluate(
        &self,
        Loaded { program, bytes }: &Loaded,
        inputs: &[Cells],
        rows: usize,
        out: &Cells,
        doubt: &Buffer<u32>,
    ) -> Result<()> {
        assert!(inputs.len() == program.columns.len() && !doubt.is_empty());
        let constants = self.address(bytes);
        let mut raw = abi::Program {
            code: constants + program.constants.len() as u64,
            length: program.code.len() as u64,
            constants,
            // Its sign is set on x86, and clear on Arm.
            new_nan: black_box(0.0_f64) / black_box(0.0),
            inputs: Default::default(),
        };
        for (slot, (input, (_, stored))) in inputs.iter().zip(&program.columns).enumerate() {
            raw.inputs[slot] = input.raw(self, *stored, rows);
        }
        let result = abi::Type { form: program.result.form, width: count(program.result.width) };
        let (abi::Input { values, validity, .. }, doubt) =
            (out.raw(self, program.result, rows), self.address(doubt));
        let grid = Grid::threads(rows);
        // SAFETY: every column has `rows` values, and the program was assembled within the limits.
        unsafe {
            launch!(self, abi::evaluate, grid, raw, count(rows), result, values, validity, doubt)
        }
    }
}
