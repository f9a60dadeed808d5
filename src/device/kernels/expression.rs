//! The kernels that evaluate expressions: `expression.cu`, `texts.cu` and `wide.cu`.

use std::hint::black_box;
use std::ops::Range;

use super::abi::{self, Arithmetic, Form, Instruction, TextBuilder, Type};
use crate::device::launch::{Grid, count, launch};
use crate::device::{Buffer, Stream};
use crate::error::Result;

/// A column that a program reads or writes.
#[derive(Clone)]
pub struct Cells {
    pub stored: Type,
    pub values: Buffer<u8>,
    pub validity: Option<Buffer<u32>>,
    pub heap: Option<Buffer<u8>>,
    /// A bitmap of the rows that are in doubt.
    pub doubts: Option<Buffer<u32>>,
}

impl Type {
    /// The size of `rows` values, apart from any heap.
    pub fn bytes_of(self, rows: usize) -> usize {
        if self.form == Form::Bit { rows.div_ceil(32) * 4 } else { rows * self.width as usize }
    }
}

impl Cells {
    fn raw(&self, stream: &Stream, rows: usize) -> abi::Input {
        assert!(self.values.len() >= self.stored.bytes_of(rows));
        assert!(self.validity.iter().chain(&self.doubts).all(|bits| 32 * bits.len() >= rows));
        abi::Input {
            values: stream.address(&self.values),
            validity: stream.address_or_null(self.validity.as_ref()),
            heap: stream.address_or_null(self.heap.as_ref()),
            doubts: stream.address_or_null(self.doubts.as_ref()),
        }
    }
}

/// One kernel's share of an expression, and the columns that it works on.
pub struct Invocation<'a> {
    /// The constants and instructions, from [`Stream::write_async`].
    pub image: &'a Buffer<u8>,
    /// The place of this kernel's instructions in `image`.
    pub code: Range<usize>,
    pub inputs: &'a [Cells],
    pub rows: usize,
    pub out: &'a Cells,
    /// A flag that is set if any row of `out` is in doubt.
    pub needs_host: Option<&'a Buffer<u32>>,
}

impl Invocation<'_> {
    fn raw(&self, stream: &Stream) -> (abi::Program, u32, abi::Results) {
        let mut program = abi::Program {
            code: stream.address(&self.image.slice(self.code.clone())),
            length: (self.code.len() / size_of::<Instruction>()) as u64,
            constants: stream.address(self.image),
            // The device makes the host's kind of NaN, whose sign is set on x86 and clear on Arm.
            new_nan: black_box(0.0_f64) / black_box(0.0),
            inputs: Default::default(),
        };
        for (slot, input) in self.inputs.iter().enumerate() {
            program.inputs[slot] = input.raw(stream, self.rows);
        }
        let abi::Input { values, validity, doubts, .. } = self.out.raw(stream, self.rows);
        let needs_host = stream.address_or_null(self.needs_host);
        (program, count(self.rows), abi::Results { values, validity, doubts, needs_host })
    }
}

impl Stream {
    /// Interprets a program, which `has_functions` if it computes with dates or strings.
    pub fn evaluate(&self, call: &Invocation, has_functions: bool) -> Result<()> {
        let kernel = if has_functions { abi::evaluate_functions } else { abi::evaluate };
        let ((program, rows, out), stored) = (call.raw(self), call.out.stored);
        assert!(stored.form != Form::View);
        // SAFETY: every column has `rows` values, and the program was assembled within the limits.
        unsafe { launch!(self, kernel, Grid::threads(call.rows), program, rows, stored, out) }
    }

    pub fn evaluate_wide(&self, call: &Invocation, operation: Arithmetic) -> Result<()> {
        let ((program, rows, out), grid) = (call.raw(self), Grid::threads(call.rows));
        assert!(call.out.stored.form == Form::Wide && program.length == 2);
        // SAFETY: every column has `rows` values, and each operand has an instruction.
        unsafe { launch!(self, abi::evaluate_wide, grid, program, operation, rows, out) }
    }

    /// Writes views, and returns their heap. Waits for its size, unless every string `is_inline`.
    pub fn build_texts(
        &self,
        call: &Invocation,
        builder: TextBuilder,
        is_inline: bool,
    ) -> Result<Buffer<u8>> {
        let ((program, rows, out), grid) = (call.raw(self), Grid::threads(call.rows));
        assert!(call.out.stored.form == Form::View);
        let tiles = (!is_inline).then(|| self.zeros::<u64>(grid.blocks + 1)).transpose()?;
        let starts = self.address_or_null(tiles.as_ref());
        // SAFETY: every column has `rows` values, and each block a count.
        unsafe { launch!(self, abi::measure_texts, grid, program, builder, rows, out, starts)? };
        let bytes = tiles.as_ref().map_or(Ok(0), |tiles| self.exclusive_sum(tiles))?;
        let heap = self.alloc(bytes.next_multiple_of(16))?;
        let (views, to) = (out.values, self.address(&heap));
        // SAFETY: the heap has the bytes that were measured from the same operands.
        unsafe {
            launch!(self, abi::write_texts, grid, program, builder, rows, views, starts, to)?
        };
        Ok(heap)
    }
}
