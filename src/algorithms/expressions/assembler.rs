//! Cuts terms into stages, and turns each stage into instructions for `kernels/program.cuh`.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::MAX_INLINE_VIEW_LEN;
use zerocopy::IntoBytes;

use super::effects::{makes_nulls, may_doubt, most_bytes};
use super::program::{Kernel, Program, Source, Stage};
use super::term::{Kind, Node, Operation, Term};
use crate::device::kernels::Form;
use crate::device::kernels::instructions::{Instruction, NO_IMMEDIATE, Opcode, TextBuilder, Type};
use crate::device::tuning::{EXPRESSION_COLUMNS, EXPRESSION_DEPTH};

/// Every row runs every instruction.
const MOST_INSTRUCTIONS: usize = 4096;
/// The values that are used more than once may take this much of the stack.
const MOST_SHARED: usize = EXPRESSION_DEPTH / 2;

/// A program for each term, and the image that holds their instructions and constants.
#[derive(Default)]
pub struct Assembly {
    pub image: Vec<u8>,
    pub programs: Vec<Program>,
    /// Whether some constant may differ when the terms are assembled again.
    pub has_parameters: bool,
}

impl Assembly {
    /// Returns `None` if a term is beyond the machine's limits.
    pub fn of(terms: &[Term]) -> Option<Assembly> {
        let mut assembler = Assembler::default();
        for term in terms {
            assembler.add_program(term)?;
        }
        Some(assembler.assembly)
    }
}

#[derive(Default)]
struct Assembler {
    assembly: Assembly,
    /// The place of each constant in the image.
    constants: HashMap<Arc<[u8]>, u32>,
    /// The stages of the present program, and the nodes that they compute.
    stages: Vec<Stage>,
    staged: HashMap<*const Node, usize>,
}

/// A stage that is being assembled.
#[derive(Default)]
struct Fragment {
    code: Vec<Instruction>,
    inputs: Vec<Source>,
    /// The nodes whose values lie at the bottom of the stack.
    shared: Vec<*const Node>,
    makes_nulls: bool,
    may_doubt: bool,
}

impl Assembler {
    fn add_program(&mut self, term: &Term) -> Option<()> {
        match (&term.node.kind, term.stored().form) {
            (_, Form::Null) => return None,
            (Kind::Apply(Operation::Build(_) | Operation::Wide(_), _), _) => self.stage_of(term),
            (_, Form::View) => {
                let copy = Operation::Build(TextBuilder::Concat);
                self.stage_of(&Term::apply(copy, &term.data_type, &[term]))
            }
            _ => self.interpreted(term, term.stored()),
        }?;
        self.staged.clear();
        self.assembly.programs.push(Program { stages: std::mem::take(&mut self.stages) });
        Some(())
    }

    /// The stage that writes `term` as a column.
    fn stage_of(&mut self, term: &Term) -> Option<usize> {
        let (key, result) = (Arc::as_ptr(&term.node), term.node.result);
        if let Some(stage) = self.staged.get(&key) {
            return Some(*stage);
        }
        let stage = match term.node.kind {
            Kind::Apply(Operation::Build(builder), _) => {
                let is_inline = most_bytes(term) <= MAX_INLINE_VIEW_LEN as usize;
                self.of_columns(term, Kernel::Texts { builder, is_inline })
            }
            Kind::Apply(Operation::Wide(operation), _) => {
                self.of_columns(term, Kernel::Wide(operation))
            }
            _ if result.form == Form::View => {
                self.interpreted(term, Type { form: Form::Span, ..result })
            }
            _ => self.interpreted(term, result),
        }?;
        self.staged.insert(key, stage);
        Some(stage)
    }

    /// Adds a stage whose kernel applies one operation to columns and constants.
    fn of_columns(&mut self, term: &Term, kernel: Kernel) -> Option<usize> {
        let mut fragment = Fragment::default();
        let Kind::Apply(operation, operands) = &term.node.kind else { return None };
        fragment.may_doubt = may_doubt(*operation, operands);
        for operand in operands {
            self.fetch(&mut fragment, operand)?;
        }
        self.finish(fragment, kernel, term.node.result)
    }

    /// Adds a stage for the interpreter.
    fn interpreted(&mut self, term: &Term, result: Type) -> Option<usize> {
        let (mut fragment, mut uses, mut steps) = (Fragment::default(), HashMap::new(), Vec::new());
        count_uses(term, &mut uses, &mut steps);
        steps.retain(|step| uses[&Arc::as_ptr(&step.node)] > 1);
        for (depth, shared) in steps.into_iter().take(MOST_SHARED).enumerate() {
            self.emit(&mut fragment, shared, depth)?;
            fragment.shared.push(Arc::as_ptr(&shared.node));
        }
        let depth = fragment.shared.len();
        self.emit(&mut fragment, term, depth)?;
        let is_function =
            |step: &Instruction| matches!(step.opcode, Opcode::Calendar | Opcode::Text);
        let has_functions = fragment.code.iter().any(is_function);
        self.finish(fragment, Kernel::Interpreter { has_functions }, result)
    }

