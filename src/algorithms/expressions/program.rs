//! The kernels that compute one column, and how they are run.

use std::ops::Range;

use crate::columns::Table;
use crate::device::kernels::instructions::{TextBuilder, Type};
use crate::device::kernels::{Arithmetic, Cells, Invocation};
use crate::device::{Buffer, Stream};
use crate::error::Result;

/// Each stage writes a column for later ones to read. The last one writes the result.
pub struct Program {
    pub stages: Vec<Stage>,
}

pub struct Stage {
    pub kernel: Kernel,
    /// The place of the stage's instructions in the image.
    pub code: Range<usize>,
    pub inputs: Vec<Source>,
    pub result: Type,
    /// Whether the stage may give a null though no input holds one.
    pub makes_nulls: bool,
    /// Whether the stage, or one that it reads, may leave a row in doubt.
    pub may_doubt: bool,
}

#[derive(Clone, Copy)]
pub enum Kernel {
    Interpreter { has_functions: bool },
    Texts { builder: TextBuilder, is_inline: bool },
    Wide(Arithmetic),
}

#[derive(Clone, Copy)]
pub enum Source {
    Column(usize, Type),
    Stage(usize),
}

impl Program {
    pub fn may_doubt(&self) -> bool {
        self.stages.last().is_some_and(|stage| stage.may_doubt)
    }

    /// Queues the stages. Sets `needs_host`, which must be there if the program may doubt, if the
    /// result of some row is in doubt. The value beneath a null is zero, false or empty.
    pub fn run(
        &self,
        stream: &Stream,
        image: &Buffer<u8>,
        table: &Table,
        needs_host: Option<&Buffer<u32>>,
    ) -> Result<Cells> {
        // A stage's spans point into its inputs, so all columns stay until the last stage is queued.
        let (mut written, rows) = (Vec::<Cells>::new(), table.rows);
        for stage in &self.stages {
            let read = |source: &Source| match *source {
                Source::Stage(earlier) => written[earlier].clone(),
                Source::Column(index, stored) => {
                    let column = table.columns[index].clone();
                    let (values, validity, heap) = (column.values, column.validity, column.heap);
                    Cells { stored, values, validity, heap, doubts: None }
                }
            };
            let inputs: Vec<_> = stage.inputs.iter().map(read).collect();
            let has_nulls = stage.makes_nulls || inputs.iter().any(|it| it.validity.is_some());
            let is_last = written.len() + 1 == self.stages.len();
            let bitmap = |wanted: bool| wanted.then(|| stream.alloc(rows.div_ceil(32))).transpose();
            let mut out = Cells {
                stored: stage.result,
                values: stream.alloc(stage.result.bytes_of(rows))?,
                validity: bitmap(has_nulls)?,
                heap: None,
                doubts: bitmap(stage.may_doubt && !is_last)?,
            };
            let (code, needs_host) = (stage.code.clone(), needs_host.filter(|_| is_last));
            let call = Invocation { image, code, inputs: &inputs, rows, out: &out, needs_host };
            match stage.kernel {
                Kernel::Interpreter { has_functions } => stream.evaluate(&call, has_functions)?,
                Kernel::Wide(operation) => stream.evaluate_wide(&call, operation)?,
                Kernel::Texts { builder, is_inline } => {
                    out.heap = Some(stream.build_texts(&call, builder, is_inline)?);
                }
            }
            written.push(out);
        }
        Ok(written.pop().expect("a program has a stage"))
    }
}
