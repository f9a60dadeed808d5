//! An expression as the kernel in `kernels/expression.cu` understands it.

use super::abi::{Arithmetic, Form};

#[derive(Clone, Copy, PartialEq)]
pub struct Type {
    pub form: Form,
    /// The bytes from one row's value to the next.
    pub width: usize,
}

impl Type {
    /// Whether the kernel can write it.
    pub fn is_storable(self) -> bool {
        matches!(self.form, Form::Bit | Form::Signed | Form::Unsigned | Form::Float)
    }
}

/// The orders of two values for which a comparison holds.
#[derive(Clone, Copy)]
pub enum Outcomes {
    Less = 0b001,
    Equal = 0b010,
    AtMost = 0b011,
    Greater = 0b100,
    Unequal = 0b101,
    AtLeast = 0b110,
}

/// A null operand gives a null, except as noted.
#[derive(Clone, Copy)]
pub enum Operation {
    Not,
    /// Never null.
    IsNull,
    NegateFloat,
    /// From an integer to a type that holds it.
    Widen,
    /// From an integer or a float, to the nearest.
    ToFloat,
    /// From a float to an integer of 16 bytes, toward zero.
    Truncate,
    /// Like `Truncate`, but to the nearest, with halves away from zero.
    Round,
    /// In three-valued logic.
    And,
    /// Like `And`.
    Or,
    /// Never null.
    IsDistinct,
    Compare(Outcomes),
    /// The first operand, which is in doubt unless the comparison holds.
    Require(Outcomes),
    /// The first operand, or null unless the comparison holds.
    NullUnless(Outcomes),
    /// Equality, but of a float's bits.
    IsIdentical,
    StartsWith,
    /// An integer that does not fit the result's type is in doubt.
    Checked(Arithmetic),
    /// Like `Checked`, but sums, differences and products of integers wrap.
    Wrapping(Arithmetic),
    /// Of integers, by a positive one, with halves away from zero.
    DivideRounding,
}

/// A tree of operations, each of which has operands of the number and the forms that it expects.
#[derive(Clone)]
pub struct Formula {
    pub result: Type,
    pub node: Node,
}

#[derive(Clone)]
pub enum Node {
    Column(usize),
    Null,
    /// One value, laid out as in a column.
    Constant(Vec<u8>),
    Apply(Operation, Vec<Formula>),
}