    fn finish(&mut self, fragment: Fragment, kernel: Kernel, result: Type) -> Option<usize> {
        let Fragment { code, inputs, makes_nulls, may_doubt, .. } = fragment;
        let start = self.append(code.as_bytes())? as usize;
        let (code, fits) =
            (start..start + code.as_bytes().len(), inputs.len() <= EXPRESSION_COLUMNS);
        self.stages.push(Stage { kernel, code, inputs, result, makes_nulls, may_doubt });
        fits.then(|| self.stages.len() - 1)
    }

    /// Adds the instructions that push `term` on a stack of `depth` values.
    fn emit(&mut self, fragment: &mut Fragment, term: &Term, depth: usize) -> Option<()> {
        if depth > EXPRESSION_DEPTH || fragment.code.len() > MOST_INSTRUCTIONS {
            return None;
        }
        let (key, to) = (Arc::as_ptr(&term.node), term.node.result);
        if let Some(place) = fragment.shared.iter().position(|shared| *shared == key) {
            fragment.code.push(push(Opcode::Copy, place as u32, to));
            return Some(());
        }
        let Kind::Apply(operation @ Operation::Step(opcode, argument), operands) = &term.node.kind
        else {
            return self.fetch(fragment, term);
        };
        let immediate = operands[1..].last().and_then(Term::as_integer);
        let stacked = operands.len() - usize::from(immediate.is_some());
        for (waiting, operand) in operands[..stacked].iter().enumerate() {
            self.emit(fragment, operand, depth + waiting)?;
        }
        let place = |number: i128| self.constant(&number.to_le_bytes().into());
        fragment.code.push(Instruction {
            opcode: *opcode,
            argument: *argument,
            operands: operands.len() as u32,
            immediate: immediate.map_or(Some(NO_IMMEDIATE), place)?,
            from: operands[0].stored(),
            to,
        });
        fragment.makes_nulls |= makes_nulls(*operation);
        fragment.may_doubt |= may_doubt(*operation, operands);
        Some(())
    }

    /// Adds one instruction that reads `term`, which an earlier stage computes if need be.
    fn fetch(&mut self, fragment: &mut Fragment, term: &Term) -> Option<()> {
        let stored = term.node.result;
        let instruction = match &term.node.kind {
            Kind::Column(index) => fragment.read(Source::Column(*index, stored), stored),
            Kind::Constant(bytes) => push(Opcode::Constant, self.constant(bytes)?, stored),
            Kind::Null => push(Opcode::Constant, 0, Type { form: Form::Null, ..stored }),
            Kind::Doubt => push(Opcode::Doubt, 0, stored),
            Kind::Parameter(value) => {
                self.assembly.has_parameters = true;
                let constant = value().and_then(|value| Term::constant(&value));
                return self.fetch(fragment, &constant.unwrap_or_else(|| term.alike(Kind::Doubt)));
            }
            Kind::Apply(..) => {
                let stage = self.stage_of(term)?;
                fragment.may_doubt |= self.stages[stage].may_doubt;
                fragment.read(Source::Stage(stage), self.stages[stage].result)
            }
        };
        fragment.makes_nulls |= instruction.from.form == Form::Null;
        fragment.may_doubt |= instruction.opcode == Opcode::Doubt;
        fragment.code.push(instruction);
        Some(())
    }

    fn constant(&mut self, bytes: &Arc<[u8]>) -> Option<u32> {
        if let Some(place) = self.constants.get(bytes) {
            return Some(*place);
        }
        let place = self.append(bytes)?;
        self.constants.insert(Arc::clone(bytes), place);
        Some(place)
    }

    /// Adds `bytes` to the image, aligned for any load, and returns their place.
    fn append(&mut self, bytes: &[u8]) -> Option<u32> {
        let image = &mut self.assembly.image;
        let start = image.len();
        image.extend(bytes);
        image.resize(image.len().next_multiple_of(16), 0);
        i32::try_from(image.len()).is_ok().then_some(start as u32)
    }
}

impl Fragment {
    fn read(&mut self, source: Source, stored: Type) -> Instruction {
        let known = self.inputs.iter().position(|input| match (*input, source) {
            (Source::Column(a, _), Source::Column(b, _)) | (Source::Stage(a), Source::Stage(b)) => {
                a == b
            }
            _ => false,
        });
        let slot = known.unwrap_or(self.inputs.len());
        self.inputs.extend(known.is_none().then_some(source));
        push(Opcode::Column, slot as u32, stored)
    }
}

fn push(opcode: Opcode, argument: u32, stored: Type) -> Instruction {
    Instruction { opcode, argument, operands: 0, immediate: NO_IMMEDIATE, from: stored, to: stored }
}

/// Counts the uses of each of the interpreter's `steps`, and lists each after its operands.
fn count_uses<'a>(term: &'a Term, uses: &mut HashMap<*const Node, u32>, steps: &mut Vec<&'a Term>) {
    let Kind::Apply(Operation::Step(..), operands) = &term.node.kind else { return };
    let count = uses.entry(Arc::as_ptr(&term.node)).or_default();
    *count += 1;
    if *count == 1 {
        operands.iter().for_each(|operand| count_uses(operand, uses, steps));
        steps.push(term);
    }
}
