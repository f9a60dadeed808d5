//! Filters and projections: a launch for each expression, and a compaction by prefix scan.
//!
//! Every operand of every row is evaluated, and the device raises no error. It only sets a flag if
//! some row overflows or divides by zero, or its bits depend on the host. The host must then decide
//! whether that row fails or is never looked at.

mod numbers;
mod term;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;

pub use self::numbers::Overflow;
pub use self::term::Term;
use super::gather::take;
use crate::columns::{Column, Table, upload_column};
use crate::device::kernels::{Cells, Form, Loaded, Program};
use crate::device::{Buffer, Stream};
use crate::error::Result;

/// Keeps the rows for which a predicate is true, or computes columns. Either way, it then picks the
/// output columns.
pub struct Evaluation {
    predicate: Option<Program>,
    computed: Vec<(Program, DataType)>,
    /// Flat arrays of one value, each of which fills a column.
    constants: Vec<ArrayRef>,
    /// Positions among the input's columns, followed by the computed and then the constant ones.
    outputs: Vec<usize>,
}

/// The outcome of an evaluation on the device.
pub enum Evaluated<Rows = Table> {
    /// The resulting rows, or `None` if no row is left.
    Done(Option<Rows>),
    NeedsHost,
}

impl Evaluation {
    /// Returns `None` if the predicate is too large for the device.
    pub fn filter(predicate: &Term, outputs: Vec<usize>) -> Option<Evaluation> {
        let predicate = Some(Program::assemble(&predicate.formula)?);
        Some(Evaluation { predicate, computed: Vec::new(), constants: Vec::new(), outputs })
    }

    /// Returns `None` if a term is too large for the device, or gives neither booleans nor numbers.
    pub fn projection(
        terms: &[Term],
        constants: Vec<ArrayRef>,
        outputs: Vec<usize>,
    ) -> Option<Evaluation> {
        let assemble =
            |term: &Term| Some((Program::assemble(&term.formula)?, term.data_type.clone()));
        let computed = terms.iter().map(assemble).collect::<Option<_>>()?;
        Some(Evaluation { predicate: None, computed, constants, outputs })
    }

    /// The columns that this evaluation picks, if that is all it does.
    pub fn only_picks(&self) -> Option<&[usize]> {
        (self.programs().next().is_none() && self.constants.is_empty()).then_some(&self.outputs)
    }

    fn programs(&self) -> impl Iterator<Item = &Program> {
        self.predicate.iter().chain(self.computed.iter().map(|(program, _)| program))
    }

    /// Calls `table` once the programs are uploaded. Waits for the device only if the result
    /// depends on the table's values, through a filter's count or the error flag.
    pub fn run(&self, stream: &Stream, table: impl FnOnce() -> Result<Table>) -> Result<Evaluated> {
        let programs = self.programs().map(|program| stream.load_program(program));
        let programs = programs.collect::<Result<Vec<_>>>()?;
        let constants = self.constants.iter().map(|value| upload_column(stream, value));
        let constants = constants.collect::<Result<Vec<_>>>()?;
        let (mut table, doubt) = (table()?, stream.zeros(1)?);
        let (predicate, computed) = programs.split_at(usize::from(self.predicate.is_some()));

        let mut kept = None;
        if let [predicate] = predicate {
            let truth = evaluate(stream, predicate, &table, DataType::Boolean, &doubt)?;
            kept = Some(stream.index_bits(&truth.values.cast())?.positions);
        }
        for (program, (_, data_type)) in computed.iter().zip(&self.computed) {
            table.columns.push(evaluate(stream, program, &table, data_type.clone(), &doubt)?);
        }
        for constant in &constants {
            table.columns.extend(take(stream, constant, &stream.zeros(table.rows)?)?.columns);
        }
        if self.programs().any(|program| program.has_doubts) && stream.read(&doubt)?[0] != 0 {
            return Ok(Evaluated::NeedsHost);
        }
        let table = table.project(self.outputs.iter().copied());
        Ok(Evaluated::Done(match kept {
            Some(rows) if rows.is_empty() => None,
            Some(rows) if rows.len() < table.rows => Some(take(stream, &table, &rows)?),
            _ => Some(table),
        }))
    }
}

/// The value beneath a null is zero, or false.
fn evaluate(
    stream: &Stream,
    loaded: &Loaded,
    table: &Table,
    data_type: DataType,
    doubt: &Buffer<u32>,
) -> Result<Column> {
    fn cells(Column { values, validity, heap, .. }: &Column) -> Cells<'_> {
        Cells { values, validity: validity.as_ref(), heap: heap.as_ref() }
    }
    let Program { result, columns, makes_nulls, .. } = loaded.program;
    let inputs: Vec<_> = columns.iter().map(|(index, _)| cells(&table.columns[*index])).collect();
    let has_nulls = *makes_nulls || inputs.iter().any(|input| input.validity.is_some());
    let words = table.rows.div_ceil(32);
    let bytes = if result.form == Form::Bit { 4 * words } else { table.rows * result.width };
    let validity = has_nulls.then(|| stream.alloc(words)).transpose()?;
    let out = Column { data_type, values: stream.alloc(bytes)?, validity, heap: None };
    stream.evaluate(loaded, &inputs, table.rows, &cells(&out), doubt).map(|()| out)
}
