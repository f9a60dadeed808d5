//! Filters and projections.
//!
//! A [`Term`] is a typed expression, which becomes a program of one or more kernels. Every operand
//! of every row is evaluated, and the device raises no error. Instead, a value that overflows or
//! divides by zero, or whose bits depend on the host, is *in doubt*. A branch that is not taken drops
//! its doubt. If a result is in doubt, the host must evaluate the batch.

mod assembler;
mod casts;
mod clock;
mod conditions;
mod dates;
mod effects;
mod integers;
mod interval;
mod letter_case;
mod math;
mod numbers;
mod patterns;
mod program;
mod strings;
mod term;
mod zone;

pub use self::clock::Clock;
pub use self::dates::Period;
pub use self::integers::Overflow;
pub use self::term::Term;

use std::sync::Arc;

use arrow::datatypes::DataType;

use self::assembler::Assembly;
use super::gather::take;
use crate::columns::{Column, Table};
use crate::device::Stream;
use crate::error::Result;

/// Keeps the rows for which a predicate is true, or computes columns. Either way, it then picks the
/// output columns.
pub struct Evaluation {
    /// The predicate alone, or else the computed columns.
    terms: Vec<Term>,
    is_filter: bool,
    assembly: Arc<Assembly>,
    /// Positions among the input's columns, followed by the computed ones.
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
    pub fn filter(predicate: Term, outputs: Vec<usize>) -> Option<Evaluation> {
        let is_boolean = predicate.data_type == DataType::Boolean;
        let evaluation = Self::projection(vec![predicate], outputs).filter(|_| is_boolean)?;
        Some(Evaluation { is_filter: true, ..evaluation })
    }

    /// Returns `None` if a term is too large for the device.
    pub fn projection(terms: Vec<Term>, outputs: Vec<usize>) -> Option<Evaluation> {
        let assembly = Arc::new(Assembly::of(&terms)?);
        Some(Evaluation { terms, is_filter: false, assembly, outputs })
    }

    /// The columns that this evaluation picks, if that is all it does.
    pub fn only_picks(&self) -> Option<&[usize]> {
        self.terms.is_empty().then_some(&self.outputs)
    }

    /// Calls `table` once the programs are queued. Waits for the device only if the result depends
    /// on the table's values, through a filter's count, the size of new strings, or doubt.
    pub fn run(&self, stream: &Stream, table: impl FnOnce() -> Result<Table>) -> Result<Evaluated> {
        let assembly = match self.assembly.has_parameters {
            true => Assembly::of(&self.terms).map(Arc::new),
            false => Some(Arc::clone(&self.assembly)),
        };
        let Some(Assembly { image, programs, .. }) = assembly.as_deref() else {
            return Ok(Evaluated::NeedsHost);
        };
        let image = stream.write_async(image)?;
        let may_doubt = programs.iter().any(|program| program.may_doubt());
        let needs_host = may_doubt.then(|| stream.zeros(1)).transpose()?;
        let mut table = table()?;

        for (program, term) in programs.iter().zip(&self.terms) {
            let out = program.run(stream, &image, &table, needs_host.as_ref())?;
            let (values, validity, heap) = (out.values, out.validity, out.heap);
            table.columns.push(Column {
                data_type: term.data_type.clone(),
                values,
                validity,
                heap,
            });
        }
        // The bit beneath a null is clear.
        let truth = table.columns.last().filter(|_| self.is_filter);
        let kept = truth.map(|truth| stream.index_bits(&truth.values.cast())).transpose()?;
        if let Some(flag) = &needs_host
            && stream.read(flag)?[0] != 0
        {
            return Ok(Evaluated::NeedsHost);
        }
        let table = table.project(self.outputs.iter().copied());
        Ok(Evaluated::Done(match kept.map(|marks| marks.positions) {
            Some(rows) if rows.is_empty() => None,
            Some(rows) if rows.len() < table.rows => Some(take(stream, &table, &rows)?),
            _ => Some(table),
        }))
    }
}
