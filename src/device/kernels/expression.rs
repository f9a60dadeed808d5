use std::hint::black_box;

use super::{Form, Program, Type};
use crate::device::buffer::plain;
use crate::device::launch::{Grid, count, launch};
use crate::device::tuning::EXPRESSION_COLUMNS;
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
    fn raw(&self, stream: &Stream, Type { form, width }: Type, rows: usize) -> [u64; 3] {
        let bitmap_bytes = rows.div_ceil(32) * 4;
        assert!(self.values.len() >= if form == Form::Bit { bitmap_bytes } else { rows * width });
        assert!(self.validity.iter().all(|bits| bits.bytes() >= bitmap_bytes));
        let (validity, heap) =
            (stream.address_or_null(self.validity), stream.address_or_null(self.heap));
        [stream.address(self.values), validity, heap]
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
struct RawProgram {
    code: u64,
    length: u64,
    constants: u64,
    new_nan: u64,
    inputs: [[u64; 3]; EXPRESSION_COLUMNS],
}

#[repr(C)]
#[derive(Clone, Copy)]
struct RawType([u32; 2]);

plain!(RawProgram, RawType);

impl Stream {
    /// Waits for the stream.
    pub fn load_program<'a>(&self, program: &'a Program) -> Result<Loaded<'a>> {
        let code = program.code.as_flattened().iter().flat_map(|word| word.to_le_bytes());
        let bytes = self.write(program.constants.iter().copied().chain(code).collect())?;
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
        let mut raw = RawProgram {
            code: constants + program.constants.len() as u64,
            length: program.code.len() as u64,
            constants,
            // Its sign is set on x86, and clear on Arm.
            new_nan: (black_box(0.0_f64) / black_box(0.0)).to_bits(),
            inputs: Default::default(),
        };
        for (slot, (input, (_, stored))) in inputs.iter().zip(&program.columns).enumerate() {
            raw.inputs[slot] = input.raw(self, *stored, rows);
        }
        let result = RawType([program.result.form as u32, count(program.result.width)]);
        let ([values, validity, _], doubt) =
            (out.raw(self, program.result, rows), self.address(doubt));
        let grid = Grid::threads(rows);
        // SAFETY: every column has `rows` values, and the program was assembled within the limits.
        unsafe {
            launch!(self, "evaluate", grid, raw, count(rows), result, values, validity, doubt)
        }
    }
}
