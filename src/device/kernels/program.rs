//! Turns a formula into instructions for the stack machine of `kernels/expression.cu`.

use super::abi::{self, Instruction, Opcode};
use super::{Arithmetic, Form, Formula, Node, Operation, Outcomes, Type};
use crate::device::tuning::{EXPRESSION_COLUMNS, EXPRESSION_DEPTH};

/// Every row runs every instruction, so a long IN list is better off in the CPU's hash table.
const MOST_INSTRUCTIONS: usize = 1024;

pub struct Program {
    pub result: Type,
    /// The columns that it reads, by their positions in the table.
    pub columns: Vec<(usize, Type)>,
    /// Whether it may give a null though no column holds one.
    pub makes_nulls: bool,
    /// Whether it may leave a row in doubt.
    pub has_doubts: bool,
    pub(super) code: Vec<Instruction>,
    pub(super) constants: Vec<u8>,
}

impl Program {
    /// `None` if the formula is beyond the machine's limits, or its result cannot be stored.
    pub fn assemble(formula: &Formula) -> Option<Program> {
        let mut program = Program {
            result: formula.result,
            columns: Vec::new(),
            makes_nulls: false,
            has_doubts: false,
            code: Vec::new(),
            constants: Vec::new(),
        };
        program.emit(formula, 0)?;
        (formula.result.is_storable() && program.columns.len() <= EXPRESSION_COLUMNS)
            .then_some(program)
    }

    /// `depth` values are on the stack already.
    fn emit(&mut self, Formula { result, node }: &Formula, depth: usize) -> Option<()> {
        let mut from = *result;
        let (opcode, argument) = match node {
            Node::Column(column) => {
                let known = self.columns.iter().position(|known| *known == (*column, from));
                let slot = known.unwrap_or(self.columns.len());
                self.columns.extend(known.is_none().then_some((*column, from)));
                (Opcode::Column, slot)
            }
            Node::Null => {
                from.form = Form::Null;
                (Opcode::Constant, 0)
            }
            Node::Constant(bytes) => {
                assert!(bytes.len() >= from.width && from.form != Form::View);
                let start = self.constants.len();
                self.constants.extend(bytes);
                self.constants.resize(self.constants.len().next_multiple_of(16), 0);
                (Opcode::Constant, start)
            }
            Node::Apply(Operation::Widen, operands) => return self.emit(&operands[0], depth),
            Node::Apply(operation, operands) => {
                for (waiting, operand) in operands.iter().enumerate() {
                    self.emit(operand, depth + waiting)?;
                }
                from = operands[0].result;
                if matches!(operation, Operation::IsIdentical) && from.form == Form::Float {
                    from.form = Form::Unsigned;
                }
                self.makes_nulls |= matches!(operation, Operation::NullUnless(_));
                self.has_doubts |= may_doubt(*operation, operands);
                encode(*operation)
            }
        };
        self.makes_nulls |= from.form == Form::Null;
        let [argument, from_width, to_width] =
            [argument, from.width, result.width].map(|number| u32::try_from(number).ok());
        let from = abi::Type { form: from.form, width: from_width? };
        let to = abi::Type { form: result.form, width: to_width? };
        self.code.push(Instruction { opcode, argument: argument?, from, to });
        (depth <= EXPRESSION_DEPTH && self.code.len() <= MOST_INSTRUCTIONS).then_some(())
    }
}

fn may_doubt(operation: Operation, operands: &[Formula]) -> bool {
    match (operation, operands) {
        (Operation::Checked(arithmetic) | Operation::Wrapping(arithmetic), [a, b])
            if b.result.form == Form::Float =>
        {
            arithmetic == Arithmetic::Remainder || (may_be_nan(a) && may_be_nan(b))
        }
        _ => matches!(operation, Operation::Require(_) | Operation::Checked(_)),
    }
}

fn may_be_nan(float: &Formula) -> bool {
    let Node::Constant(bytes) = &float.node else { return true };
    let as_double = bytes[..].try_into().map(f64::from_le_bytes);
    as_double.is_ok_and(f64::is_nan)
        || bytes[..].try_into().map(f32::from_le_bytes).is_ok_and(f32::is_nan)
}

/// The opcode and its argument.
fn encode(operation: Operation) -> (Opcode, usize) {
    use Operation::*;
    match operation {
        Not => (Opcode::Not, 0),
        IsNull => (Opcode::IsNull, 0),
        NegateFloat => (Opcode::NegateFloat, 0),
        ToFloat => (Opcode::ToFloat, 0),
        Truncate => (Opcode::Truncate, 0),
        Round => (Opcode::Round, 0),
        And => (Opcode::And, 0),
        Or => (Opcode::Or, 0),
        IsDistinct => (Opcode::IsDistinct, 0),
        Compare(outcomes) => (Opcode::Compare, outcomes as usize),
        IsIdentical => (Opcode::Compare, Outcomes::Equal as usize),
        Require(outcomes) => (Opcode::Require, outcomes as usize),
        NullUnless(outcomes) => (Opcode::NullUnless, outcomes as usize),
        StartsWith => (Opcode::StartsWith, 0),
        Checked(arithmetic) => (Opcode::Checked, arithmetic as usize),
        Wrapping(arithmetic) => (Opcode::Wrapping, arithmetic as usize),
        DivideRounding => (Opcode::DivideRounding, 0),
        Widen => unreachable!("the stack holds every integer widened"),
    }
}
