//! What an operation may give. Ruling a result out saves a bitmap, or a wait for the device.

use super::term::{Kind, Operation, Term};
use crate::device::kernels::instructions::{CalendarFunction, Opcode, TextBuilder, TextFunction};
use crate::device::kernels::{Arithmetic, Form};

/// Whether `operation` may give a null for operands that are not null.
pub fn makes_nulls(operation: Operation) -> bool {
    use CalendarFunction::{EarlierOffset, LaterOffset};
    match operation {
        Operation::Step(Opcode::Calendar, it) => {
            it == EarlierOffset as u32 || it == LaterOffset as u32
        }
        Operation::Step(Opcode::Text, function) => function == TextFunction::After as u32,
        other => matches!(other, Operation::Step(Opcode::NullUnless, _)),
    }
}

/// Whether `operation` may leave a row in doubt, though its `operands` are not.
pub fn may_doubt(operation: Operation, operands: &[Term]) -> bool {
    let Operation::Step(opcode, argument) = operation else {
        // A new string may be too long, unless it is a copy or a number.
        let is_short = matches!(operation, Operation::Build(_)) && operands.len() == 1;
        return !is_short;
    };
    match (opcode, operands) {
        (Opcode::Checked | Opcode::Wrapping, [a, b]) if b.stored().form == Form::Float => {
            argument == Arithmetic::Remainder as u32 || (may_be_nan(a) && may_be_nan(b))
        }
        (Opcode::Text, [_, start, count]) if argument == TextFunction::Substring as u32 => {
            let numbers = start.as_integer().zip(count.as_integer());
            numbers.is_none_or(|(start, count)| start == i128::from(i64::MIN) || count < 0)
        }
        (Opcode::Text, [_, _, part]) if argument == TextFunction::SplitPart as u32 => {
            part.as_integer().is_none()
        }
        (Opcode::Calendar, _) => argument == CalendarFunction::OnlyOffset as u32,
        _ => matches!(opcode, Opcode::Require | Opcode::Checked | Opcode::Float),
    }
}

fn may_be_nan(float: &Term) -> bool {
    let Some(bytes) = float.as_bytes() else { return true };
    bytes.try_into().map(f64::from_le_bytes).is_ok_and(f64::is_nan)
        || bytes.try_into().map(f32::from_le_bytes).is_ok_and(f32::is_nan)
}

/// A bound on the length of the string `term`.
pub fn most_bytes(term: &Term) -> usize {
    use TextFunction::{Left, Right, Substring};
    match &term.node.kind {
        Kind::Null | Kind::Doubt => 0,
        Kind::Constant(bytes) => bytes.len(),
        Kind::Apply(Operation::Step(Opcode::Choose, _), operands) => {
            most_bytes(&operands[0]).max(most_bytes(&operands[2]))
        }
        Kind::Apply(Operation::Step(Opcode::Text, function), operands)
            if [Left, Right, Substring].iter().any(|it| *it as u32 == *function) =>
        {
            let letters = operands.last().and_then(Term::as_integer);
            letters.and_then(|count| count.checked_mul(4)?.try_into().ok()).unwrap_or(usize::MAX)
        }
        Kind::Apply(Operation::Build(TextBuilder::Concat | TextBuilder::ConcatValid), operands) => {
            operands.iter().map(most_bytes).fold(0, usize::saturating_add)
        }
        _ => usize::MAX,
    }
}
